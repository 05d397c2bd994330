package step

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/chaos"
	"github.com/treacle-test/treacle/internal/format/chaos/aim"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/selection"
	"github.com/treacle-test/treacle/internal/verdict"
)

// Chaos runs another tool's file.
type Chaos struct {
	File   Source        `yaml:"file" required:"true" doc:"A Chaos Mesh or ChaosBlade manifest."`
	For    time.Duration `yaml:"for" zero:"the experiment would end before it began" doc:"How long an experiment with no duration of its own lasts: 30s."`
	Expect expect.Window `yaml:"expect" doc:"What must hold while it runs."`

	Experiment chaos.Step
}

func (c *Chaos) check(q sequence, n *yamlfile.Node, sound bool) {
	q.expectations(c.Expect, n.Get("expect"))
	if sound {
		c.Experiment = q.Experiment(n.At("file"), c.File)
	}
}

func (c *Chaos) String() string { return "run " + c.File.Path }

func (c *Chaos) lines() []string {
	lines := c.Experiment.Lines(fmt.Sprintf("for %v (it sets no duration)", cmp.Or(c.For, defaultChaosFor)))
	if want := c.Expect.String(); want != "" {
		lines = append(lines, "  and meanwhile expect "+want)
	}
	return lines
}

func (c *Chaos) run(ctx context.Context, r turn) error {
	r.note(c)
	steps, warnings := c.compile()
	for _, warning := range warnings {
		r.f.Warn(warning)
	}
	return r.during(ctx, c.Expect, steps)
}

// compile turns the experiment into ordinary steps, and says which of its own would start too late.
func (c *Chaos) compile() (steps []Step, warnings []string) {
	k := compiler{Chaos: c, seen: selection.Keys{}}
	steps, _ = k.steps(c.Experiment, noDeadline)
	return steps, k.warnings
}

const noDeadline = time.Duration(math.MaxInt64)

type compiler struct {
	*Chaos
	seen     selection.Keys
	warnings []string
}

// steps compiles s, which has left to go until a deadline of its parents, and says how long it takes.
// The time that injecting and killing need is not counted.
func (k *compiler) steps(s chaos.Step, left time.Duration) (steps []Step, takes time.Duration) {
	if left <= 0 {
		k.warnings = append(k.warnings, fmt.Sprintf("%v: %s did not run: its parent's deadline had passed", s.Position, s.Name))
		return nil, 0
	}
	if len(s.Steps) == 0 {
		return k.leaf(s, left)
	}
	if s.Lasts != 0 {
		left = min(left, s.Lasts)
	}
	var branches Parallel
	for _, child := range s.Steps {
		inner, took := k.steps(child, left)
		branches = append(branches, inner)
		if s.Parallel {
			takes = max(takes, took)
			continue
		}
		takes += took
		if left != noDeadline {
			left -= took
		}
	}
	if s.Parallel {
		return []Step{{Action: &branches}}, takes
	}
	return slices.Concat(branches...), takes
}

func (k *compiler) leaf(s chaos.Step, left time.Duration) ([]Step, time.Duration) {
	var at yamlfile.Position
	if s.File != k.File.At.File { // Otherwise the file is the test, and the error names it already.
		at = s.Position
	}
	pods := Pods{imported: &s, key: k.seen.Next(s.Lines("")[0])}
	takes := min(s.Lasts, left)
	switch {
	case s.Inject != nil || s.Disturb != nil:
		if s.Lasts == 0 && left == noDeadline {
			takes = cmp.Or(k.For, defaultChaosFor)
		} else if s.Lasts == 0 {
			takes = left
		}
		// The file's names need not be unique, and two steps may run one file at the same time.
		handle := fmt.Sprintf("%p %s", k.Chaos, pods.key)
		return []Step{{at, starter(s, pods, handle)}, {at, idle(takes)}, {at, Remove(handle)}}, takes
	case s.Kill != nil && len(s.Containers) > 0:
		return []Step{{Action: &Parallel{{{at, &KillContainer{Target: pods}}}, {{at, idle(takes)}}}}}, takes
	case s.Kill != nil:
		return []Step{{Action: &Parallel{{{at, &Kill{Target: pods, Grace: s.Kill.Grace, force: true}}}, {{at, idle(takes)}}}}}, takes
	}
	return []Step{{at, idle(takes)}}, takes
}

// starter is the step that starts an imported experiment which lasts.
func starter(s chaos.Step, pods Pods, handle string) Action {
	d := s.Disturb
	switch {
	case d == nil:
		return &Inject{Fault: s.Inject.Fault, Target: Target{Pods: pods}, handle: handle}
	case d.Stress != nil:
		return &Stress{Stress: *d.Stress, Target: pods, lasting: lasting{handle}}
	case d.Network == nil:
		return &Down{Down: faults.Down{Name: s.Name}, Target: pods, lasting: lasting{handle}}
	}
	network := &Network{Fault: *d.Network, Target: pods, lasting: lasting{handle}}
	if d.Peers != nil {
		network.Peers = &Pods{imported: &chaos.Step{Position: s.Position, Disturb: &chaos.Disturbance{Pods: *d.Peers}}}
	}
	return network
}

// chooseImported looks among the test's own pods, whatever namespace the file was written for.
func chooseImported(ctx context.Context, f *framework.Fixture, s chaos.Step, key string) ([]*corev1.Pod, error) {
	own := f.Namespaces()
	target, err := aim.Pods(ctx, f, s.Pods(), func(named string) []string {
		if slices.Contains(own, named) {
			return []string{named}
		}
		if named != "" {
			f.Note(fmt.Sprintf("the test has no namespace %s, so its own stands in", named))
		}
		return own
	})
	if err != nil {
		return nil, err
	}
	pods, err := aim.Draw(ctx, f, s, target, key)
	if err != nil || len(pods) > 0 {
		return pods, err
	}
	all, err := f.Selector("").Pods(ctx)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, verdict.Refuse("%v: no pod matches, because the test has none; deploy a workload", s.Pods())
	}
	have := ""
	for _, pod := range all[:min(len(all), 10)] {
		have += fmt.Sprintf("\n  %s (%s)", pod.Name, selection.Pairs(pod.Labels))
	}
	return nil, verdict.Refuse("%v: no pod matches; the test has %d:%s", s.Pods(), len(all), have)
}
