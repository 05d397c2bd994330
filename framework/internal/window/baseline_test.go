package window

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

const ms = time.Millisecond

func observe(t *testing.T, w *Watcher, d time.Duration, want expect.Window) error {
	return w.During(t.Context(), &ready{}, want, func(context.Context) error {
		time.Sleep(d)
		return nil
	})
}

func earns(t *testing.T, err error, want report.Verdict, says string) {
	t.Helper()
	if verdict.Of(err) != want || !strings.Contains(fmt.Sprint(err), says) {
		t.Errorf("got %s, %v; want %s, %s", verdict.Of(err), err, want, says)
	}
}

func TestEachLoadIsComparedWithItsOwnLastBaseline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watcher
		db, run := start(t, &w, "db")
		web, _ := start(t, &w, "web")
		web.delay.Store(int64(100 * ms))
		at := func(delay time.Duration, want expect.Window) error {
			db.delay.Store(int64(delay))
			time.Sleep(time.Second + ms)
			return observe(t, &w, 2*time.Second, want)
		}
		thrice := expect.Window{Name: "slow", P99: expect.AtMostTimes[time.Duration](3)}
		earns(t, at(10*ms, thrice), report.Refused, "none has been observed")
		earns(t, at(10*ms, expect.Window{Name: expect.Baseline}), report.Passed, "")
		earns(t, at(30*ms, thrice), report.Passed, "")
		const miss = "expected p99 at most 3x the baseline of the load db, but it was 50ms, 5x the baseline's 10ms"
		if err := at(50*ms, thrice); verdict.Of(err) != report.Failed || err.Error() != miss {
			t.Errorf("got %v", err)
		}
		earns(t, at(20*ms, expect.Window{Name: expect.Baseline}), report.Passed, "")
		earns(t, at(50*ms, thrice), report.Passed, "")

		start(t, &w, "late")
		earns(t, at(50*ms, thrice), report.Refused, "the load late was not running")

		_, _ = run.Observe(t.Context(), time.Second)
		record, _ := run.Finish(t.Context())
		var got []string
		for _, kept := range record.Windows {
			got = append(got, fmt.Sprintf("%s %v %d", kept.Name, kept.Latency.P99, len(kept.Missed)))
		}
		if got := strings.Join(got, ","); got != "baseline 10ms 0,slow 30ms 0,slow 50ms 1,baseline 20ms 0,slow 50ms 0, 50ms 0" {
			t.Errorf("the record has %s", got)
		}
	})
}

func TestRecoveryIsTimedFromTheLastChange(t *testing.T) {
	const s = time.Second
	down := func(db *store, from, to time.Duration) {
		time.AfterFunc(from, func() { db.down.Store(true) })
		time.AfterFunc(to, func() { db.down.Store(false) })
	}
	for name, c := range map[string]struct {
		before func(*store, *load.Run) // It is followed by a window of one second, with a bound of 10s.
		took   time.Duration
		says   string
	}{
		"nothing happened": {before: func(*store, *load.Run) {}},
		"the errors outlast the window": {took: 6 * s, before: func(db *store, run *load.Run) {
			run.Mark(report.EventKill)
			down(db, 0, 6*s)
		}},
		"the errors ended before the window, and a restart is no change": {took: 12 * s, says: "expected recovery at most 10s, but it was 12", before: func(db *store, run *load.Run) {
			run.Mark(report.EventPowerLoss)
			down(db, 0, 12*s)
			time.Sleep(11 * s)
			run.Mark(report.EventRestart)
			time.Sleep(5 * s)
		}},
		"the time under a fault does not count once it is removed": {took: 2 * s, before: func(db *store, run *load.Run) {
			run.Mark(report.EventInject)
			down(db, 0, 32*s)
			time.Sleep(30 * s)
			run.Mark(report.EventRemove)
		}},
		"a failover while the fault is on": {took: 3 * s, before: func(db *store, run *load.Run) {
			run.Mark(report.EventInject)
			down(db, 0, 3*s)
		}},
		"a short respite is no recovery": {took: 5 * s, before: func(db *store, run *load.Run) {
			run.Mark(report.EventKill)
			down(db, 0, 2*s)
			down(db, 2500*ms, 5*s)
		}},
		"requests hang, and none fails": {took: 3500 * ms, before: func(db *store, run *load.Run) {
			run.Mark(report.EventKill)
			time.AfterFunc(500*ms, func() { db.frozen.Store(new(time.Now().Add(3 * s))) })
		}},
		"a power cut is learnt of late": {took: 4 * s, before: func(db *store, run *load.Run) {
			down(db, 0, 4*s)
			time.Sleep(2 * s)
			run.MarkAt(time.Now().Add(-2*s), report.EventPowerLoss)
		}},
		"an earlier kill in the window took longer": {took: 2 * s, before: func(db *store, run *load.Run) {
			time.AfterFunc(ms, func() { run.Mark(report.EventKill) })
			time.AfterFunc(900*ms, func() { run.Mark(report.EventKill) })
			down(db, ms, 2*s)
		}},
		"it never recovers": {took: 10250 * ms, says: "clients still had errors or outages after 10.25s", before: func(db *store, run *load.Run) {
			run.Mark(report.EventRemove)
			db.down.Store(true)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var w Watcher
				db, run := start(t, &w, "db")
				time.Sleep(s + ms)
				c.before(db, run)
				err := observe(t, &w, s, expect.Window{Recovery: expect.AtMost(10 * s)})
				if c.says == "" {
					earns(t, err, report.Passed, "")
				} else {
					earns(t, err, report.Failed, c.says)
				}
				record, _ := run.Finish(t.Context())
				if got := record.Windows[0]; (got.Recovery-c.took).Abs() > 100*ms || got.Unrecovered != db.down.Load() {
					t.Errorf("got %+v, want a recovery of %v", got, c.took)
				}
			})
		})
	}
}
