// Package scenarios runs tests that are written in YAML: scenario files, the built-in catalogue, and
// Chaos Mesh or ChaosBlade manifests. docs/scenarios.md describes the format.
//
// [Load] checks a file and all that it names, with no cluster. [Scenario.Run] takes a fixture, so a file
// can be a test in any test framework. A file that has a load needs its driver to be imported:
//
//	import _ "github.com/treacle-test/treacle/load/etcd"
//
// In the same way, a file that has a Helm chart needs package framework/helm.
package scenarios

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/builtin"
	"github.com/treacle-test/treacle/internal/format/scenario"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Options change how files are read. The zero value takes them as they are.
type Options struct {
	// Vars are values for ${NAME}. They win over a file's vars, which win over the environment.
	Vars map[string]string
	// Images replace images in the manifests. A key is a name, with or without its tag.
	Images map[string]string
	// Deploy names manifests to deploy as well as the file's own: the workload for a Chaos Mesh file.
	Deploy []string
	// For is how long a Chaos Mesh or ChaosBlade experiment with no duration lasts. The default is 30s.
	For time.Duration

	stepless bool // The file is read for an exploration.
}

// A Scenario is a file that has been read and checked. It does not change, and can run many times.
type Scenario struct {
	path      string
	options   Options
	plan      *scenario.Scenario
	manifests manifests
	secrets   secrets
}

// Load reads a scenario, a Chaos Mesh or ChaosBlade manifest, or "builtin:NAME", with the manifests that
// it names. The error gives every reason to refuse it, each with its file and line.
func Load(path string, o Options) (*Scenario, error) {
	s, err := read(path, o)
	if err == nil {
		err = o.unused([]*Scenario{s})
	}
	if err != nil {
		return nil, verdict.Recast(report.Refused, err)
	}
	return s, nil
}

// Builtins lists the catalogue's scenarios as [Load] takes them, such as "builtin:etcd-slow-leader". It leaves out
// those that take a node away, since not every cluster has one to spare.
func Builtins() []string { return builtin.Ordinary() }

// LoadAll is [Load] for several files. A directory stands for its .yaml, .yml and .json files, and
// "builtin:all" for the catalogue. With an error, it still returns the files that were accepted.
func LoadAll(paths []string, o Options) ([]*Scenario, error) {
	var all []*Scenario
	var errs []error
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := manifest.List(manifest.Disk, path)
		if path == builtin.Prefix+"all" {
			files = Builtins()
		}
		errs = append(errs, err)
		for _, file := range files {
			if seen[filepath.Clean(file)] {
				continue
			}
			seen[filepath.Clean(file)] = true
			s, err := read(file, o)
			if errs = append(errs, err); err == nil {
				all = append(all, s)
			}
		}
	}
	err := errors.Join(errs...)
	if err == nil {
		err = o.unused(all)
	}
	return all, verdict.Recast(report.Refused, err)
}

func read(path string, o Options) (*Scenario, error) {
	if o.For < 0 {
		return nil, fmt.Errorf("an experiment cannot last for %v", o.For)
	}
	file, err := parse(path, builtin.Scenarios)
	if err != nil {
		return nil, err
	}
	plan, err := scenario.Read(file, scenario.Options{Vars: o.Vars, Stepless: o.stepless, Open: func(s step.Source) (*yamlfile.File, error) {
		return parse(resolve(s), builtin.Experiments)
	}})
	for _, extra := range o.Deploy {
		plan.Deploy = append(plan.Deploy, step.Deployable{Source: step.Source{Path: extra}})
	}
	plan.Images = merged(plan.Images, o.Images)
	s := &Scenario{path: path, options: o, plan: plan, manifests: newManifests(plan)}
	errs := []error{err, s.manifests.read(plan.Setup), s.manifests.read(plan.Deploy), s.manifests.readUpgrades()}
	for _, apply := range step.Each[*step.Apply](plan.AllSteps()) {
		errs = append(errs, s.manifests.read(*apply))
	}
	for _, c := range step.Each[*step.Chaos](plan.AllSteps()) {
		c.For = cmp.Or(c.For, o.For)
	}
	s.secrets = findSecrets(file, plan, slices.Concat(slices.Collect(maps.Values(s.manifests.byPath))...))
	if err := errors.Join(errs...); err != nil {
		return nil, s.secrets.refusal(err)
	}
	for _, image := range slices.Sorted(maps.Keys(plan.Images)) {
		if _, callers := o.Images[image]; !callers && !s.manifests.replaces(image) {
			return nil, fmt.Errorf("%s: images: %w", path, s.manifests.lacks(image))
		}
	}
	return s, nil
}

