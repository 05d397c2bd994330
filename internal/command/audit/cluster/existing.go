package cluster

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/command/audit"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site/existing"
	"github.com/treacle-test/treacle/internal/wait"
)

// Existing is [Kind] for any cluster. It runs a helper pod on every node for as long as it takes.
func Existing(ctx context.Context, config existing.Config, dirs []string, repair bool) (result audit.Result, err error) {
	if err := checkDirs(dirs); err != nil {
		return result, err
	}
	c, err := existing.Open(ctx, config, existing.Audit)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, c.Close(ctx)) }()
	if config.Namespace == "" {
		if err := wait.Bounded(ctx, kube.ExplainBudget, c.Kube.AwaitEveryGroup); err != nil {
			return result, fmt.Errorf("%w. Until then Kubernetes can delete no namespace, so the audit makes none. "+
				"To audit now, name one for its pods with --helper-namespace", err)
		}
	}
	if err := c.Enter(ctx); err != nil {
		return result, err
	}
	listing, cancel := wait.Within(ctx, apiBudget)
	defer cancel()
	nodes, err := c.Kube.Typed.CoreV1().Nodes().List(listing, metav1.ListOptions{})
	if err != nil {
		return result, fmt.Errorf("listing the nodes: %w", err)
	}
	s := site{name: "the cluster at " + c.Kube.Config.Host, client: c.Kube, host: c.Host}
	for _, n := range nodes.Items {
		s.nodes = append(s.nodes, n.Name)
	}
	return s.audit(ctx, dirs, repair)
}
