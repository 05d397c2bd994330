// Package chart reads, installs and uninstalls Helm charts with Helm's own library. It is apart from package
// manifest because Helm brings some fifty modules, which only a program that deploys a chart should have to link.
package chart

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/action"
	anychart "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/redact"
)

// A source is a chart that is fetched once, however often it is installed.
type source struct {
	manifest.Chart

	mu    sync.Mutex
	files files
}

// Opener reads a chart and its values when it is first called.
func Opener(c manifest.Chart) manifest.Opener { return (&source{Chart: c}).open }

func (s *source) open(ctx context.Context, namespace string, vars map[string]string) (manifest.Batch, error) {
	r := &release{name: expand(s.Release, vars), namespace: namespace}
	var filesErr, valuesErr error
	r.files, filesErr = s.fetchOnce(ctx)
	r.values, valuesErr = mergeValues(s.Values, vars)
	var batch manifest.Batch
	err := errors.Join(filesErr, valuesErr)
	if err == nil {
		batch, err = r.describe(ctx)
	}

	// Helm's messages quote values, and a URL may hold a password.
	var secrets redact.Set
	secrets.Learn(r.values)
	secrets.AddVariables(map[string]string{"chart": s.Ref, "repo": s.Repo})
	for _, o := range batch.Objects {
		secrets.Learn(o.Object)
	}
	mask := func(err error) error { return errors.New(secrets.Text(fmt.Sprintf("chart %s: %v", s.Ref, err))) }
	if err != nil {
		return batch, mask(err)
	}
	if batch.Release.Doubt != nil {
		batch.Release.Doubt = mask(batch.Release.Doubt)
	}
	return batch, nil
}

func (s *source) fetchOnce(ctx context.Context) (_ files, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files == nil {
		s.files, err = fetch(ctx, s.Chart)
	}
	return s.files, err
}

// files are those of a chart and its subcharts. Helm's actions change the chart that they are given, so each loads its own.
type files []*archive.BufferedFile

func (f files) load() (*helmchart.Chart, error) {
	own := make([]*archive.BufferedFile, len(f))
	for i, file := range f {
		own[i] = new(*file)
	}
	return loader.LoadFiles(own)
}

// describe checks all that can be checked with no cluster.
func (r *release) describe(ctx context.Context) (manifest.Batch, error) {
	c, err := r.files.load()
	if err != nil {
		return manifest.Batch{}, err
	}
	r.name = cmp.Or(r.name, c.Name())
	if err := errors.Join(installable(c), validName(r.name)); err != nil {
		return manifest.Batch{}, err
	}
	described := &manifest.Release{Installer: r, Name: r.name, Chart: c.Name() + " " + c.Metadata.Version, Values: r.values}
	if described.Digest, err = r.digest(); err != nil {
		return manifest.Batch{}, err
	}
	objects, err := r.preview(ctx, c)
	if errors.As(err, new(doubt)) {
		described.Doubt = err
		err = nil
	}
	return manifest.Batch{Objects: objects, Release: described}, err
}

func validName(name string) error {
	if err := chartutil.ValidateReleaseName(name); err != nil {
		return fmt.Errorf("a release cannot be called %q; use at most 53 lower-case letters, digits, dashes and dots", name)
	}
	return nil
}

func installable(c *helmchart.Chart) error {
	if c.Metadata.Type == "library" {
		return errors.New("it is a library chart, which cannot be installed")
	}
	var wanted []anychart.Dependency
	for _, d := range c.Metadata.Dependencies {
		wanted = append(wanted, d)
	}
	if err := action.CheckDependencies(c, wanted); err != nil {
		return fmt.Errorf("%w; run `helm dependency build` on it", err)
	}
	return nil
}

// digest leaves out the files' times, so a fresh checkout of a chart is the same chart.
func (r *release) digest() (string, error) {
	sum := sha256.New()
	for _, file := range slices.SortedFunc(slices.Values(r.files), func(a, b *archive.BufferedFile) int { return cmp.Compare(a.Name, b.Name) }) {
		fmt.Fprintf(sum, "%q %x\n", file.Name, sha256.Sum256(file.Data))
	}
	fmt.Fprintf(sum, "%q\n", r.name)
	err := json.NewEncoder(sum).Encode(r.values)
	return hex.EncodeToString(sum.Sum(nil)), err
}
