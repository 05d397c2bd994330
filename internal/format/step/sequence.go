package step

import (
	"maps"
	"reflect"
	"slices"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/format/chaos"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// Surroundings are the parts of a scenario that its steps refer to.
type Surroundings struct {
	Loads []string // their names
	Swept bool
	// Experiment reads the file of a chaos step. It records at the node why it cannot.
	Experiment func(at *yamlfile.Node, file Source) chaos.Step
}

// Read reads a list of steps, and records their problems in its file.
func Read(n *yamlfile.Node, around Surroundings) []Step {
	steps := sequence{Surroundings: around, known: map[string]injected{}, finished: map[string]bool{}, count: new(int), baseline: new(bool)}.list(n)
	KeyDraws(steps)
	return steps
}

// A sequence follows the steps in order, to check what each refers to.
type sequence struct {
	Surroundings
	known    map[string]injected
	finished map[string]bool // loads; shared with branches, so it errs towards refusing
	count    *int            // of steps, shared with branches
	baseline *bool           // whether a step of that name is sure to have ended
}

// injected is what is known of a fault at one point of the steps.
type injected struct {
	fault    faults.Fault
	removed  *yamlfile.Node
	unsound  bool // its step was refused, so nothing more is said about it
	unpinned bool
	other    bool // It is not an IO fault, so fault has only its name.
}

func (q sequence) list(n *yamlfile.Node) (steps []Step) {
	for _, item := range n.Each() {
		if *q.count++; *q.count > chaos.MaxSteps {
			if *q.count == chaos.MaxSteps+1 {
				item.Errorf("the scenario has more than the limit of %d steps", chaos.MaxSteps)
			}
			break
		}
		steps = append(steps, q.step(item))
	}
	return steps
}

func (q sequence) step(n *yamlfile.Node) (s Step) {
	kinds := Kinds()
	verbs := make([]string, len(kinds))
	for i, k := range kinds {
		verbs[i] = k.Verb
	}
	switch {
	case len(n.Fields) == 0:
		n.Errorf("want a step, such as observe: {for: 5s}, not %s", n.Describe())
		return s
	case !slices.Contains(verbs, n.Fields[0].Key.Text):
		n.Fields[0].Key.Unknown("unknown step", verbs)
		return s
	case len(n.Fields) > 1 && slices.Contains(verbs, n.Fields[1].Key.Text):
		n.Fields[1].Key.Errorf("a step does one thing; put a dash before %s", n.Fields[1].Key.Text)
	case len(n.Fields) > 1:
		n.Fields[1].Key.Errorf("%s is beside %s; indent it further to put it inside", n.Fields[1].Key.Describe(), n.Fields[0].Key.Text)
	}
	verb := n.Fields[0].Key.Text
	body := n.Fields[0].Value
	if len(body.Each()) == 0 || body.Kind == yamlfile.Scalar && body.Text == "" {
		if len(n.Fields) == 1 {
			n.Errorf("%s is empty", verb)
		}
		return s
	}
	s = Step{At: n.Position(), Action: reflect.New(kinds[slices.Index(verbs, verb)].Type).Interface().(Action)}
	if branches, is := s.Action.(*Parallel); is {
		branches.read(q, body)
		return s
	}
	sound := body.DecodeAs(verb, s.Action)
	switch s.Action.(type) {
	case *Patch, *Upgrade: // In a patch and in values, null deletes a field.
	default:
		warnOfBlanks(body)
	}
	if c, is := s.Action.(checker); is {
		c.check(q, body, sound)
	}
	return s
}

// warnOfBlanks names the keys that have no value, since a blank pick or ordinal widens a target and a blank
// bound judges nothing.
func warnOfBlanks(n *yamlfile.Node) {
	for _, f := range n.Fields {
		if f.Value.Kind == yamlfile.Null {
			f.Key.Warnf("%s has no value, so the step does as if it were left out", f.Key.Describe())
		}
		warnOfBlanks(f.Value)
	}
}

// fault finds the fault that n names, and reports whether it can be checked further.
func (q sequence) fault(n *yamlfile.Node, mustBeOn bool) (injected, bool) {
	if n == nil {
		return injected{}, false
	}
	f, exists := q.known[n.Text]
	switch {
	case !exists && len(q.known) == 0 && !n.Unresolved():
		n.Errorf("no earlier step injects a fault named %s; give an inject step that name", n.Describe())
	case !exists:
		n.Unknown("no earlier step injects a fault named", slices.Sorted(maps.Keys(q.known)))
	case mustBeOn && f.removed != nil:
		n.Errorf("the fault %s was removed on line %d", n.Describe(), f.removed.Line)
	default:
		return f, !f.unsound
	}
	return f, false
}

func (q sequence) holding(n *yamlfile.Node) {
	if f, ok := q.fault(n, true); ok && f.other {
		n.Errorf("%s is not an IO fault, so it holds no call", n.Describe())
	} else if ok && !f.fault.Hold {
		n.Errorf("the fault %s holds nothing; give it hold: true", n.Describe())
	}
}

func (q sequence) expectations(e expect.Window, n *yamlfile.Node) {
	if hits := n.Get("hits"); hits != nil {
		for _, f := range hits.Fields {
			q.fault(f.Key, true)
		}
	}
	names := q.running()
	switch {
	case e.OfLoad() && len(names) == 0:
		n.Errorf("these expectations are about what clients see, and no load is running; add load")
	case e.Relative() && !*q.baseline:
		n.Errorf("a bound such as 3x is a multiple of the baseline, and no earlier step observes one; add observe: {name: baseline, for: 5s} before the faults")
	case e.Load != "" && !slices.Contains(names, e.Load):
		n.Get("load").Unknown("no running load is named", names)
	}
}

// target checks the fault whose pods a target takes, if it does.
func (q sequence) target(n *yamlfile.Node) {
	if f, _ := q.fault(n.Get("sameAs"), false); f.unpinned {
		n.Get("sameAs").Errorf("sameAs: the fault %s was put on a claim or on future pods, so its pods are not known", n.Get("sameAs").Describe())
	}
}

func (q sequence) running() []string {
	return slices.DeleteFunc(slices.Clone(q.Loads), func(name string) bool { return q.finished[name] })
}

const maxFaults = 200

// register makes a fault known to the later steps.
func (q sequence) register(n *yamlfile.Node, f injected) {
	if old, exists := q.known[f.fault.Name]; exists && old.removed == nil {
		n.At("name").Errorf("a fault named %s is already on; remove it first, or use update", yamlfile.Quote(f.fault.Name))
	}
	if len(q.known) >= maxFaults {
		n.Errorf("the scenario has more than the limit of %d faults", maxFaults)
		return
	}
	q.known[f.fault.Name] = f
}
