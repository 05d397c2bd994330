// Package window judges what happens to a test's loads, pods and faults over a stretch of time.
package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/internal/wait/clock"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

// readyEvery is how often ready pods are counted, and so the shortest dip that is sure to be seen.
const readyEvery = 250 * time.Millisecond

// Pods are the pods of a test.
type Pods interface {
	Pods(ctx context.Context) ([]*corev1.Pod, error)
	ReadyReplicas(ctx context.Context) (int, error)
}

// A counter gives the hits of one fault so far.
type counter = func(context.Context) (int64, error)

// A Watcher knows what a test has running. The zero value is ready, and it is safe for concurrent use.
type Watcher struct {
	mu    sync.Mutex
	loads []*load.Run
	hits  map[string][]counter
	// baseline is the window of that name that ended last.
	baseline span
}

// A span is the time of a window, and the loads that ran throughout it.
type span struct {
	from, to time.Time
	loads    []*load.Run
}

// AddLoad has later windows judge a load, until it is finished.
func (w *Watcher) AddLoad(run *load.Run) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.loads = append(w.loads, run)
}

// AddFault says how to count a fault's hits. Faults of one name are counted together.
func (w *Watcher) AddFault(name string, hits counter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.hits == nil {
		w.hits = map[string][]counter{}
	}
	w.hits[name] = append(w.hits[name], hits)
}

func (w *Watcher) running() []*load.Run {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.loads), (*load.Run).Stopped)
}

// During runs do, and holds the time that it took against want. The error of a miss is an [expect.MissError].
func (w *Watcher) During(ctx context.Context, pods Pods, want expect.Window, do func(context.Context) error) error {
	running := w.running()
	loads, err := judged(running, want)
	w.mu.Lock()
	baseline := w.baseline
	w.mu.Unlock()
	if err = cmp.Or(want.Validate(), err, baseline.serves(want, loads)); err != nil {
		return verdict.With(report.Refused, err)
	}
	before, err := w.count(ctx, pods, want)
	if err != nil {
		return err
	}
	from := time.Now()
	ready := 0
	if want.Ready == nil {
		err = do(ctx)
	} else {
		ready, err = fewestReady(ctx, pods, do)
	}
	if err != nil {
		return err
	}
	now := span{from, time.Now(), running}
	if want.Name == expect.Baseline {
		w.mu.Lock()
		w.baseline = now
		w.mu.Unlock()
	}
	after, err := w.count(ctx, pods, want)
	if err != nil {
		return err
	}
	missed := want.MissedWith(restarts(before.pods, after.pods), ready, hitsBetween(before, after))
	for _, l := range running {
		kept := report.Window{Name: want.Name, Start: from, Took: now.to.Sub(from)}
		var own []expect.Miss
		if slices.Contains(loads, l) {
			if own, err = now.judge(ctx, l, want, baseline, &kept); err != nil {
				return err
			}
		}
		for _, m := range own {
			kept.Missed = append(kept.Missed, m.String())
			if len(running) > 1 {
				m.Expected += " of the load " + l.Name()
			}
			missed = append(missed, m)
		}
		l.Keep(kept)
	}
	if len(missed) > 0 {
		return verdict.With(report.Failed, &expect.MissError{Missed: missed})
	}
	return nil
}

// serves says why s cannot be the baseline of these expectations.
func (s span) serves(want expect.Window, loads []*load.Run) error {
	if !want.Relative() {
		return nil
	}
	if s.to.IsZero() {
		return errors.New("a bound is a multiple of the baseline, and none has been observed; first observe a window whose Name is expect.Baseline")
	}
	for _, l := range loads {
		if !slices.Contains(s.loads, l) {
			return fmt.Errorf("the load %s was not running when the baseline began; start it first, or observe another baseline", l.Name())
		}
	}
	return nil
}

// judge lists what one load missed in s. It notes the recovery in kept, if it measures one.
func (s span) judge(ctx context.Context, l *load.Run, want expect.Window, baseline span, kept *report.Window) ([]expect.Miss, error) {
	figures, err := l.Window(ctx, s.from, s.to)
	var usual load.Figures
	if err == nil && want.Relative() {
		usual, err = l.Window(ctx, baseline.from, baseline.to)
	}
	var recovery load.Recovery
	if err == nil && want.Recovery != nil {
		recovery, err = l.Recovery(ctx, s.from, s.to, want.Patience())
	}
	if err != nil {
		return nil, err
	}
	kept.Recovery = recovery.Took
	kept.Unrecovered = recovery.Unfinished
	return append(want.MissedBy(figures, usual), want.MissedByRecovery(recovery)...), nil
}

