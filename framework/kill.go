package framework

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// ForceDelete deletes the target's pods with a grace period of 0, as Chaos Mesh's pod-kill and `kubectl delete --force` do.
// The pods leave the API at once, and only then does the kubelet send their processes SIGTERM. A replacement can therefore
// start on the same claim while they still run. Any that run when the test ends are killed.
func (f *Fixture) ForceDelete(ctx context.Context, target Target) error {
	pods, err := target.choice.SomePods(ctx)
	if err != nil {
		return err
	}
	f.health.Disturbing(pods, time.Now())
	defer func() { f.health.Calmed(time.Now()) }()
	return parallel.Each(pods, func(pod *corev1.Pod) error {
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
