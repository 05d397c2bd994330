package framework

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Kill crashes the target's pods: their processes get SIGKILL, and the pods are deleted. It returns when
// they are gone, and does not wait for their replacements.
func (f *Fixture) Kill(ctx context.Context, target Target) error {
	return f.endEach(ctx, target, func(pod *corev1.Pod) error {
		f.record.Event(report.EventKill, "killing pod %s", pod.Name)
		if err := f.killProcesses(ctx, pod); err != nil {
			return err
		}
		// A grace period of 0 would free the name at once, and two pods could then share the claim.
		if err := f.deletePod(ctx, pod, time.Second); err != nil {
			return err
		}
		return f.record.Await(ctx, f.settings.budgets.Delete, "pod "+pod.Name+" to go", func(ctx context.Context) (string, error) {
			now, err := f.home.Kube.Typed.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
			if err != nil || now.UID != pod.UID {
				return "", kube.IgnoreGone(err)
			}
			return fmt.Sprintf("%s, with finalizers %q", kube.Phase(now), now.Finalizers), nil
		})
	})
}

// ForceDelete deletes the target's pods with a grace period of 0, as Chaos Mesh's pod-kill and `kubectl delete --force` do.
// The pods leave the API at once, and only then does the kubelet send their processes SIGTERM. A replacement can therefore
// start on the same claim while they still run. Any that run when the test ends are killed.
func (f *Fixture) ForceDelete(ctx context.Context, target Target) error {
	return f.endEach(ctx, target, func(pod *corev1.Pod) error {
		f.record.Event(report.EventKill, "deleting pod %s with no grace", pod.Name)
		if err := f.deletePod(ctx, pod, 0); err != nil {
			return err
		}
		// No object is left for teardown to wait on, and some kubelets still give the processes the pod's whole grace period.
		return f.teardown.Later(teardown.Finisher{WithTest: true, Finish: func(ctx context.Context) {
			if err := wait.Bounded(ctx, f.settings.budgets.Force, func(ctx context.Context) error { return f.killProcesses(ctx, pod) }); err != nil {
				f.record.Problem(fmt.Errorf("ending the processes of the deleted pod %s: %w", pod.Name, err))
			}
		}})
	})
}

// killProcesses sends SIGKILL to what is left of the containers that pod lists as running.
func (f *Fixture) killProcesses(ctx context.Context, pod *corev1.Pod) error {
	running := kube.Running(pod)
	if len(running) == 0 {
		return nil
	}
	host, err := f.cluster.site.Host(ctx, pod.Spec.NodeName)
	if err != nil {
		return err
	}
	return host.Kill(ctx, slices.Collect(maps.Values(running)))
}

// endEach ends all of the target's pods at once, as a disturbance that they must recover from.
func (f *Fixture) endEach(ctx context.Context, target Target, end func(*corev1.Pod) error) error {
	pods, err := target.choice.SomePods(ctx)
	if err != nil {
		return err
	}
	f.health.Disturbing(pods, time.Now())
	defer func() { f.health.Calmed(time.Now()) }()
	return parallel.Each(pods, end)
}

// Terminate deletes the target's pods as `kubectl delete` does: their processes get SIGTERM, and SIGKILL after grace,
// which is rounded up to a second. It does not wait for the pods to go.
func (f *Fixture) Terminate(ctx context.Context, target Target, grace time.Duration) error {
	if grace <= 0 {
		return verdict.Refuse("a grace of %v leaves no time to stop; to crash %s, call Kill", grace, target)
	}
	pods, err := target.choice.SomePods(ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		f.record.Event(report.EventDelete, "deleting pod %s with %v of grace", pod.Name, grace)
		if err := f.deletePod(ctx, pod, grace); err != nil {
			return err
		}
	}
	return nil
}

func (f *Fixture) deletePod(ctx context.Context, pod *corev1.Pod, grace time.Duration) error {
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(math.Ceil(grace.Seconds()))), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	if err := kube.IgnoreGone(f.home.Kube.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)); err != nil {
		return fmt.Errorf("deleting pod %s: %w", pod.Name, err)
	}
	return nil
}
