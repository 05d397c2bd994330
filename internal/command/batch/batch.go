// Package batch runs many scenarios on one cluster, as `treacle run` does.
package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/outdir"
	"github.com/treacle-test/treacle/internal/terminal"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// suite names the records. It is the same in every shard and on every night, so that trends line up.
const suite = "scenarios"

// A Batch is scenarios and how to run them.
type Batch struct {
	Scenarios []*scenarios.Scenario
	Setting
	Parallel int
	Shard    Shard
}

// A test is a scenario under a name that no other of the batch has.
type test struct {
	*scenarios.Scenario
	name string
}

func (b Batch) tests() (tests []test) {
	uses := map[string]int{}
	for _, s := range b.Scenarios {
		uses[s.Name()]++
	}
	for i, s := range b.Scenarios {
		t := test{s, s.Name()}
		if uses[t.name] > 1 {
			t.name += " (" + s.Path() + ")"
		}
		if b.Shard.takes(i) {
			tests = append(tests, t)
		}
	}
	return tests
}

// Run runs the batch's shard, shows progress and a summary on out, and returns the worst verdict of its own tests.
// When ctx ends, the tests that are running stop and are torn down, and the reports are still written.
func (b Batch) Run(ctx context.Context, out io.Writer) (report.Verdict, error) {
	tests := b.tests()
	var run report.Run
	var err error
	if len(tests) == 0 {
		var session *outdir.Session
		if session, err = outdir.Open(b.Out, suite); err == nil {
			run, err = session.Close()
		}
	} else {
		progress := terminal.New(out, len(tests))
		run, err = b.run(ctx, tests, progress)
		progress.Close()
	}
	return b.conclude(out, run, err)
}

func (b Batch) run(ctx context.Context, tests []test, progress *terminal.Progress) (report.Run, error) {
	return b.on(ctx, suite, progress, func(cluster *framework.Cluster) error {
		if b.ReuseSetup {
			for _, t := range tests {
				_ = t.SetUp(ctx, cluster) // The test gets the same error, and reports it.
			}
		}
		var group errgroup.Group
		group.SetLimit(b.Parallel)
		for _, t := range tests {
			group.Go(func() error { return b.one(ctx, cluster, t, progress.Start(t.name)) })
		}
		return group.Wait()
	})
}

// one fails only if the test's record could not be kept.
func (b Batch) one(ctx context.Context, cluster *framework.Cluster, t test, task *terminal.Task) error {
	rerun := b.command("run", t.Arguments())
	unrun := func(err error) report.Test {
		return report.Test{Name: t.name, Rerun: rerun, Problems: []report.Problem{{Verdict: framework.Verdict(err), Message: err.Error()}}}
	}
	if ctx.Err() != nil {
		record := unrun(fmt.Errorf("the test did not start: %w", context.Cause(ctx)))
		task.Finish(record)
		return cluster.Save(record)
	}
	f, err := cluster.NewFixture(ctx, t.name, append(t.FixtureOptions(), framework.Rerun(rerun...), framework.Progress(stepWriter{task}))...)
	if err != nil {
		task.Finish(unrun(err)) // the cluster has recorded it
		return nil
	}
	if joined, ok := t.Run(ctx, f).(interface{ Unwrap() []error }); ok {
		for _, problem := range joined.Unwrap() {
			f.Fail(problem)
		}
	}
	task.Step("tearing down")
	err = f.Close(ctx)
	record := f.Record()
	task.Finish(record)
	if record.Verdict() == report.Passed {
		return err
	}
	return nil
}

// stepWriter shows a fixture's events as its task's steps.
type stepWriter struct{ task *terminal.Task }

func (w stepWriter) Write(line []byte) (int, error) {
	w.task.Step(strings.TrimSpace(string(line)))
	return len(line), nil
}

// A Shard is every nth scenario, from the ith. The zero value is all of them. It is a flag's value.
type Shard struct{ i, n int }

// Set reads "i/n", where i counts from 1.
func (s *Shard) Set(text string) error {
	i, n, _ := strings.Cut(text, "/")
	s.i, _ = strconv.Atoi(i)
	s.n, _ = strconv.Atoi(n)
	if s.i < 1 || s.i > s.n {
		return errors.New("want i/n with i from 1 to n, such as 1/3")
	}
	return nil
}

func (s Shard) String() string { return fmt.Sprintf("%d/%d", cmp.Or(s.i, 1), cmp.Or(s.n, 1)) }

// Type names the value in help.
func (Shard) Type() string { return "i/n" }

func (s Shard) takes(index int) bool { return s.n == 0 || index%s.n == s.i-1 }
