package site

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/wait"
)

// A Pool is some nodes that have the same kernel and system image, so that one can be tried for all.
type Pool struct {
	Kernel   string
	Nodes    []string // The first is the one that was tried.
	Obstacle string   // why faults cannot be attached there, if they cannot
	Untried  error    // why the helper could not find out, if it could not

	tainted bool // Only pods with a toleration go there.
}

// Attaches reports whether faults are known to attach there.
func (p Pool) Attaches() bool { return p.Obstacle == "" && p.Untried == nil }

func (p Pool) String() string {
	where := fmt.Sprintf("%s (Linux %s)", suggest.Few(p.Nodes), p.Kernel)
	switch {
	case p.Untried != nil:
		return fmt.Sprintf("could not try attaching on %s: %v", where, p.Untried)
	case p.Obstacle != "":
		return fmt.Sprintf("IO faults cannot attach on %s: %s", where, p.Obstacle)
	}
	return "IO faults can attach on " + where
}

// Survey tries attaching's needs on one node of each pool that could get a test's pods. Tainted pools are often
// not ordinary machines, so they are tried only if no other will do.
func (s *Site) Survey(ctx context.Context) ([]Pool, error) {
	listing, cancel := wait.Within(ctx, kube.WriteBudget)
	defer cancel()
	nodes, err := s.Kube.Typed.CoreV1().Nodes().List(listing, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	all := poolsOf(nodes.Items)
	if len(all) == 0 {
		return nil, fmt.Errorf("none of the cluster's %d nodes is a Linux node that is ready and takes pods", len(nodes.Items))
	}
	tried := s.try(ctx, slices.DeleteFunc(slices.Clone(all), func(p Pool) bool { return p.tainted }))
	if !slices.ContainsFunc(tried, Pool.Attaches) {
		tried = append(tried, s.try(ctx, slices.DeleteFunc(all, func(p Pool) bool { return !p.tainted }))...)
	}
	return tried, context.Cause(ctx)
}

func (s *Site) try(ctx context.Context, pools []Pool) []Pool {
	tried, _ := parallel.Map(pools, func(p Pool) (Pool, error) {
		host, err := s.Host(ctx, p.Nodes[0])
		if err == nil {
			p.Obstacle, err = host.Probe(ctx)
		}
		p.Untried = err
		return p, nil
	})
	return tried
}

func poolsOf(nodes []corev1.Node) []Pool {
	slices.SortFunc(nodes, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	pools := map[string]Pool{}
	for _, n := range slices.DeleteFunc(nodes, takesNoPods) {
		info := n.Status.NodeInfo
		tainted := slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule })
		key := fmt.Sprintln(info.KernelVersion, info.OSImage, info.Architecture, tainted)
		pools[key] = Pool{Kernel: info.KernelVersion, Nodes: append(pools[key].Nodes, n.Name), tainted: tainted}
	}
	return slices.SortedFunc(maps.Values(pools), func(a, b Pool) int { return cmp.Compare(a.Nodes[0], b.Nodes[0]) })
}

func takesNoPods(n corev1.Node) bool {
	unready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
	return unready || n.Spec.Unschedulable || n.Status.NodeInfo.OperatingSystem != "linux"
}
