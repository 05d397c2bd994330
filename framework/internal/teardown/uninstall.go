package teardown

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// uninstall uninstalls the Helm releases, the latest first, and returns what is left of the budget for deletion.
// An overrun has been reported or excused, so what comes after it gets a new budget.
func (t *Teardown) uninstall(ctx context.Context) (left time.Duration, stuck bool) {
	left = t.budgets.Delete
	for t.Home.HasReleases() && !stuck {
		t.Record.Stage(ctx, "uninstall", t.budgets.Delete, func(timed context.Context) (err error) {
			start := time.Now()
			for t.Home.HasReleases() && timed.Err() == nil && !stuck {
				survivors, failure := t.Home.UninstallLatest(t.Record.Showing(timed))
				stuck = slices.ContainsFunc(t.blame(ctx, survivors), record.Counts)
				if timed.Err() != nil {
					failure = verdict.Recast(report.Dirty, failure)
				}
				err = errors.Join(err, failure)
			}
			if timed.Err() == nil {
				left = max(t.budgets.Delete-time.Since(start), time.Millisecond).Round(time.Millisecond)
			}
			return err
		})
	}
	return left, stuck
}
