package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios/internal/schedule"
)

// An explorer is one run of an exploration.
type explorer struct {
	*Exploration
	cluster *framework.Cluster
	options []framework.Option

	site      *deployment // nil between two
	summary   report.Exploration
	timeline  []report.Event
	unchecked []string
	// aside has the problems of records that are not shown, other than the workload's failure.
	aside report.Test
}

// Run explores on the cluster, with its seed, and saves the outcome there as one test. The options are for its fixtures.
//
// It tries one schedule after another on one deployment. If the workload does not recover from one, or its data
// does not check, Run shrinks that schedule on fresh deployments and writes it to the output directory as a scenario.
// The error explains a test that did not pass, and has its [framework.Verdict].
func (x *Exploration) Run(ctx context.Context, cluster *framework.Cluster, options ...framework.Option) (report.Test, error) {
	e := &explorer{Exploration: x, cluster: cluster, options: append(x.fixtureOptions(cluster), options...)}
	start := time.Now()
	_ = x.scenario.SetUp(ctx, cluster) // The first deployment gets the same error, and reports it.
	test, culprit := e.explore(ctx)
	if culprit != nil {
		test = e.pursue(ctx, test, culprit)
	} else if len(test.Problems) == 0 {
		test.Timeline = e.timeline
	}
	if ctx.Err() != nil {
		e.setAside(verdict.Recast(report.Broken, fmt.Errorf("the test was stopped: %w", context.Cause(ctx))))
	}
	test.Start = start
	test.Took = time.Since(start)
	test.Name = x.Name()
	test.Explored = &e.summary
	test.Problems = append(test.Problems, e.aside.Problems...)
	test.Findings = append(test.Findings, e.aside.Findings...)
	test.Unchecked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(test.Unchecked, e.unchecked, e.unfelt()))))
	err := cluster.Save(test)
	if len(test.Problems) > 0 {
		err = errors.Join(verdict.With(test.Verdict(), errors.New(test.Explain(cluster.Out()))), err)
	}
	return test, err
}

// explore returns the last deployment's record, and the schedule at which the workload failed, if it did.
func (e *explorer) explore(ctx context.Context) (last report.Test, culprit schedule.Schedule) {
	deck, ok := e.begin(ctx)
	for end := time.Now().Add(e.search.For); ok && time.Now().Before(end) && ctx.Err() == nil; {
		s := deck.Next()
		e.summary.Schedules++
		name := fmt.Sprintf("schedule %d: %v", e.summary.Schedules, s)
		e.timeline = append(e.timeline, report.Event{At: time.Now(), Kind: report.EventStep, Text: name})
		e.site.next(name)
		applied := e.site.try(ctx, s)
		e.count(s, e.site.f.Record(), applied)
		if e.site.sound() && !e.site.refresh(ctx) {
			if ok = e.redeploy(ctx); !ok {
				break
			}
		}
		if ok = e.site.sound(); !ok && e.site.f.Record().Verdict() == report.Failed {
			culprit = s
		}
	}
	if ok {
		e.site.next("the end")
	}
	return e.close(ctx), culprit
}

// begin deploys the workload, and requires that it passes when nothing disturbs it.
func (e *explorer) begin(ctx context.Context) (*schedule.Deck, bool) {
	if !e.open(ctx) {
		return nil, false
	}
	if e.site.try(ctx, nil); !e.site.sound() {
		return nil, false
	}
	e.unchecked = e.site.f.Record().Unchecked
	stores, err := e.site.stores(ctx)
	if err == nil {
		var kinds []schedule.Kind
		kinds, err = e.fitting(stores)
		if deck := schedule.NewDeck(e.site.f.Seed(), kinds, stores, e.search.AtOnce); err == nil && deck != nil {
			return deck, true
		}
	}
	e.site.f.Fail(errors.Join(err, verdict.Refuse("no schedule could be drawn")))
	return nil, false
}

// fitting leaves out the kinds that cannot be tried, and says so. It refuses one that was asked for by name.
func (e *explorer) fitting(stores []schedule.Store) (kinds []schedule.Kind, err error) {
	passed := map[string][]string{}
	for _, k := range e.kinds {
		why := "the cluster cannot wrap volumes"
		if !k.CutsPower() || e.cluster.Wraps() {
			why = k.Obstacle(stores[max(0, slices.IndexFunc(stores, func(s schedule.Store) bool { return k.Obstacle(s) == "" }))])
		}
		switch {
		case why == "":
			kinds = append(kinds, k)
			e.summary.Covered = append(e.summary.Covered, report.Coverage{Kind: k.Name})
		case slices.Contains(e.search.Only, k.Name) || slices.Contains(e.search.With, k.Name):
			err = errors.Join(err, verdict.Refuse("%s cannot be tried: %s", k.Name, why))
		default:
			passed[why] = append(passed[why], k.Name)
		}
	}
	for why, names := range passed {
		e.unchecked = append(e.unchecked, fmt.Sprintf("No schedule could have %s: %s.", strings.Join(names, ", "), why))
	}
	return kinds, err
}

