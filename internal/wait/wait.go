// Package wait is Treacle's one way to wait for a cluster. Every wait has a budget, and says what it was waiting for.
package wait

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// A wait looks every tenth of a second at first. Later it pauses for a twentieth of its age, up to a second, since
// many long waits would otherwise slow the cluster that they wait for. That is the resolution of every time that
// Treacle reports about Kubernetes objects.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = time.Second
	pausesInAge   = 20
)

type beganKey struct{}

// ErrBudget is the cause with which a context from [Within] ends.
var ErrBudget = errors.New("the budget ran out")

// Within bounds a wait. It also keeps client-go from logging the requests that the bound cuts short.
func Within(ctx context.Context, budget time.Duration) (context.Context, context.CancelFunc) {
	ctx = context.WithValue(logr.NewContext(ctx, logr.Discard()), beganKey{}, time.Now())
	return context.WithTimeoutCause(ctx, budget, fmt.Errorf("%w after %s", ErrBudget, budget))
}

// pauseAt shortens again near the end of the budget, so that the last look is a fresh one.
func pauseAt(age, left time.Duration) time.Duration {
	return max(shortestPause, min(age/pausesInAge, longestPause, left/2))
}

// Pause waits between two looks, and reports whether there is time for another.
func Pause(ctx context.Context) bool {
	pause := shortestPause
	if began, bounded := ctx.Value(beganKey{}).(time.Time); bounded {
		if deadline, limited := ctx.Deadline(); limited {
			pause = pauseAt(time.Since(began), time.Until(deadline))
		}
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}

// Bounded runs do with a budget.
func Bounded(ctx context.Context, budget time.Duration, do func(context.Context) error) error {
	ctx, cancel := Within(ctx, budget)
	defer cancel()
	return do(ctx)
}

// firstLookBudget lets a wait with a short budget, or none, finish one look.
const firstLookBudget = 15 * time.Second

// For looks until look finds nothing missing. If time runs out, the error is a failure that says what was
// missing last. An error from look ends the wait, unless it is a passing failure of the API server or of the
// way there. Such a look is repeated, and if no later one succeeds, the error blames the cluster and not the workload.
func For(ctx context.Context, budget time.Duration, what string, look func(context.Context) (missing string, err error)) error {
	timed, cancel := Within(ctx, budget)
	defer cancel()
	looking, done := Within(ctx, max(budget, firstLookBudget))
	defer done()
	show := Showing(ctx, what)
	last := ""
	var trouble error
	for ; ; looking = timed {
		missing, err := look(looking)
		switch {
		case err == nil && missing == "":
			return nil
		case err == nil:
			last = missing
			trouble = nil
			show(missing)
		case looking.Err() != nil:
		case passing(err):
			trouble = err
			show(err.Error())
		default:
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		switch {
		case Pause(timed):
		case trouble != nil:
			return fmt.Errorf("waiting for %s: %w; the cluster did not answer: %w", what, context.Cause(timed), trouble)
		case last == "":
			return fmt.Errorf("waiting for %s: the cluster never answered: %w", what, context.Cause(timed))
		default:
			return verdict.Fail("waiting for %s: %w; last seen: %s", what, context.Cause(timed), last)
		}
	}
}

// passing reports whether the same request may well succeed in a moment.
func passing(err error) bool {
	if _, ofRequest := errors.AsType[*url.Error](err); ofRequest {
		return true
	}
	return verdict.Of(err) == report.Broken && (apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsInternalError(err))
}
