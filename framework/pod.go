package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	osexec "os/exec"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/exec"

	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Exec runs a command, with no shell, in the target's first ready pod, and returns its standard output.
// If the command fails, the error is a failure that carries its exit code and standard error.
func (f *Fixture) Exec(ctx context.Context, target Target, command ...string) (string, error) {
	if len(command) == 0 {
		return "", verdict.Refuse("there is no command to run in %s", target)
	}
	ctx, cancel := wait.Within(ctx, f.settings.ready)
	defer cancel()
	return target.choice.Exec(ctx, command)
}

// ExecOnNode runs a command as root on a node, with no shell, and returns its standard output.
func (f *Fixture) ExecOnNode(ctx context.Context, name string, command ...string) (string, error) {
	if len(command) == 0 {
		return "", verdict.Refuse("there is no command to run on node %s", name)
	}
	ctx, cancel := wait.Within(ctx, f.settings.ready)
	defer cancel()
	host, err := f.cluster.site.Host(ctx, name)
	if err != nil {
		return "", err
	}
	out, err := node.Output(ctx, host, nil, command...)
	if exited(err) || errors.Is(err, wait.ErrBudget) {
		err = Failure(err)
	}
	return string(out), err
}

// exited reports whether a command on a node ran and failed. A container engine exits with 125 for a failure of its own.
func exited(err error) bool {
	if exit, ok := errors.AsType[*osexec.ExitError](err); ok {
		return exit.Exited() && exit.ExitCode() != 125
	}
	_, ok := errors.AsType[exec.CodeExitError](err)
	return ok
}

// Logs returns the log of the target's first ready pod.
func (f *Fixture) Logs(ctx context.Context, target Target) (string, error) {
	ctx, cancel := wait.Within(ctx, f.settings.ready)
	defer cancel()
	pod, container, err := target.choice.OnePod(ctx)
	if err != nil {
		return "", err
	}
	return f.home.Kube.Log(ctx, pod, &corev1.PodLogOptions{Container: container})
}

// PortForward returns a loopback address that leads to a port of the target until teardown. Each
// connection goes to the pod that is first ready at that moment, so the address outlives restarts.
func (f *Fixture) PortForward(ctx context.Context, target Target, port int) (string, error) {
	if port < 1 || port > 65535 {
		return "", verdict.Refuse("%d is not a port", port)
	}
	if _, err := target.choice.SomePods(ctx); cmp.Or(f.record.Open(), err) != nil {
		return "", cmp.Or(f.record.Open(), err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	life, stop := context.WithCancel(f.work.Life)
	context.AfterFunc(life, func() { listener.Close() })
	if err := f.teardown.Later(teardown.Finisher{Finish: func(context.Context) { stop() }}); err != nil {
		stop()
		return "", err
	}
	f.work.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			f.work.Go(func() { f.forward(life, client, target, port) })
		}
	})
	return listener.Addr().String(), nil
}

// forward shows any failure to the client as a closed connection, as a real server's would be.
func (f *Fixture) forward(life context.Context, client net.Conn, target Target, port int) {
	defer client.Close()
	defer context.AfterFunc(life, func() { client.Close() })()
	ctx, cancel := wait.Within(life, kube.WriteBudget)
	defer cancel()
	pod, _, err := target.choice.OnePod(ctx)
	if err != nil {
		return
	}
	if server, err := f.home.Kube.Dial(ctx, pod, port); err == nil {
		kube.Splice(client, server)
	}
}

// Kill crashes the target's pods: their processes get SIGKILL, and the pods are deleted. It returns when
// they are gone, and does not wait for their replacements.
func (f *Fixture) Kill(ctx context.Context, target Target) error {
	pods, err := target.choice.SomePods(ctx)
	if err != nil {
		return err
	}
	f.health.Disturbing(pods, time.Now())
	defer func() { f.health.Calmed(time.Now()) }()
	return parallel.Each(pods, func(pod *corev1.Pod) error {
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