func (e *explorer) count(s schedule.Schedule, record report.Test, applied bool) {
	for _, d := range s {
		covered := &e.summary.Covered[slices.IndexFunc(e.summary.Covered, func(c report.Coverage) bool { return c.Kind == d.Kind.Name })]
		if len(s) == 1 {
			covered.Alone++
		} else {
			covered.Overlapping++
		}
		if d.Name == "" && applied || slices.ContainsFunc(record.Faults, func(f report.Fault) bool { return f.Name == d.Name && f.Hits() > 0 }) {
			covered.Felt++
		}
	}
}

// unfelt says which kinds a search that found nothing has not shown the workload to survive.
func (e *explorer) unfelt() []string {
	var names []string
	for _, c := range e.summary.Covered {
		if c.Felt == 0 {
			names = append(names, c.Kind)
		}
	}
	if len(names) == 0 || e.summary.Found != nil {
		return nil
	}
	return []string{fmt.Sprintf("In %d schedules, the workload never felt %s.", e.summary.Schedules, strings.Join(names, ", "))}
}

// pursue shrinks a schedule that has failed, replays it and writes it. It returns the latest record in which that failed.
func (e *explorer) pursue(ctx context.Context, shown report.Test, culprit schedule.Schedule) report.Test {
	tried := 0
	fails := func(s schedule.Schedule) bool {
		if ctx.Err() != nil {
			return false
		}
		deployed := e.open(ctx)
		if deployed {
			e.site.next(fmt.Sprint("replaying ", s))
			e.site.try(ctx, s)
		}
		record := e.close(ctx)
		if deployed && ctx.Err() == nil {
			tried++
		}
		failed := deployed && slices.ContainsFunc(record.Problems, isFailure)
		if failed {
			shown, record = record, shown
		} else if !deployed && len(record.Problems) > 0 {
			e.setAside(fmt.Errorf("a fresh deployment did not start: %s", record.Problems[0].Message))
		}
		e.discard(record)
		return failed
	}
	smallest := culprit.Shrink(fails)
	found := &report.Found{Drawn: len(culprit)}
	e.summary.Found = found
	for _, d := range smallest {
		found.Smallest = append(found.Smallest, d.String())
	}
	path, err := e.scenario.write(e.cluster.Out(), smallest, shown.Seed) // before the replays, which may be cut short
	e.setAside(err)
	tried = 0
	for range e.search.Replays {
		if fails(smallest) {
			found.Failed++
		}
	}
	found.Replays = tried
	message := fmt.Sprintf("schedule %d failed. At its smallest, which failed in %d of %d replays, it is:\n%s",
		e.summary.Schedules, found.Failed, found.Replays, strings.Join(found.Smallest, "\n"))
	shown.Problems = slices.Insert(shown.Problems, 0, report.Problem{Verdict: report.Failed, Message: message})
	if err == nil {
		found.File = filepath.Base(path)
		shown.Rerun = e.scenario.replayCommand(path, shown.Seed)
	}
	return shown
}

func isFailure(p report.Problem) bool { return p.Verdict == report.Failed }

func (e *explorer) open(ctx context.Context) bool {
	f, err := e.cluster.NewFixture(ctx, e.Name(), e.options...)
	if e.setAside(err); err != nil {
		return false
	}
	e.site = &deployment{run: run{Scenario: e.scenario, f: f}, name: e.Name()}
	return e.site.deployAll(ctx)
}

func (e *explorer) redeploy(ctx context.Context) bool {
	e.site.next("making way for a fresh deployment")
	record := e.close(ctx)
	e.aside.Problems = append(e.aside.Problems, record.Problems...)
	e.aside.Findings = append(e.aside.Findings, record.Findings...)
	return len(record.Problems) == 0 && e.open(ctx)
}

func (e *explorer) close(ctx context.Context) report.Test {
	if e.site == nil {
		return report.Test{}
	}
	f := e.site.f
	e.site = nil
	_ = f.Close(ctx) // The record has its problems.
	return f.Record()
}

// discard drops a record. Residue, or a failure of the harness, is not forgotten with it.
func (e *explorer) discard(record report.Test) {
	others := slices.DeleteFunc(slices.Clone(record.Problems), func(p report.Problem) bool { return isFailure(p) || slices.Contains(e.aside.Problems, p) })
	e.aside.Problems = append(e.aside.Problems, others...)
	if len(others) > 0 {
		e.aside.Findings = append(e.aside.Findings, record.Findings...)
	}
	if record.Evidence != "" {
		e.setAside(os.RemoveAll(filepath.Join(e.cluster.Out(), record.Evidence)))
	}
}

func (e *explorer) setAside(err error) {
	if err != nil {
		e.aside.Problems = append(e.aside.Problems, report.Problem{Verdict: verdict.Of(err), Message: err.Error()})
	}
}