func parse(path string, from builtin.Shelf) (*yamlfile.File, error) {
	name, isBuiltin := strings.CutPrefix(path, builtin.Prefix)
	if !isBuiltin {
		file, err := yamlfile.Read(path)
		if errors.Is(err, os.ErrNotExist) && slices.Contains(from.Names(), path) {
			err = fmt.Errorf("%w; did you mean %q?", err, builtin.Prefix+path)
		}
		return file, err
	}
	data, err := from.Read(name)
	if err != nil {
		return nil, err
	}
	return yamlfile.Parse(path, data)
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

// unused refuses a variable or an image that no file has, since it is most likely misspelt.
func (o Options) unused(all []*Scenario) error {
	var errs []error
	variables := map[string]bool{}
	var images []string
	for _, s := range all {
		for _, name := range slices.Concat(s.plan.Uses, s.manifests.variables) {
			variables[name] = true
		}
		images = append(images, s.manifests.images...)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Vars)) {
		if !variables[name] {
			errs = append(errs, fmt.Errorf("no file uses the variable %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(variables)))))
		}
	}
	return errors.Join(append(errs, manifest.Overrides(o.Images).Unused(images))...)
}

// Name is the test's name: the file's name field, an experiment's name, or else the file's own name.
func (s *Scenario) Name() string { return s.secrets.name(s.plan.Name) }

// Path is the file, or "builtin:NAME".
func (s *Scenario) Path() string { return s.path }

// Arguments are those of `treacle run` that read this scenario as it was read here. A secret variable is
// given as `--var NAME`, which takes its value from the environment.
func (s *Scenario) Arguments() []string {
	words, o := []string{s.path}, s.options
	for _, path := range o.Deploy {
		words = append(words, "--deploy", path)
	}
	for _, name := range slices.Sorted(maps.Keys(o.Vars)) {
		switch {
		case !slices.Contains(s.plan.Uses, name) && !slices.Contains(s.manifests.variables, name):
		case s.secrets.withheld[name]:
			words = append(words, "--var", name)
		default:
			words = append(words, "--var", name+"="+o.Vars[name])
		}
	}
	for _, image := range slices.Sorted(maps.Keys(o.Images)) {
		if s.manifests.replaces(image) {
			words = append(words, "--image", image+"="+o.Images[image])
		}
	}
	if o.For != 0 {
		words = append(words, "--for", o.For.String())
	}
	return words
}

// Description is the file's description field.
func (s *Scenario) Description() string { return s.secrets.text(s.plan.Description) }

// Plan says in plain words what the scenario will do, a step on each line.
func (s *Scenario) Plan() []string {
	lines := s.plan.Lines()
	for i, line := range lines {
		lines[i] = s.secrets.text(line)
	}
	return lines
}

// Warnings are the traps that the file may have fallen into, each with its file and line.
func (s *Scenario) Warnings() []string {
	var warnings []string
	for _, w := range slices.Concat(s.plan.Warnings, s.manifests.warnings) {
		warnings = append(warnings, s.secrets.text(w.String()))
	}
	return warnings
}

// Deploys reports whether the scenario brings any manifests. If not, its fixture must have the workload already.
func (s *Scenario) Deploys() bool { return len(s.manifests.byPath) > 0 }

// FixtureOptions are the file's adopt, wrap and cleanup settings, wrap the volumes that its faults name, keep a power log if it cuts power,
// and ask for the whole cluster if it takes nodes away.
// Make the fixture for [Scenario.Run] with them.
func (s *Scenario) FixtureOptions() []framework.Option {
	wrap := s.plan.Wrap
	options := []framework.Option{
		framework.Budgets(cleanup.Budgets{Delete: s.plan.Cleanup.Within, Recover: s.plan.Cleanup.Recover}),
		framework.Adopt(s.plan.Adopt...),
		framework.SkipClaims(wrap.Except...), framework.WrapEmptyDirs(wrap.EmptyDirs...), framework.WrapHostPaths(wrap.HostPaths...),
		framework.WrapVolumes(volumesNamedBy(s.plan).include),
	}
	if step.NeedPower(s.plan.AllSteps()) {
		options = append(options, s.powerModel())
	}
	if step.NeedNodes(s.plan.AllSteps()) {
		options = append(options, framework.Alone())
	}
	if wrap.Cache != "" {
		options = append(options, framework.Cache(wrap.Cache))
	}
	return options
}

func (s *Scenario) powerModel() framework.Option {
	return framework.PowerModel(ptr.Deref(s.plan.PowerModel, faults.PowerModel{}))
}