// judged picks the loads that want is about. Figures wait for a window's requests to end, so no other is asked.
func judged(running []*load.Run, want expect.Window) ([]*load.Run, error) {
	loads := slices.DeleteFunc(slices.Clone(running), func(l *load.Run) bool { return want.Load != "" && l.Name() != want.Load })
	switch {
	case len(loads) == 0 && want.Load != "":
		return nil, fmt.Errorf("no running load is named %q", want.Load)
	case !want.OfLoad():
		return nil, nil
	case len(loads) == 0:
		return nil, errors.New("these expectations are about what clients see, and no load is running; start one first")
	}
	return loads, nil
}

// counts are what is compared between the two ends of a window.
type counts struct {
	pods []*corev1.Pod
	hits map[string][]int64 // of each fault that has the name
}

func (w *Watcher) count(ctx context.Context, pods Pods, want expect.Window) (c counts, err error) {
	w.mu.Lock()
	known := maps.Clone(w.hits)
	w.mu.Unlock()
	c.hits = map[string][]int64{}
	for name := range want.Hits {
		if known[name] == nil {
			return c, verdict.Refuse("no fault is named %q, so its hits cannot be counted%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(known))))
		}
		for _, count := range known[name] {
			hits, err := count(ctx)
			if err != nil {
				return c, err
			}
			c.hits[name] = append(c.hits[name], hits)
		}
	}
	if want.Restarts != nil {
		c.pods, err = pods.Pods(ctx)
	}
	return c, err
}

func hitsBetween(before, after counts) map[string]int64 {
	sums := map[string]int64{}
	for name, all := range after.hits {
		for i, hits := range all {
			// A count that has fallen was started again by an update.
			if earlier := before.hits[name]; i < len(earlier) && earlier[i] <= hits {
				hits -= earlier[i]
			}
			sums[name] += hits
		}
	}
	return sums
}

// restarts counts containers that have restarted, and running pods that have been deleted.
func restarts(before, after []*corev1.Pod) (n int) {
	of := func(pod *corev1.Pod) (sum int) {
		for _, status := range kube.Statuses(pod) {
			sum += int(status.RestartCount)
		}
		return sum
	}
	for _, pod := range after {
		n += of(pod)
	}
	for _, old := range before {
		i := slices.IndexFunc(after, func(pod *corev1.Pod) bool { return pod.UID == old.UID })
		if i >= 0 {
			n -= of(old)
		}
		if old.DeletionTimestamp == nil && old.Status.Phase == corev1.PodRunning && (i < 0 || after[i].DeletionTimestamp != nil) {
			n++
		}
	}
	return n
}

// fewestReady runs do, and counts the ready pods meanwhile. do stays on the caller's goroutine, where a failed
// assertion can end the test.
func fewestReady(ctx context.Context, pods Pods, do func(context.Context) error) (int, error) {
	fewest := math.MaxInt
	done := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for {
			ready, err := pods.ReadyReplicas(ctx)
			if err != nil {
				return err
			}
			fewest = min(fewest, ready)
			select {
			case <-done:
				return nil
			case <-time.After(readyEvery):
			}
		}
	})
	err := func() error {
		defer close(done)
		return do(ctx)
	}()
	err = cmp.Or(group.Wait(), err)
	return fewest, err
}

// AwaitServed waits until each load has had a second, or two requests if that is longer, with no error.
func (w *Watcher) AwaitServed(ctx context.Context, within time.Duration) error {
	if len(w.running()) == 0 {
		return verdict.Refuse("no load is running, so there is none to wait for; start one first")
	}
	return wait.For(ctx, within, "a second in which no request fails", func(ctx context.Context) (string, error) {
		for _, l := range w.running() {
			for from := time.Now(); ; {
				if err := clock.Sleep(ctx, time.Second); err != nil {
					return "", err
				}
				f, err := l.Window(ctx, from, time.Now())
				if err != nil || f.Errors > 0 {
					return fmt.Sprintf("%d of the %d requests of the load %s failed: %s", f.Errors, f.Requests, l.Name(), strings.Join(f.Causes, "; ")), err
				}
				if f.Requests >= 2 {
					break
				}
			}
		}
		return "", nil
	})
}
