package framework

import (
	"cmp"
	"context"
	"errors"
	"net"
	osexec "os/exec"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/exec"

	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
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
