package existing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/version"
	"github.com/treacle-test/treacle/internal/wait"
)

// Host starts a pod on a node, and returns the way in. Close it before the cluster.
func (c *Cluster) Host(ctx context.Context, name string) (*node.Host, error) {
	if err := c.checkNode(ctx, name); err != nil {
		return nil, err
	}
	pod, err := c.startPod(ctx, name)
	if err != nil {
		return nil, err
	}
	host, theirs, err := node.Lease(ctx, podNode{c.Kube, pod})
	if err == nil && theirs != version.String() {
		host.Abandon()
		err = verdict.Refuse("the helper's image %s is of Treacle %s, and this is Treacle %s; with this version, %s",
			c.Config.Image, theirs, version.String(), imageAdvice)
	}
	if err != nil {
		return nil, errors.Join(err, c.deletePod(ctx, pod))
	}
	return host, nil
}

// checkNode saves waiting for a pod that cannot start.
func (c *Cluster) checkNode(ctx context.Context, name string) error {
	ctx, cancel := wait.Within(ctx, openBudget)
	defer cancel()
	n, err := c.Kube.Typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || name == "" {
		return verdict.Refuse("the cluster has no node %q", name)
	} else if err != nil {
		return fmt.Errorf("reading node %s: %w", name, err)
	}
	if info := n.Status.NodeInfo; info.OperatingSystem != "linux" || info.Architecture != "amd64" && info.Architecture != "arm64" {
		return fmt.Errorf("node %s is %s/%s; the helper runs on Linux, on amd64 and arm64", name, info.OperatingSystem, info.Architecture)
	}
	if slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	}) {
		return fmt.Errorf("the kubelet of node %s has stopped reporting, so the helper's pod cannot start there", name)
	}
	return nil
}

// podNode is a node, reached through the helper's pod.
type podNode struct {
	kube *kube.Client
	pod  *corev1.Pod
}

func (n podNode) Name() string { return n.pod.Spec.NodeName }

func (n podNode) Exec(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	// A stream that is cut short goes on writing after the call has returned.
	out := parallel.NewGate(stdout)
	complaints := parallel.NewGate(stderr)
	defer out.Shut()
	defer complaints.Shut()
	if stdin != nil {
		stdin = quietReader{stdin}
	}
	return n.kube.Exec(ctx, n.pod, container, append([]string{protocol.ImageProgram, "enter"}, argv...), stdin, out, complaints)
}

// quietReader ends where its source has been closed, which client-go would log as an error.
type quietReader struct{ from io.Reader }

func (r quietReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if errors.Is(err, os.ErrClosed) {
		err = io.EOF
	}
	return n, err
}
