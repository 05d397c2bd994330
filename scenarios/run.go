package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// A run is one scenario at work on one fixture.
type run struct {
	*Scenario
	f      *framework.Fixture
	runner *step.Runner
}

// Run deploys the scenario's manifests, starts its loads and takes its steps. A missed expectation lets the
// steps go on; any other error ends them. The error joins all of them, and has the worst one's [framework.Verdict].
//
// The fixture's teardown does the rest: it judges the faults' hits, reads the writes back and looks for residue.
// Manifests under setup go to the fixture's cluster, once for all the scenarios that name the same ones.
func (s *Scenario) Run(ctx context.Context, f *framework.Fixture) error {
	f.Hide(s.secrets.values...)
	caller := ctx
	ctx = f.Context(ctx)
	r := &run{Scenario: s, f: f}
	var outcome step.Outcome
	err := r.deploy(ctx)
	if err == nil {
		err = r.start(ctx, s.plan.AllSteps())
	}
	if err == nil && s.plan.Sweep != nil {
		outcome.Missed, err = r.sweep(ctx, s.plan.Sweep)
	} else if err == nil {
		outcome, err = r.runner.Take(ctx, s.plan.Steps, "")
	}
	if err != nil && caller.Err() != nil {
		err = verdict.Recast(report.Broken, fmt.Errorf("the test was stopped: %w", err))
	} else if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx) // the fixture halted, and the step's error is a consequence
	}
	errs := []error{err}
	for _, m := range outcome.Missed {
		errs = append(errs, m.Err)
	}
	return worstFirst(errs)
}

func worstFirst(errs []error) error {
	for i, err := range errs {
		errs[i] = verdict.With(report.Broken, err)
	}
	slices.SortStableFunc(errs, func(a, b error) int { return cmp.Compare(verdict.Of(b).ExitCode(), verdict.Of(a).ExitCode()) })
	return errors.Join(errs...)
}

func (r *run) deploy(ctx context.Context) error {
	for _, warning := range r.plan.Warnings {
		r.f.Warn(fmt.Sprintf("%v: %s", warning.Position, warning.Message))
	}
	if injectsIO(r.plan) {
		if err := r.f.RequireIOFaults(ctx); err != nil {
			return err
		}
	}
	if err := r.SetUp(ctx, r.f.Cluster()); err != nil {
		return err
	}
	if sources := r.manifests.sources(r.plan.Deploy); len(sources) > 0 {
		if _, err := r.f.DeployFrom(ctx, sources...); err != nil {
			return err
		}
	}
	return nil
}

// start starts the loads, and prepares for those steps.
func (r *run) start(ctx context.Context, steps []step.Step) (err error) {
	if r.runner, err = step.NewRunner(ctx, r.f, steps, r.manifests.sources); err != nil {
		return err
	}
	for _, l := range r.plan.Loads {
		if err := r.runner.Start(ctx, l.Driver, l.Traffic); err != nil {
			return fmt.Errorf("%v: %w", l.At, err)
		}
	}
	return nil
}

// setups holds, for each cluster and name, the func() error that does one piece of set-up.
var setups sync.Map

// once does a piece of set-up unless the cluster has had it, and returns its error each time.
func once(cluster *framework.Cluster, name string, do func() error) error {
	type key struct {
		cluster *framework.Cluster
		name    string
	}
	done, _ := setups.LoadOrStore(key{cluster, name}, sync.OnceValue(do))
	return done.(func() error)()
}

// SetUp loads the scenario's images and deploys its setup, unless that has been done on this cluster. [Scenario.Run] calls it.
// With [framework.ReuseSetup], call it for every scenario before the first test, which deletes what has not been asked for.
func (s *Scenario) SetUp(ctx context.Context, cluster *framework.Cluster) error {
	images := s.plan.ImagesToLoad()
	if err := once(cluster, fmt.Sprint("images ", images), func() error { return cluster.LoadImages(ctx, images...) }); err != nil {
		return err
	}
	for _, source := range s.plan.Setup {
		if err := s.manifests.claimRelease(cluster, source); err != nil {
			return blame(source.At, err)
		}
		path := keyOf(source)
		err := once(cluster, "deploy "+path, func() error {
			_, err := cluster.DeployFrom(ctx, s.manifests.byPath[path]...)
			return err
		})
		if err != nil {
			return fmt.Errorf("%v: setting up %s: %w", source.At, source, err)
		}
	}
	return nil
}
