package window

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait/clock"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

func TestRestarts(t *testing.T) {
	running := func(uid types.UID, count int32) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}, Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{RestartCount: count}}}}
	}
	before := []*corev1.Pod{running("a", 3), running("b", 5)}
	for want, after := range map[int][]*corev1.Pod{
		0: {running("a", 3), running("b", 5), running("new", 0)},
		1: {running("a", 3), running("replacement", 0)},
		2: {running("a", 5), running("b", 5)},
	} {
		if got := restarts(before, after); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

// store takes writes until it is down.
type store struct {
	down   atomic.Bool
	delay  atomic.Int64
	frozen atomic.Pointer[time.Time] // until when
}

func (s *store) Connect(context.Context, load.Member) (load.Client, error) { return s, nil }
func (s *store) Close() error                                              { return nil }

func (s *store) Write(context.Context, string, string) error {
	if s.down.Load() {
		return errors.New("the store is down")
	}
	if until := s.frozen.Load(); until != nil {
		time.Sleep(time.Until(*until))
	}
	time.Sleep(time.Duration(s.delay.Load()))
	return nil
}

// ready has as many ready pods as its value.
type ready struct{ atomic.Int32 }

func (*ready) Pods(context.Context) ([]*corev1.Pod, error)  { return nil, nil }
func (r *ready) ReadyReplicas(context.Context) (int, error) { return int(r.Load()), nil }

func start(t *testing.T, w *Watcher, name string) (*store, *load.Run) {
	t.Helper()
	s := &store{}
	members := func(context.Context) ([]string, error) { return []string{"a"}, nil }
	run, err := load.Start(t.Context(), s, load.Endpoint{Members: members}, load.Options{Name: name, Check: load.CheckNone})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = run.Finish(context.Background()) })
	w.AddLoad(run)
	return s, run
}

func TestAWindowJudgesOnlyWhatHappenedInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Watcher
		var pods ready
		hits := int64(100)
		w.AddFault("slow", func(context.Context) (int64, error) { return hits, nil })
		w.AddFault("slow", func(context.Context) (int64, error) { return 7, nil }) // must not hide its namesake
		db, run := start(t, &w, "db")
		start(t, &w, "web")
		want := expect.Window{Errors: expect.AtMost(0), Ready: expect.AtLeast(2), Hits: map[string]*expect.Bound[int]{"slow": expect.AtLeast(1)}}
		err := w.During(t.Context(), &pods, want, func(context.Context) error {
			db.down.Store(true)
			time.Sleep(time.Second)
			pods.Store(2)
			time.Sleep(time.Second)
			return nil
		})
		var got []string
		if failure, missed := errors.AsType[*expect.MissError](err); missed && verdict.Of(err) == report.Failed {
			for _, m := range failure.Missed {
				got = append(got, m.Expected)
			}
		}
		if !slices.Equal(got, []string{"ready at least 2", "hits of slow at least 1", "errors at most 0 of the load db"}) {
			t.Errorf("got %v", err)
		}
		if err := w.AwaitServed(t.Context(), 5*time.Second); verdict.Of(err) != report.Failed || !strings.Contains(err.Error(), "the store is down") {
			t.Errorf("waiting for a store that is down gave %v", err)
		}

		db.down.Store(false)
		if err := w.AwaitServed(t.Context(), time.Minute); err != nil {
			t.Error(err)
		}
		hit := func(ctx context.Context) error {
			hits++
			return clock.Sleep(ctx, time.Second)
		}
		if err := w.During(t.Context(), &pods, want, hit); err != nil {
			t.Errorf("after the outage: %v", err)
		}

		_, _ = run.Finish(t.Context())
		if err := w.During(t.Context(), &pods, expect.Window{Load: "db", Errors: want.Errors}, hit); verdict.Of(err) != report.Refused {
			t.Errorf("judging a finished load gave %v", err)
		}
	})
}

func TestWhatCannotBeJudgedIsRefused(t *testing.T) {
	var w Watcher
	for message, want := range map[string]expect.Window{
		"no load is running":       {Errors: expect.AtMost(0)},
		`no fault is named "slow"`: {Hits: map[string]*expect.Bound[int]{"slow": expect.AtMost(0)}},
		"nothing could meet both":  {Ready: expect.Between(2, 1)},
	} {
		err := w.During(t.Context(), &ready{}, want, func(context.Context) error { return errors.New("it ran") })
		if verdict.Of(err) != report.Refused || !strings.Contains(err.Error(), message) {
			t.Errorf("got %v, want %q", err, message)
		}
	}
	if err := w.AwaitServed(t.Context(), time.Minute); verdict.Of(err) != report.Refused {
		t.Errorf("waiting for no load gave %v", err)
	}
}
