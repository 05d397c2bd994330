// Package recovery judges whether the pods that were ready during a test are ready again at its end.
// It is told of pods and of the time, and asks nothing of a cluster.
package recovery

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
)

const (
	// A container with no readiness probe is ready whenever it runs, even in a crash loop. So one that has
	// started again must stay up for steadyFor, or for up to longestSteady if it has crashed with no fault on.
	steadyFor     = 5 * time.Second
	longestSteady = 30 * time.Second
	// reportedWithin is how long the kubelet gets to report a crash that a fault's last call caused.
	reportedWithin = 3 * time.Second
)

// Watch follows the pods of one test. The zero value is ready, and it is safe for concurrent use.
type Watch struct {
	mu        sync.Mutex
	groups    map[kube.Controller]*group
	started   map[string]time.Time // when each container was first seen, by its ID
	excused   []func(*corev1.Pod) bool
	disturbed time.Time // when the first disturbance began
	calm      time.Time // when the last one ended
	harmed    time.Time // when the last one that can crash a workload ended
}

// group is the pods of one controller, which replace each other.
type group struct {
	own, required bool
	ready         map[types.UID]*corev1.Pod
	peak          []*corev1.Pod   // the most that were ready at once
	names         map[string]bool // of every pod that has been ready
}

// Saw notes one state of a pod. A pod that is not the test's own need recover only if it is disturbed.
func (w *Watch) Saw(pod *corev1.Pod, own bool, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteStarts(pod, now)
	g := w.groupOf(pod)
	g.own = g.own || own
	if delete(g.ready, pod.UID); !kube.Ready(pod) {
		return
	}
	g.ready[pod.UID] = pod
	g.names[pod.Name] = true
	g.required = g.required || own && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	if len(g.ready) >= len(g.peak) {
		g.peak = slices.Collect(maps.Values(g.ready))
	}
}

func (w *Watch) groupOf(pod *corev1.Pod) *group {
	if w.groups == nil {
		w.groups = map[kube.Controller]*group{}
	}
	key := kube.ControllerOf(pod)
	if w.groups[key] == nil {
		w.groups[key] = &group{ready: map[types.UID]*corev1.Pod{}, names: map[string]bool{}}
	}
	return w.groups[key]
}

func (w *Watch) noteStarts(pod *corev1.Pod, now time.Time) {
	if w.started == nil {
		w.started = map[string]time.Time{}
	}
	for _, status := range kube.Statuses(pod) {
		if id := status.ContainerID; id != "" && w.started[id].IsZero() {
			w.started[id] = now
		}
	}
}

// Disturbing notes that a disturbance begins on some pods. They must recover, whoever's they are, and so must
// every pod of the test that is ready now.
func (w *Watch) Disturbing(pods []*corev1.Pod, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.disturbed = cmp.Or(w.disturbed, now)
	for _, g := range w.groups {
		g.required = g.required || g.own && len(g.ready) > 0
	}
	for _, pod := range pods {
		if kube.Ready(pod) {
			w.groupOf(pod).required = true
		}
	}
}

// Calmed notes the end of a disturbance.
func (w *Watch) Calmed(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calm = now
}

// Harmed notes that, until now, a workload could get errors or wrong data from its disk.
func (w *Watch) Harmed(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.harmed = now
}

// Excuse lets the pods that match stay down.
func (w *Watch) Excuse(matches func(*corev1.Pod) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excused = append(w.excused, matches)
}

// Excuses reports whether a pod may stay down.
func (w *Watch) Excuses(pod *corev1.Pod) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.excuses(pod)
}

func (w *Watch) excuses(pod *corev1.Pod) bool {
	return slices.ContainsFunc(w.excused, func(matches func(*corev1.Pod) bool) bool { return matches(pod) })
}

