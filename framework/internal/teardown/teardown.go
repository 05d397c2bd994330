// Package teardown ends a test in ordered stages, looks for what it left, and only then forces that away.
package teardown

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework/internal/evidence"
	"github.com/treacle-test/treacle/framework/internal/parts"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/trail"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Teardown is the end of one fixture, or of what a suite has deployed. It is safe for concurrent use.
type Teardown struct {
	parts.Parts
	budgets     cleanup.Budgets
	directories Directories
	suite       func() []string // lists the namespaces of the suite that a fixture belongs to

	mu        sync.Mutex
	finishers []Finisher

	once   sync.Once
	result cleanup.Result
}

// New returns the teardown of some parts.
func New(p parts.Parts, budgets cleanup.Budgets, d Directories, suite func() []string) *Teardown {
	return &Teardown{Parts: p, budgets: budgets, directories: d, suite: suite}
}

// Run takes the stages in order, once, and forces nothing. It has its own budgets and works when ctx has ended.
func (t *Teardown) Run(ctx context.Context) cleanup.Result {
	t.once.Do(func() {
		ctx = context.WithoutCancel(ctx)
		t.Record.End()
		t.calm(ctx, func(Finisher) bool { return true })

		budgets := t.budgets
		// A stopped helper holds its pods' calls for good. The verdict is broken already.
		t.Record.Problem(wait.Bounded(ctx, budgets.Force, func(ctx context.Context) error {
			return t.repair(ctx, func(trace residue.Trace) bool {
				return trace.Fixture == t.Home.ID && trace.Kind == residue.Process && trace.State == residue.Stopped
			})
		}))
		stuck := t.deleteAll(ctx)
		// Pods that outlived their budget still need their helpers, which is no second finding.
		if !stuck {
			t.Record.Problem(wait.Bounded(ctx, budgets.Look, t.lookBeyond))
			// An injector that outlives its container pins the helper's mount. It is on record by now.
			t.Record.Problem(wait.Bounded(ctx, budgets.Force, func(ctx context.Context) error {
				return t.repair(ctx, func(trace residue.Trace) bool { return trace.Kind == residue.Process && trace.Owner != residue.Treacle })
			}))
			t.Record.Stage(ctx, "stop helpers", budgets.Helpers, t.Fleet.Stop)
		}
		t.Record.Stage(ctx, "look again", budgets.Look, func(ctx context.Context) error { return t.look(ctx, stuck) })
		t.saveEvidence(ctx)
		t.result = t.Record.Result()
	})
	return t.result
}

// deleteAll reports whether anything outlived the budget. What an ignore rule excuses has used the budget
// up, so the objects behind it get a new one.
func (t *Teardown) deleteAll(ctx context.Context) (stuck bool) {
	budget, stuck := t.uninstall(ctx)
	for again := !stuck; again; budget = t.budgets.Delete {
		scope := t.Home.Scope()
		if budget < t.budgets.Delete { // So little may be left that it would not pay for a listing.
			t.Record.Problem(wait.Bounded(ctx, t.budgets.Look, func(ctx context.Context) error {
				listed, err := scope.Listed(ctx)
				if err == nil {
					scope = listed
				}
				return err
			}))
		}
		t.Record.Stage(ctx, "delete", budget, func(timed context.Context) error {
			survivors, err := scope.All(t.Record.Showing(timed))
			again = len(survivors) > 0 && !slices.ContainsFunc(t.blame(ctx, survivors), record.Counts)
			if err != nil || len(survivors) > 0 {
				stuck = true
				return err
			}
			return t.directories.check(ctx, timed, t.Record, t.Site.Ledger.Volumes(scope.AwaitsClaim))
		})
	}
	return stuck
}

// calm is the part of a teardown that leaves the workload alone. It runs the finishers that are due.
func (t *Teardown) calm(ctx context.Context, due func(Finisher) bool) {
	budgets := t.budgets
	t.saveEvidence(ctx)
	t.Disturbances.RemoveSlow(ctx, t.Record)
	t.Record.Stage(ctx, "remove faults", budgets.Faults, func(ctx context.Context) error {
		return t.Fleet.Checking(ctx, func() error { return t.Disturbances.Conclude(ctx, t.Record) })
	})
	var objects []kube.Object
	t.Record.Problem(wait.Bounded(ctx, budgets.Look, func(ctx context.Context) (err error) {
		objects, err = t.Home.Scope().Objects(ctx)
		return err
	}))
	for _, o := range objects {
		t.Record.Secrets.Learn(o.Object)
	}
	if slices.ContainsFunc(objects, deletion.IsExperiment) {
		t.Record.Stage(ctx, "delete experiments", budgets.Experiments, func(timed context.Context) error {
			survivors, err := t.Home.Scope().Experiments(timed)
			t.blame(ctx, survivors)
			return err
		})
		t.Health.Calmed(time.Now())
	}
	t.Health.Await(ctx, budgets)
	t.finish(ctx, due)
	t.Record.Stage(ctx, "look", budgets.Look, func(ctx context.Context) error {
		return errors.Join(t.look(ctx, true), t.lookAtNotes(ctx, objects), t.Fleet.Failures(ctx))
	})
	t.saveEvidence(ctx)
}

// lookAtNotes reports the faults that Chaos Mesh still believes to be on the fixture's pods.
func (t *Teardown) lookAtNotes(ctx context.Context, before []kube.Object) error {
	for _, o := range before {
		if _, active := deletion.ActiveIO(o); !active {
			continue
		}
		now, err := t.Home.Kube.Get(ctx, o.Resource, o.GetNamespace(), o.GetName())
		if err != nil {
			if err = kube.IgnoreGone(err); err != nil {
				return err
			}
			continue
		}
		if finding, active := deletion.ActiveIO(now); active {
			t.Record.Findings(finding)
		}
	}
	return nil
}

// blame reports survivors, once.
func (t *Teardown) blame(ctx context.Context, survivors []deletion.Survivor) []report.Finding {
	findings := t.explain(ctx, survivors)
	for i, s := range survivors {
		if !t.Site.Kind && (s.Is("persistentvolumes") || len(s.GetFinalizers()) > 0) {
			findings[i].Detail += "; it is not forced, since this is not a kind cluster"
		}
	}
	t.Record.Findings(findings...)
	t.Home.Blame(survivors)
	return findings
}

// Check ends one test of a fixture that spans several. The workload stays.
func (t *Teardown) Check(ctx context.Context) {
	t.calm(context.WithoutCancel(ctx), func(f Finisher) bool { return f.WithTest })
}

func (t *Teardown) saveEvidence(ctx context.Context) {
	evidence.Save(ctx, t.Record, t.Home, t.suite(), t.budgets.Look)
}

// explain says why each survivor is still there. It blames no other test's controller.
func (t *Teardown) explain(ctx context.Context, survivors []deletion.Survivor) []report.Finding {
	return explain(ctx, t.Home.Kube, survivors, trail.Union(t.Home.Visible(), t.suite()))
}

func explain(ctx context.Context, client *kube.Client, survivors []deletion.Survivor, own []string) []report.Finding {
	ctx, cancel := wait.Within(context.WithoutCancel(ctx), kube.ExplainBudget)
	defer cancel()
	findings, _ := parallel.Map(survivors, func(s deletion.Survivor) (report.Finding, error) {
		return deletion.Explain(ctx, client, s, own), nil
	})
	return findings
}
