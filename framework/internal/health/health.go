// Package health records the restarts of a test's pods, and waits at its end for them to be ready again.
package health

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/recovery"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// backOffBudget covers the kubelet's longest pause before it restarts a container, which is five minutes.
const backOffBudget = 5*time.Minute + 30*time.Second

// Health follows the pods of one test. It is safe for concurrent use.
type Health struct {
	recovery.Watch
	home   *tenancy.Tenancy
	record *record.Record

	mu       sync.Mutex
	restarts restartCounts
	current  map[string]string // container IDs, by namespace, pod and container
}

// New returns one that has seen no pod, and so waits for none.
func New(home *tenancy.Tenancy, r *record.Record) *Health {
	return &Health{home: home, record: r, restarts: restartCounts{}, current: map[string]string{}}
}

// SawPod keeps what teardown needs in order to judge a pod's recovery, and records its restarts.
func (h *Health) SawPod(pod *corev1.Pod) {
	owner := metav1.GetControllerOf(pod)
	own := !h.home.Visits(pod.Namespace) && !h.home.Foreign(pod.UID) && (owner == nil || !h.home.Foreign(owner.UID))
	h.Saw(pod, own, time.Now())
	h.mu.Lock()
	restarts := h.restarts.since(pod)
	again := h.startedAgain(pod)
	h.mu.Unlock()
	if own || h.home.Targeted.Has(pod) {
		for _, restart := range restarts {
			h.record.Restarted(restart)
		}
	}
	for _, name := range again {
		h.record.Event(report.EventRestart, "container %s of pod %s started again", name, pod.Name)
	}
}

// startedAgain names the containers that have taken the place of earlier ones. It needs the lock.
func (h *Health) startedAgain(pod *corev1.Pod) (names []string) {
	for name, id := range kube.Started(pod) {
		key := pod.Namespace + "/" + pod.Name + "/" + name
		if old := h.current[key]; old != "" && old != id && slices.ContainsFunc(pod.Spec.Containers, kube.ContainerNamed(name)) {
			names = append(names, name)
		}
		h.current[key] = id
	}
	slices.Sort(names)
	return names
}

// Await fails the test unless its pods are ready again. A test that has failed already does not wait.
func (h *Health) Await(ctx context.Context, budgets cleanup.Budgets) {
	if h.record.Failed() {
		return
	}
	var state recovery.State
	err := wait.Bounded(ctx, budgets.Look, func(ctx context.Context) (err error) {
		state, err = h.state(ctx)
		return err
	})
	h.record.Problem(err)
	stage := func(name, what string, budget time.Duration, missing func() []string) {
		if len(missing()) == 0 || h.record.Failed() {
			return
		}
		h.record.Stage(ctx, name, budget, func(context.Context) error {
			return h.home.WithDiagnosis(ctx, h.record.Await(ctx, budget, what, func(ctx context.Context) (string, error) {
				now, err := h.state(ctx)
				if err != nil {
					return "", err
				}
				if state = now; len(state.Lost) > 0 {
					return "", verdict.Fail("%s", strings.Join(state.Lost, "; "))
				}
				return strings.Join(missing(), "; "), nil
			}), nil)
		})
	}
	// The kubelet's pause is not the workload's time, so it has a budget of its own.
	stage("await restarts", "the kubelet to restart the containers that crashed", backOffBudget, func() []string { return state.BackingOff })
	stage("recover", "the pods that were ready to be ready again, unless the test has called MayStayDown", budgets.Recover,
		func() []string { return slices.Concat(state.Lost, state.Missing) })
	for _, text := range state.Unchecked {
		h.record.NotChecked("%s", text)
	}
}

func (h *Health) state(ctx context.Context) (recovery.State, error) {
	pods, err := h.home.ListPods(ctx, h.home.Visible(), "")
	if err != nil {
		return recovery.State{}, err
	}
	controllers := slices.DeleteFunc(h.Controllers(), kube.Controller.Bare)
	found, err := parallel.Map(controllers, func(c kube.Controller) (d recovery.Demand, err error) {
		d.Replicas, d.Known, err = h.home.Kube.Wanted(ctx, c)
		return d, err
	})
	demands := map[kube.Controller]recovery.Demand{}
	for i, c := range controllers {
		demands[c] = found[i]
	}
	return h.Judge(pods, demands, time.Now()), parallel.First(err)
}
