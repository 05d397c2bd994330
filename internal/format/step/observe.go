package step

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/wait/clock"
)

// Observe lets time pass.
type Observe struct {
	Name   string        `yaml:"name" doc:"Labels the window in the report. A bound such as 3x is a multiple of the last window named baseline."`
	For    time.Duration `yaml:"for" required:"true" zero:"nothing can be seen in no time" doc:"How long."`
	Expect expect.Window `yaml:"expect" doc:"What must hold over that time."`
}

func (o *Observe) check(q sequence, n *yamlfile.Node, _ bool) {
	q.expectations(o.Expect, n.Get("expect"))
	*q.baseline = *q.baseline || o.Name == expect.Baseline || n.Get("name") != nil && n.Get("name").Unresolved()
}

func (o *Observe) String() string {
	what := strings.TrimSpace("observe " + o.Name)
	return strings.TrimSuffix(fmt.Sprintf("%s for %v, and expect %v", what, o.For, o.Expect), ", and expect ")
}

func (o *Observe) run(ctx context.Context, r turn) error {
	r.note(o)
	want := o.Expect
	want.Name = o.Name
	return r.during(ctx, want, []Step{{Action: idle(o.For)}})
}

// idle lets time pass, and judges nothing. Files cannot name it.
type idle time.Duration

func (d idle) String() string { return fmt.Sprint("wait for ", time.Duration(d)) }

func (d idle) run(ctx context.Context, _ turn) error { return clock.Sleep(ctx, time.Duration(d)) }

// during takes steps, and notes the expectations that the time they took has missed.
func (r turn) during(ctx context.Context, want expect.Window, steps []Step) error {
	hits := map[string]*expect.Bound[int]{}
	for name, bound := range want.Hits {
		hits[name+r.sweep] = bound
	}
	want.Hits = hits
	var from, to time.Time
	err := r.f.During(ctx, want, func(ctx context.Context) error {
		from = time.Now()
		defer func() { to = time.Now() }()
		return r.take(ctx, steps)
	})
	if failure, missed := errors.AsType[*expect.MissError](err); missed {
		for _, m := range failure.Missed {
			m.Expected = strings.Replace(m.Expected, r.sweep, "", 1)
			r.miss(m.Expected, errors.New(m.String()))
		}
	} else if err != nil {
		return err
	}
	return r.keepWorst(ctx, want.Load, from, to)
}

// keepWorst measures a window for a sweep's chart. An empty name stands for every load.
func (r turn) keepWorst(ctx context.Context, name string, from, to time.Time) error {
	for _, l := range r.loads {
		if r.sweep == "" || name != "" && name != l.Name() {
			continue
		}
		now, err := l.Window(ctx, from, to)
		if err != nil {
			return err
		}
		r.mu.Lock()
		if worst := r.outcome.Worst; worst.Requests == 0 || cmp.Or(cmp.Compare(now.Errors, worst.Errors), cmp.Compare(now.Latency.P50, worst.Latency.P50)) > 0 {
			r.outcome.Worst = now
		}
		r.mu.Unlock()
	}
	return nil
}
