package load

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/wait/clock"
)

// remote is a store whose logins take what a test says. During an outage nothing answers, and what was sent then is never answered.
type remote struct {
	login    func() time.Duration
	outage   atomic.Bool
	attempts atomic.Int64
	open     atomic.Int64
}

func (r *remote) answer(ctx context.Context, after time.Duration) error {
	if r.outage.Load() {
		after = time.Hour
	}
	return clock.Sleep(ctx, after)
}

func (r *remote) Connect(ctx context.Context, _ Member) (Client, error) {
	r.attempts.Add(1)
	if err := r.answer(ctx, r.login()); err != nil {
		return nil, err
	}
	r.open.Add(1)
	return r, nil
}

func (r *remote) Write(ctx context.Context, _, _ string) error { return r.answer(ctx, 10*ms) }

func (r *remote) Close() error {
	r.open.Add(-1)
	return nil
}

// load runs until the test ends, and must then have closed every connection.
func (r *remote) load(t *testing.T, members ...string) *Run {
	t.Helper()
	endpoint := Endpoint{Members: func(context.Context) ([]string, error) { return members, nil }}
	run, err := Start(t.Context(), r, endpoint, Options{Check: CheckNone, Rate: 10, Connections: 16, Timeout: 2 * time.Second})
	insist.OK(t, err)
	t.Cleanup(func() {
		if _, err := run.Finish(context.WithoutCancel(t.Context())); err != nil || r.open.Load() != 0 {
			t.Errorf("the end gives %v, and leaves %d connections", err, r.open.Load())
		}
	})
	return run
}

func (r *remote) fail(d time.Duration) {
	r.outage.Store(true)
	time.Sleep(d)
	r.outage.Store(false)
}

// served requires a minute with no error, once the load has had some time.
func served(t *testing.T, run *Run, after time.Duration) {
	t.Helper()
	time.Sleep(after)
	if f, err := run.Observe(t.Context(), time.Minute); err != nil || f.Errors != 0 {
		t.Errorf("%d of %d requests failed: %v, %v", f.Errors, f.Requests, f.Causes, err)
	}
}

// A busy API server opens port-forwards one after another, also those that their client has given up.
func TestALoadComesBackThroughABusyAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var free time.Time
		store := &remote{login: func() time.Duration {
			mu.Lock()
			defer mu.Unlock()
			queue := max(time.Until(free), 0) + 400*ms
			free = time.Now().Add(queue)
			return queue
		}}
		run := store.load(t, "a", "b", "c")
		store.fail(30 * time.Second)
		served(t, run, 10*time.Second)
	})
}

func TestALoginMayTakeLongerThanARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &remote{login: func() time.Duration { return 10 * time.Second }}
		run := store.load(t, "a")
		store.fail(5 * time.Second)
		served(t, run, 20*time.Second)
	})
}

func TestASilentMemberIsTriedSeldomAndItsReturnIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &remote{login: func() time.Duration { return 50 * ms }}
		run := store.load(t, "a")
		store.outage.Store(true)
		time.Sleep(10 * time.Second)
		before := store.attempts.Load()
		f, err := run.Observe(t.Context(), time.Minute)
		insist.OK(t, err)
		if attempts := store.attempts.Load() - before; attempts > 21 {
			t.Errorf("a minute had %d attempts to connect", attempts)
		}
		if f.Errors != f.Requests || !strings.Contains(f.Causes[0], "a: no connection within") {
			t.Errorf("%d of %d requests failed: %v", f.Errors, f.Requests, f.Causes)
		}
		store.outage.Store(false)
		served(t, run, 3100*ms)
	})
}

func TestTheFailureOfAnOldDialDoesNotMarkAMemberThatIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &remote{login: func() time.Duration { return 50 * ms }}
		p := testPool(t, store, Endpoint{}, 8)
		write := func(c Client) error { return c.Write(t.Context(), "", "") }
		store.outage.Store(true)
		impatient, cancel := context.WithTimeout(t.Context(), 6*time.Second)
		defer cancel()
		if err := p.use(impatient, write); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("a silent member gives %v", err)
		}
		store.outage.Store(false)
		insist.OK(t, p.use(t.Context(), func(Client) error {
			time.Sleep(dialBudget - 6*time.Second) // The only connection is in use when the first dial runs out.
			return p.use(t.Context(), write)
		}))
	})
}
