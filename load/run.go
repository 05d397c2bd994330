package load

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait/clock"
	"github.com/treacle-test/treacle/load/internal/history"
	"github.com/treacle-test/treacle/report"
)

// A Run is a load in progress. End it with [Run.Finish]. Its methods are safe for concurrent use.
type Run struct {
	options Options
	pool    *pool
	prefix  string // of this run's keys
	start   time.Time

	firstKey  string            // of the write that Start waited for
	outsiders map[string]string // see survey
	members   []string          // as they were at the start
	witnesses *witnesses        // nil if the run keeps no history

	stopPacing context.CancelFunc
	abort      context.CancelFunc // ends the requests in flight too
	paced      chan struct{}      // closed when no request is left
	following  sync.WaitGroup

	mu       sync.Mutex
	ledger   ledger
	marks    []mark
	windows  []report.Window
	stopped  time.Duration   // the largest duration until Finish
	progress parallel.Change // when a request ends

	finish    sync.Once
	result    report.Load
	err       error
	unchecked []string // guarded by mu
}

// Start waits until the store accepts a write, which is not counted, and then starts the load.
// ctx covers only that wait.
func Start(ctx context.Context, d Driver, e Endpoint, o Options) (*Run, error) {
	if d == nil || e.Members == nil {
		return nil, verdict.Refuse("load: a run needs a driver, and an endpoint with a Members function")
	}
	invalid := errors.Join(o.Validate(), o.Check.ValidateFor(d))
	if v, ok := d.(interface{ Validate() error }); ok {
		invalid = errors.Join(invalid, v.Validate())
	}
	o = o.withDefaults(d)
	if invalid != nil {
		return nil, verdict.Refuse("load %s: %w", o.Name, invalid)
	}
	running, abort := context.WithCancel(context.WithoutCancel(ctx))
	r := &Run{
		options: o,
		pool:    &pool{driver: d, endpoint: &e, limit: o.Connections, timeout: o.Timeout, life: running},
		abort:   abort,
		prefix:  "treacle-" + strings.ToLower(rand.Text()[:8]) + "-",
		ledger:  ledger{interval: time.Duration(float64(time.Second) / o.Rate)},
		paced:   make(chan struct{}),
		stopped: math.MaxInt64,
	}
	r.following.Go(func() { r.pool.follow(running) })
	if err := r.firstWrite(ctx); err != nil {
		r.release()
		return nil, err
	}
	r.pool.probe()
	r.pool.awaitDials(ctx)
	if o.Check != CheckNone {
		r.survey(ctx)
	}
	r.members, _ = r.listMembers(ctx) // A history lists them again, and the read-back reports what fails.
	spares, cancel := context.WithTimeout(ctx, lookBudget)
	r.pool.fill(spares, min(o.Connections, r.ledger.dueBefore(time.Second)))
	cancel()
	pacing, stop := context.WithCancel(running)
	r.stopPacing, r.start = stop, time.Now()
	go r.pace(pacing, running)
	if o.Check.keepsHistory() {
		r.witnesses = r.startWitnesses(pacing, running)
		r.witnesses.awaitArrival(ctx)
	}
	return r, nil
}

func (r *Run) firstWrite(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.options.StartWithin)
	defer cancel()
	began, attempt := time.Now(), 0
	var unreadable error
	err := r.persist(ctx, func(ctx context.Context, c Client) error {
		if r.options.Check != CheckNone {
			if _, unreadable = asReader(c); unreadable != nil {
				return nil //nolint:nilerr // Another attempt would not help.
			}
		}
		attempt++ // an earlier attempt may have been stored
		r.firstKey = fmt.Sprintf("%sfirst-%d", r.prefix, attempt)
		return c.Write(ctx, r.firstKey, r.value(r.firstKey))
	})
	if unreadable != nil {
		return verdict.Refuse("load %s: %w", r.options.Name, unreadable)
	}
	if err != nil {
		return fmt.Errorf("load %s: the store accepted no write in %v (startWithin is %v); check the port and the credentials: %w",
			r.options.Name, time.Since(began).Round(100*time.Millisecond), r.options.StartWithin, err)
	}
	return nil
}

// persist repeats f until it succeeds or ctx ends. An attempt that runs out of time gives the
// next one twice as long, so that a hung member is left and a slow one is waited for.
func (r *Run) persist(ctx context.Context, f func(context.Context, Client) error) error {
	var last error
	for patience := max(r.options.Timeout, time.Second); ; {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := r.pool.use(attempt, func(c Client) error { return f(attempt, c) })
		if expired(attempt) {
			patience *= 2
		}
		cancel()
		if err == nil {
			return nil
		}
		if last == nil || !expired(ctx) { // the end of the budget is not the cause
			last = errors.New(r.pool.endpoint.Credentials.describe(err))
		}
		if clock.Sleep(ctx, retryWait) != nil {
			return last
		}
	}
}