// Controllers lists those whose pods must recover. A Job's need not, since they are meant to end.
func (w *Watch) Controllers() []kube.Controller {
	w.mu.Lock()
	defer w.mu.Unlock()
	var found []kube.Controller
	for c, g := range w.groups {
		if g.required && !c.Is("Job") {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, func(a, b kube.Controller) int { return cmp.Compare(a.String(), b.String()) })
	return found
}

// Demand is how many pods a controller wants now.
type Demand struct {
	Replicas int
	Known    bool // false for a pod with no controller, and for a kind that does not say
}

// State is how far the pods have recovered. Each list has a phrase for each pod or controller.
type State struct {
	Missing    []string
	BackingOff []string // the kubelet has not tried these since the last disturbance ended
	Lost       []string // these can never recover
	Unchecked  []string // these are down, and are not held against the test
}

// Judge compares the pods that exist now with those that have been ready.
func (w *Watch) Judge(pods []*corev1.Pod, demands map[kube.Controller]Demand, now time.Time) State {
	controllers := w.Controllers()
	w.mu.Lock()
	defer w.mu.Unlock()
	var s State
	byController := map[kube.Controller][]*corev1.Pod{}
	for _, pod := range pods {
		w.noteStarts(pod, now)
		c := kube.ControllerOf(pod)
		byController[c] = append(byController[c], pod)
		if g := w.groups[c]; pod.Status.Phase == corev1.PodFailed && g != nil && g.own && !slices.Contains(controllers, c) {
			s.Unchecked = append(s.Unchecked, fmt.Sprintf("pod %s has failed, and need not recover because it is meant to run only once", pod.Name))
		}
	}
	for _, c := range controllers {
		w.judgeGroup(&s, c, byController[c], demands[c], now)
	}
	if len(s.Missing) == 0 && now.Sub(w.harmed) < reportedWithin {
		s.Missing = []string{"a crash at the end of the last fault may not have been reported yet"}
	}
	return s
}

func (w *Watch) judgeGroup(s *State, c kube.Controller, pods []*corev1.Pod, demand Demand, now time.Time) {
	g, bare := w.groups[c], c.Bare()
	if demand.Known && demand.Replicas == 0 {
		return // the test has removed them
	}
	up, present, named := 0, 0, len(s.Missing)
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		present++
		why := w.down(pod, now)
		switch {
		case w.excuses(pod):
			if !kube.Ready(pod) && why != "" {
				s.Unchecked = append(s.Unchecked, fmt.Sprintf("pod %s did not recover, which the test allows", pod.Name))
			}
		case why == "":
			up++
		case pod.Status.Phase == corev1.PodFailed && bare:
			s.Lost = append(s.Lost, why+", and nothing will replace it")
		case pod.Status.Phase != corev1.PodFailed && g.names[pod.Name]: // one that has failed is replaced
			s.Missing = append(s.Missing, why)
			if w.backingOff(pod) {
				s.BackingOff = append(s.BackingOff, why)
			}
		}
	}
	want := min(len(g.peak), demand.Replicas)
	switch {
	case bare:
		return
	case !demand.Known:
		if want = min(len(g.peak), max(present, 1)); want < len(g.peak) {
			s.Unchecked = append(s.Unchecked, fmt.Sprintf("%s had %d ready pods and ended with %d, and its kind does not say how many it wants", c, len(g.peak), present))
		}
	}
	want -= len(g.peak) - len(slices.DeleteFunc(slices.Clone(g.peak), w.excuses))
	if up < want && len(s.Missing) == named {
		s.Missing = append(s.Missing, fmt.Sprintf("%s has %d ready pods of the %d that it had", c, up, want))
	}
}

// down says why a pod does not count as recovered, or "".
func (w *Watch) down(pod *corev1.Pod, now time.Time) string {
	if pod.Status.Phase == corev1.PodSucceeded {
		return ""
	}
	if !kube.Ready(pod) {
		return fmt.Sprintf("pod %s is %s", pod.Name, kube.Condition(pod))
	}
	for _, status := range kube.Statuses(pod) {
		started := w.started[status.ContainerID]
		again := status.RestartCount > 0 || !w.disturbed.IsZero() && started.After(w.disturbed)
		if need := w.steadiness(status); status.State.Running != nil && again && now.Sub(started) < need {
			return fmt.Sprintf("container %s of pod %s has not yet stayed up for %s, after %s", status.Name, pod.Name, need, english.Plural(int(status.RestartCount), "restart", ""))
		}
	}
	return ""
}

// steadiness is how long a container that has started again must stay up.
func (w *Watch) steadiness(status corev1.ContainerStatus) time.Duration {
	last := status.LastTerminationState.Terminated
	if last == nil || !w.started[last.ContainerID].After(w.calm) || status.RestartCount < 2 {
		return steadyFor
	}
	return min(longestSteady, max(steadyFor, 2*last.FinishedAt.Sub(last.StartedAt.Time)))
}

func (w *Watch) backingOff(pod *corev1.Pod) bool {
	return slices.ContainsFunc(kube.Statuses(pod), func(status corev1.ContainerStatus) bool {
		return status.State.Running == nil && !status.Ready && status.RestartCount > 0 && w.started[status.ContainerID].Before(w.calm)
	})
}
