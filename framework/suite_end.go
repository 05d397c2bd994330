package framework

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/report"
)

// suiteRecord names the record of what belongs to no test. It is saved only if it has something to say.
const suiteRecord = "(suite)"

// Fail records a failure that belongs to no test, such as one of the suite's set-up, so that the reports
// show it. After [Cluster.Close], it writes them again.
func (c *Cluster) Fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.problems = append(c.problems, err)
	if own := c.own; own != nil {
		own.Fail(err)
		_ = own.Save() // Close has reported a directory that cannot be written
	}
	if _, reported := c.run.Tests(); reported {
		_ = c.run.Report()
	}
}

func (c *Cluster) ownRecord() *record.Record { return c.run.New(suiteRecord, c.settings.record) }

// Close ends the suite. It tears down any fixture that is still open, deletes what the suite deployed,
// takes a last look at everything, deletes or restores the cluster, and writes the reports.
//
// The run holds this suite's own tests; the reports also hold those of others that share the output directory.
// The error is the suite's own: what no test has reported. Close has its own budgets and works when ctx has
// ended. Later calls return the same, with whatever [Cluster.Fail] has added since.
func (c *Cluster) Close(ctx context.Context) (report.Run, error) {
	c.closeOnce.Do(func() {
		ctx = context.WithoutCancel(ctx)
		c.mu.Lock()
		c.closing = true
		open := slices.Collect(maps.Keys(c.live))
		c.mu.Unlock()
		aborted := parallel.Each(open, func(f *Fixture) error {
			f.record.Abort(errors.New("the run ended before this test did"))
			return f.Close(ctx)
		})

		own := c.setup.Close(ctx, c.past)
		if own == nil {
			own = c.ownRecord()
		}
		c.past.LastLook(ctx, own, c.directories(c.settings), c.settings.budgets)
		err := c.finish(ctx, own)
		c.closeErr = errors.Join(own.Result().Err(), aborted, err)
	})
	run, _ := c.run.Tests()
	return run, c.closeErr
}

// finish lets go of whatever Start got, and writes the reports.
func (c *Cluster) finish(ctx context.Context, own *record.Record) error {
	c.mu.Lock()
	problems := c.problems
	failed := c.failed
	c.own = own
	c.mu.Unlock()
	for _, problem := range problems {
		own.Fail(problem)
	}
	if c.site != nil {
		own.Problem(c.site.Leave(ctx, failed || own.Failed()))
	}
	var err error
	if test := own.Snapshot(); len(test.Problems)+len(test.Findings)+len(test.Unchecked) > 0 {
		err = own.Save()
	}
	return errors.Join(err, c.run.Report())
}

func (c *Cluster) noteOutcome(test *record.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failed = c.failed || test.Failed()
}
