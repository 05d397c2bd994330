package residue_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/site/node"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/plant"
)

var tools *plant.Tools

func TestMain(m *testing.M) {
	ct.Main(m, func(ctx context.Context, c *framework.Cluster) error {
		err := plant.Define(ctx, c)
		if err != nil {
			return err
		}
		if tools, err = plant.Install(ctx, c.Kubeconfig()); err == nil {
			ct.AtEnd(tools.Close)
		}
		return err
	})
}

var impatient = framework.Budgets(cleanup.Budgets{Experiments: 5 * time.Second})

func writer(t *testing.T, f *framework.Fixture) *corev1.Pod {
	t.Helper()
	return ct.Must(ct.Writer(t, f, 1).Pods(t.Context()))(t)[0]
}

func scratchWriter(t *testing.T, f *framework.Fixture) *corev1.Pod {
	t.Helper()
	return ct.Must(ct.ScratchWriter(t, f, 1).Pods(t.Context()))(t)[0]
}

func nodeOf(pod *corev1.Pod) node.Node {
	return tools.Nodes[slices.IndexFunc(tools.Nodes, func(n node.Node) bool { return n.Name() == pod.Spec.NodeName })]
}

// forcedAway closes a fixture, and requires that nothing is left of its pod: no trace, and no mount on the node.
func forcedAway(t *testing.T, f *framework.Fixture, pod *corev1.Pod) {
	t.Helper()
	if f.Close(t.Context()) == nil {
		t.Error("forced cleanup turned the test green")
	}
	host := ct.Must(node.Install(t.Context(), nodeOf(pod), false))(t)
	defer func() { insist.OK(t, host.Close(t.Context())) }()
	for _, trace := range ct.Must(host.Scan(t.Context(), residue.Request{Everything: true}))(t).Traces {
		if trace.PodUID == string(pod.UID) || strings.Contains(trace.Path, "_"+pod.Namespace+"_") {
			t.Errorf("left after forced cleanup: %s", trace.Finding(host.Name()))
		}
	}
}
