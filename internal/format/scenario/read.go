package scenario

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/internal/format/chaos"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// Options are what a file is read with.
type Options struct {
	// Vars win over the file's vars, which win over the environment.
	Vars map[string]string
	// Stepless leaves out the steps and the sweep, and so accepts a file that has none.
	Stepless bool
	// Open reads a file that a chaos step names.
	Open func(step.Source) (*yamlfile.File, error)
}

// Read reads a scenario, or makes one of a step.Chaos Mesh or ChaosBlade file. The error is every reason to
// refuse it. With an error, the scenario is as much as could be read, for further checks only.
func Read(f *yamlfile.File, o Options) (*Scenario, error) {
	s := &Scenario{Values: o.Vars}
	if len(f.Documents) == 0 {
		return s, f.Empty()
	}
	name := strings.TrimSuffix(filepath.Base(f.Name), filepath.Ext(f.Name))
	if !slices.ContainsFunc(f.Documents, isScenario) {
		for _, doc := range f.Documents {
			s.Uses = append(s.Uses, doc.Variables()...)
		}
		at := yamlfile.Position{File: f.Name}
		whole := &step.Chaos{File: step.Source{At: at, Path: f.Name}, Experiment: readExperiment(f, withEnvironment(o.Vars))}
		s.Name = cmp.Or(whole.Experiment.Name, name)
		s.Steps = []step.Step{{At: at, Action: whole}}
		s.Warnings = f.Warnings()
		return s, f.Err()
	}
	if len(f.Documents) > 1 {
		f.Documents[1].Errorf("a scenario has its file to itself; name manifests under deploy, and experiments in a chaos step")
	}
	r := reader{Scenario: s, options: o, experiments: map[string]chaos.Step{}}
	r.read(f.Documents[slices.IndexFunc(f.Documents, isScenario)])
	s.Name = cmp.Or(strings.TrimSpace(s.Name), name)
	s.Warnings = append(f.Warnings(), s.Warnings...)
	return s, errors.Join(append([]error{f.Err()}, r.elsewhere...)...)
}

// Imported reports whether the scenario was made of another tool's file.
func (s *Scenario) Imported() bool { return s.Kind == "" }

func isScenario(n *yamlfile.Node) bool {
	return strings.EqualFold(n.Get("kind").String(), "Scenario") || strings.HasPrefix(n.Get("apiVersion").String(), "treacle") || n.Get("steps") != nil
}

func readExperiment(f *yamlfile.File, vars map[string]string) chaos.Step {
	objects := f.Objects()
	if len(objects) == 0 && f.Err() == nil {
		f.Documents[0].Errorf("the list is empty, so nothing would be tested")
	}
	for i, n := range objects {
		objects[i] = n.Expand(vars)
	}
	return chaos.Read(objects)
}

func withEnvironment(vars map[string]string) map[string]string {
	all := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	maps.Copy(all, vars)
	return all
}

// A reader reads one scenario.
type reader struct {
	*Scenario
	options     Options
	vars        map[string]string // with the environment
	experiments map[string]chaos.Step
	elsewhere   []error // the problems of other files
}

func (r *reader) read(doc *yamlfile.Node) {
	r.Uses = doc.Variables()
	if slices.Contains(r.Uses, "TREACLE_NAMESPACE") {
		doc = keepNamespace(doc)
	}
	// A default that the caller overrides may itself need a variable that has no value.
	defaults := doc.Get("vars")
	if defaults != nil {
		defaults = defaults.Filter(func(name string) bool {
			_, overridden := r.options.Vars[name]
			return !overridden
		})
	}
	defaults.Expand(withEnvironment(r.options.Vars)).DecodeAs("vars", &r.Vars)
	r.Values = map[string]string{}
	maps.Copy(r.Values, r.Vars)
	maps.Copy(r.Values, r.options.Vars)
	r.vars = withEnvironment(r.Values)

	apart := []string{"vars", "load", "steps"}
	doc.Filter(func(key string) bool { return !slices.Contains(apart, key) }).Expand(r.vars).Decode(r.Scenario)
	r.Loads = readLoads(doc.Get("load").Expand(r.vars))

	if r.options.Stepless {
		r.Sweep = nil
		return
	}
	steps := doc.Get("steps")
	if len(steps.Each()) == 0 {
		doc.At("steps").Errorf("the scenario has no steps, so nothing would be tested; add some, or give the file to treacle explore")
		return
	}
	if r.Sweep == nil {
		r.Steps = r.steps(steps.Expand(r.vars))
		return
	}
	switch sweep := r.Sweep; {
	case sweep.Variable == "" || len(sweep.Values) == 0 || len(sweep.Values) > maxSweepValues:
	case steps.Size()*len(sweep.Values) > maxSweptValues:
		doc.At("sweep").Errorf("the sweep repeats the steps past the limit of %d values of YAML", maxSweptValues)
	default:
		if uses := steps.Variables(); !slices.Contains(uses, sweep.Variable) && len(uses) == 0 {
			doc.At("sweep", "variable").Errorf("no step uses ${%.80s}, so every value would do the same", sweep.Variable)
		} else if !slices.Contains(uses, sweep.Variable) {
			doc.Get("sweep", "variable").Unknown("no step uses the variable", uses)
		}
		for _, value := range sweep.Values {
			r.vars[sweep.Variable] = value
			sweep.Steps = append(sweep.Steps, r.steps(steps.Expand(r.vars)))
		}
		r.Steps = sweep.Steps[0]
		sweep.template = steps
		for _, later := range sweep.Steps[1:] {
			step.DrawAlike(later, r.Steps)
		}
	}
}

const maxSweptValues = 200_000

func (r *reader) steps(n *yamlfile.Node) []step.Step {
	around := step.Surroundings{Swept: r.Sweep != nil, Experiment: r.experiment}
	for _, l := range r.Loads {
		around.Loads = append(around.Loads, l.Options.Name)
	}
	return step.Read(n, around)
}

// experiment reads the file of a chaos step, once however many steps name it.
func (r *reader) experiment(at *yamlfile.Node, file step.Source) chaos.Step {
	read, done := r.experiments[file.Path]
	if done {
		return read
	}
	f, err := r.options.Open(file)
	var problems yamlfile.Problems
	switch {
	case errors.As(err, &problems):
	case err != nil:
		at.Errorf("%v", err)
		err = nil
	case len(f.Documents) == 0:
		err = f.Empty()
	default:
		for _, doc := range f.Documents {
			r.Uses = append(r.Uses, doc.Variables()...)
		}
		read = readExperiment(f, withEnvironment(r.Values))
		r.Warnings = append(r.Warnings, f.Warnings()...)
		err = f.Err()
	}
	r.experiments[file.Path] = read
	r.elsewhere = append(r.elsewhere, err)
	return read
}
