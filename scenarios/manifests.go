package scenarios

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/builtin"
	"github.com/treacle-test/treacle/internal/format/scenario"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/manifest/kustomization"
)

// manifests holds everything that a scenario deploys, read and checked before any cluster starts.
type manifests struct {
	plan      *scenario.Scenario
	byPath    map[string][]framework.Source
	charts    map[string]chart // by the same key
	warnings  yamlfile.Problems
	variables []string // that the manifests mention
	images    []string // as the manifests have them
}

func newManifests(plan *scenario.Scenario) manifests {
	return manifests{plan: plan, byPath: map[string][]framework.Source{}, charts: map[string]chart{}}
}

// resolve takes a relative path from the directory of the file that names it.
func resolve(s step.Source) string {
	if s.At.File == "" || filepath.IsAbs(s.Path) || strings.HasPrefix(s.Path, builtin.Prefix) {
		return s.Path
	}
	return filepath.Join(filepath.Dir(s.At.File), s.Path)
}

func (m *manifests) sources(named []step.Deployable) (all []framework.Source) {
	for _, s := range named {
		all = append(all, m.byPath[keyOf(s)]...)
	}
	return all
}

var variableUse = regexp.MustCompile(`\$\{(\w+)`)

func (m *manifests) read(named []step.Deployable) error {
	var errs []error
	for _, s := range named {
		if s = asChart(s); s.Chart != nil {
			_, err := m.readChart(s.At, specOf(s))
			errs = append(errs, blame(s.At, err))
			continue
		}
		path := resolve(s.Source)
		if _, done := m.byPath[path]; done || s.Path == "" {
			continue
		}
		m.byPath[path] = nil
		texts, err := render(path)
		hasObjects := false
		for _, text := range texts {
			found, err := m.add(path, text)
			errs = append(errs, err)
			hasObjects = hasObjects || found
		}
		if err == nil && !hasObjects {
			err = fmt.Errorf("%s holds no object", path)
		}
		errs = append(errs, blame(s.At, err))
	}
	return errors.Join(errs...)
}

// add checks one file of a path. It reports false for one that is all commented out, as a directory may have.
func (m *manifests) add(path string, text manifest.Text) (bool, error) {
	for _, use := range variableUse.FindAllSubmatch(text.Data, -1) {
		m.variables = append(m.variables, string(use[1]))
	}
	objects, err := text.Parse(manifest.Variables(m.plan.Values, manifest.NoNamespace))
	if len(objects) == 0 && err == nil {
		return false, nil
	}
	for _, o := range objects {
		m.warnings = append(m.warnings, o.Warnings...)
	}
	m.images = append(m.images, manifest.Images(objects)...)
	// Source.Images would refuse an override that only another file uses.
	source := framework.YAML(text.Name, string(text.Data)).Vars(m.plan.Values).Edit(manifest.Overrides(m.plan.Images).Apply)
	m.byPath[path] = append(m.byPath[path], source)
	return true, err
}

// render returns the text of each file that a path stands for.
func render(path string) ([]manifest.Text, error) {
	var text manifest.Text
	var err error
	if name, isBuiltin := strings.CutPrefix(path, builtin.Prefix); isBuiltin {
		text.Name = path
		text.Data, err = builtin.Workloads.Read(name)
	} else if dir, found := manifest.Kustomization(manifest.Disk, path); found {
		text, err = kustomization.Build(dir)
	} else {
		return manifest.Read(manifest.Disk, path)
	}
	if err != nil {
		return nil, err
	}
	return []manifest.Text{text}, nil
}

// replaces reports whether the override of this image changes any manifest.
func (m *manifests) replaces(image string) bool {
	return manifest.Overrides(m.plan.Images).Uses(image, m.images)
}

// lacks is the error for an override that changes none.
func (m *manifests) lacks(image string) error { return manifest.Overrides{image: ""}.Unused(m.images) }