// expired is ctx.Err() != nil, but true already when a socket's copy of the deadline fires first.
func expired(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// pace makes every request that falls due before the run stops. When all connections are busy it
// falls behind, by one timeout at most, and the wait counts in the latency of those requests.
func (r *Run) pace(pacing, running context.Context) {
	defer close(r.paced)
	var requests sync.WaitGroup
	defer requests.Wait()
	slots := make(chan struct{}, r.options.Connections)
	for n := 0; ; n++ {
		due := r.start.Add(r.ledger.due(n))
		if wait := time.Until(due); wait > 0 {
			_ = clock.Sleep(pacing, wait) // A request that was due before the stop is still made.
		}
		r.mu.Lock()
		over := r.ledger.due(n) >= r.stopped
		r.mu.Unlock()
		if over || running.Err() != nil {
			return
		}
		slots <- struct{}{}
		requests.Go(func() {
			defer func() { <-slots }()
			r.request(running, n, due)
		})
	}
}

func (r *Run) request(ctx context.Context, n int, due time.Time) {
	ctx, cancel := context.WithDeadline(ctx, due.Add(r.options.Timeout))
	defer cancel()
	err := errNoConnection
	if !expired(ctx) {
		key := r.key(n)
		err = r.pool.use(ctx, func(c Client) error { return c.Write(ctx, key, r.value(key)) })
	}
	latency, result, why := time.Since(due), acknowledged, ""
	if err != nil {
		result, why = failed, strings.ReplaceAll(r.pool.endpoint.Credentials.describe(err), r.key(n), "{key}")
		if expired(ctx) {
			result, why = timedOut, fmt.Sprintf("no answer within %v: %s", r.options.Timeout, why)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.record(n, newOutcome(result, latency))
	if err != nil {
		r.ledger.blame(n, why)
	}
	r.progress.Announce()
}

var errNoConnection = errors.New("every connection was busy")

// Name is the load's name in messages and reports.
func (r *Run) Name() string { return r.options.Name }

// Members names the members that held the store's data when the load began.
func (r *Run) Members() []string { return slices.Clone(r.members) }

// Observe lets the load run for d, and returns the figures of that [Run.Window]. The report shows them too.
func (r *Run) Observe(ctx context.Context, d time.Duration) (Figures, error) {
	now := time.Now()
	figures, err := r.Window(ctx, now, now.Add(d))
	if err == nil {
		r.Keep(report.Window{Start: now, Took: d})
	}
	return figures, err
}

// Window returns the figures for the requests that are due from from until to. It waits until all
// of them have ended, which is at most one timeout after to: the slowest are never left out.
func (r *Run) Window(ctx context.Context, from, to time.Time) (Figures, error) {
	_ = clock.Sleep(ctx, time.Until(to)) // The loop reports the end of ctx, if any request is missing.
	for {
		r.mu.Lock()
		begin, end := r.offsets(from, to)
		waiting := r.ledger.dueBefore(end) - r.ledger.settled
		if waiting <= 0 {
			figures := r.ledger.figures(begin, end)
			r.mu.Unlock()
			if r.witnesses != nil {
				figures.Staleness = history.Staleness(r.witnesses.recorded(), begin, end)
			}
			return figures, nil
		}
		progress := r.progress.Next()
		r.mu.Unlock()
		select {
		case <-progress:
		case <-r.paced:
			r.mu.Lock()
			r.stopped = min(r.stopped, r.ledger.due(r.ledger.settled)) // less only if Finish was cut short
			r.mu.Unlock()
		case <-ctx.Done():
			return Figures{}, fmt.Errorf("load %s: waiting for %d requests to end: %w", r.options.Name, waiting, context.Cause(ctx))
		}
	}
}

// offsets places a window within the run. It needs the lock.
func (r *Run) offsets(from, to time.Time) (begin, end time.Duration) {
	end = min(to.Sub(r.start), r.stopped)
	return min(max(from.Sub(r.start), 0), end), end
}

// Finish stops the load, waits for the requests in flight, and reads back every acknowledged write from
// every member. The error is a [*LossError] if more are missing than [Options.AllowLoss]. It is a [*ViolationError]
// if a history is not linearizable. Any other error means that no write was acknowledged, or that a check did not complete.
// The record is valid either way, and later calls repeat both.
func (r *Run) Finish(ctx context.Context) (report.Load, error) {
	r.finish.Do(func() {
		defer r.release()
		r.mu.Lock()
		r.stopped = max(time.Since(r.start), 1) // The first request is always made.
		r.mu.Unlock()
		r.stopPacing()
		defer context.AfterFunc(ctx, r.abort)()
		<-r.paced
		r.result = r.summary()
		unchecked, err := r.judge(ctx)
		if r.witnesses != nil {
			r.witnesses.working.Wait()
			unread, historyErr := r.witnesses.judge(ctx, &r.result)
			unchecked = append(unchecked, unread...)
			err = errors.Join(historyErr, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.unchecked = unchecked
		r.err = err
	})
	return r.result, r.err
}

// Stopped reports whether [Run.Finish] has been called.
func (r *Run) Stopped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stopped != math.MaxInt64
}

func (r *Run) judge(ctx context.Context) (unchecked []string, err error) {
	switch {
	case r.result.Acknowledged == 0:
		why := "it was stopped before its first request"
		if causes := r.ledger.causes; len(causes) > 0 {
			why = "the last error was: " + causes[len(causes)-1].text
		}
		return nil, fmt.Errorf("load %s: none of its %d writes was acknowledged, so it proves nothing about the store; %s", r.options.Name, r.result.Requests, why)
	case r.options.Check == CheckNone:
		return []string{fmt.Sprintf("Load %s has no read-back, so its writes were not checked.", r.options.Name)}, nil
	}
	return r.readBack(ctx, &r.result)
}

// Unchecked says, a sentence each, what [Run.Finish] did not read back. A fixture puts it beside the verdict.
func (r *Run) Unchecked() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.unchecked)
}

func (r *Run) summary() report.Load {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.ledger.figures(0, r.stopped)
	return report.Load{
		Name: r.options.Name, Requests: f.Requests, Errors: f.Errors, Acknowledged: f.Requests - f.Errors,
		Latency: f.Latency, LongestOutage: f.LongestOutage,
		Recovery: r.ledger.recovery(r.marks, r.stopped),
		Windows:  r.measuredWindows(),
		Series:   r.ledger.series(r.start, r.stopped),
	}
}

func (r *Run) release() {
	r.abort()
	r.following.Wait()
	r.pool.close()
}
