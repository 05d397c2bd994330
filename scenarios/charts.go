package scenarios

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
)

// A chart is one that a scenario names, as it was read with no cluster.
type chart struct {
	source  framework.Source
	release *manifest.Release
	objects []manifest.Object
}

// asChart takes the plain path of a chart for that chart with its own values.
func asChart(d step.Deployable) step.Deployable {
	if d.Chart == nil && d.Path != "" && manifest.IsChart(manifest.Disk, resolve(d.Source)) {
		d.Chart = &step.Chart{}
	}
	return d
}

// specOf resolves a chart's paths.
func specOf(d step.Deployable) manifest.Chart {
	spec := manifest.Chart{Ref: d.Path, Repo: d.Chart.Repo, Version: d.Chart.Version, Release: d.Chart.Release}
	if !spec.Remote() {
		spec.Ref = resolve(d.Source)
	}
	for _, file := range d.Chart.ValuesFiles {
		spec.Values = append(spec.Values, manifest.Values{File: resolve(file)})
	}
	if d.Chart.Values != nil {
		spec.Values = append(spec.Values, manifest.Values{Text: string(d.Chart.Values.JSON())})
	}
	return spec
}

// keyOf is the same for two items that deploy the same. A chart's holds its values, and is not for messages.
func keyOf(d step.Deployable) string {
	if d = asChart(d); d.Chart != nil {
		return fmt.Sprintf("%q", specOf(d))
	}
	return resolve(d.Source)
}

// readChart fetches and renders a chart, unless that has been done. It returns the source.
func (m *manifests) readChart(at yamlfile.Position, spec manifest.Chart) (framework.Source, error) {
	id := fmt.Sprintf("%q", spec)
	if known, done := m.charts[id]; done {
		return known.source, nil
	}
	if manifest.ChartOpener == nil {
		return framework.Source{}, errors.New(`this program cannot deploy charts; add import _ "github.com/treacle-test/treacle/framework/helm"`)
	}
	source := manifest.From(manifest.ChartOpener(spec))
	batch, err := source.Read(context.Background(), manifest.NoNamespace)
	// Source.Images would refuse an override that only another file uses.
	c := chart{source: framework.Source(source).Edit(manifest.Overrides(m.plan.Images).Apply), objects: batch.Objects}
	m.images = append(m.images, manifest.Images(batch.Objects)...)
	if err == nil {
		c.release = batch.Release
	}
	if err == nil && c.release.Doubt != nil {
		message := fmt.Sprintf("only a cluster can tell whether this still holds there: %v", c.release.Doubt)
		m.warnings = append(m.warnings, yamlfile.Problem{Position: at, Message: message, Warning: true})
		m.images = slices.AppendSeq(m.images, maps.Keys(m.plan.Images)) // It may have any of them.
	}
	m.charts[id] = c
	if err == nil { // Otherwise the search for secrets would fetch it again.
		m.byPath[id] = []framework.Source{c.source}
	}
	return c.source, err
}

// releases lists the charts of a list by the names of their releases. It reports false if one could not be read.
func (m *manifests) releases(items []step.Deployable) (byName map[string]step.Deployable, complete bool, err error) {
	byName = map[string]step.Deployable{}
	complete = true
	for _, d := range items {
		if d = asChart(d); d.Chart == nil {
			complete = complete && d.Path != ""
			continue
		}
		release := m.charts[keyOf(d)].release
		if release == nil {
			complete = false
			continue
		}
		if _, taken := byName[release.Name]; taken {
			err = errors.Join(err, blame(d.At, fmt.Errorf("two charts have the release name %q; give one another under release", release.Name)))
		}
		byName[release.Name] = d
	}
	return byName, complete, err
}

// readUpgrades checks the names of the releases, and gives each upgrade step its source.
func (m *manifests) readUpgrades() error {
	_, _, setupErr := m.releases(m.plan.Setup)
	deployed, complete, deployErr := m.releases(m.plan.Deploy)
	errs := []error{setupErr, deployErr}
	for s, u := range step.Each[*step.Upgrade](m.plan.AllSteps()) {
		if complete {
			errs = append(errs, blame(s.At, m.readUpgrade(s.At, u, deployed)))
		}
	}
	return errors.Join(errs...)
}

func (m *manifests) readUpgrade(at yamlfile.Position, u *step.Upgrade, deployed map[string]step.Deployable) error {
	names := slices.Sorted(maps.Keys(deployed))
	name := strings.ReplaceAll(u.Release, "${TREACLE_NAMESPACE}", manifest.NoNamespace)
	switch {
	case len(names) == 0:
		return errors.New("upgrade: there is no chart under deploy; a release under setup is the whole run's, and cannot be upgraded")
	case name == "" && len(names) > 1:
		return fmt.Errorf("upgrade: say which release: %s", step.Join(names))
	case name == "":
		name = names[0]
	case !slices.Contains(names, name):
		return fmt.Errorf("upgrade: no chart under deploy has the release name %q%s", name, suggest.Among(name, names))
	}
	from := deployed[name]
	spec := specOf(u.Over(from, at))
	spec.Values = slices.Concat(specOf(from).Values, spec.Values)
	if spec.Release == "" { // The new chart may have another name.
		spec.Release = name
	}
	source, err := m.readChart(at, spec)
	u.To = &source
	return err
}

// sharedReleases holds, for each cluster and release name, the key of the chart that a scenario has set up.
var sharedReleases sync.Map

// claimRelease refuses a chart under setup that would upgrade another scenario's, which would then run on the wrong one.
func (m *manifests) claimRelease(cluster *framework.Cluster, d step.Deployable) error {
	type name struct {
		cluster *framework.Cluster
		release string
	}
	release := m.charts[keyOf(d)].release
	if release == nil {
		return nil
	}
	if first, _ := sharedReleases.LoadOrStore(name{cluster, release.Name}, keyOf(d)); first != keyOf(d) {
		return verdict.Refuse("another scenario of this run sets up the release %s with another chart or other values; "+
			"make them the same, or give one release another name", release.Name)
	}
	return nil
}

// blame puts the place in a scenario in front of an error. What a flag names has none.
func blame(at yamlfile.Position, err error) error {
	if err == nil || at.File == "" {
		return err
	}
	return fmt.Errorf("%v: %w", at, err)
}
