package kindconfig

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/verdict"
)

const answerBudget = 2 * time.Minute

func (c *Cluster) borrow(ctx context.Context, nodes []engine.Node) error {
	c.progress.step("Borrowing cluster %s", c.name)
	if !slices.ContainsFunc(nodes, func(n engine.Node) bool { return n.Role == "control-plane" && n.Status == "running" }) {
		return fmt.Errorf("its control plane is not running (%s is %s): start it with %s, or delete the cluster", nodes[0].Name, nodes[0].Status, c.engine)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerBudget, fmt.Errorf("no answer within %s", answerBudget))
	defer cancel()
	file, err := os.CreateTemp("", "treacle-kubeconfig-")
	if err != nil {
		return err
	}
	c.kubeconfig = file.Name()
	if err := file.Close(); err != nil || c.answersAsBefore(ctx) {
		return err
	}
	kubeconfig, err := c.fetchKubeconfig(ctx)
	if err != nil {
		return fmt.Errorf("reading its kubeconfig (`treacle prune` removes a cluster that a dead run left half made): %w", err)
	}
	if err := os.WriteFile(c.kubeconfig, []byte(kubeconfig), 0o600); err != nil {
		return err
	}
	return c.await(ctx, defaultServiceAccount)
}

// answersAsBefore tries the kubeconfig that Treacle saved when it made the cluster, which spares five calls of the engine.
func (c *Cluster) answersAsBefore(ctx context.Context) bool {
	if c.lease == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	saved, err := os.ReadFile(c.lease.Kubeconfig())
	return err == nil && len(saved) > 0 && os.WriteFile(c.kubeconfig, saved, 0o600) == nil && c.await(ctx, defaultServiceAccount) == nil
}

func (c *Cluster) fetchKubeconfig(ctx context.Context) (string, error) {
	var kubeconfig string
	done := make(chan error, 1)
	go func() {
		var err error
		kubeconfig, err = c.provider().KubeConfig(c.name, false)
		done <- err
	}()
	select {
	case err := <-done:
		return kubeconfig, err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// absent explains that there is no cluster to borrow.
func (c *Cluster) absent(ctx context.Context) error {
	nodes, err := c.engine.Nodes(ctx, "")
	if err != nil {
		return err
	}
	var names []string
	for _, node := range nodes {
		names = append(names, node.Cluster)
	}
	if len(names) == 0 {
		return verdict.Refuse("%s has no kind clusters: create it first, or drop the name (TREACLE_KIND, --kind) to get a new one", c.engine)
	}
	slices.Sort(names)
	return verdict.Refuse("%s has no cluster of that name: choose from %s", c.engine, strings.Join(slices.Compact(names), ", "))
}
