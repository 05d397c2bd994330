// This replays the symptoms of https://github.com/chaos-mesh/chaos-mesh/issues/4387: deleting an
// IOChaos hangs, and a __chaosfs__ directory stays. toda is a stand-in and no controller runs; the
// cause, a volumePath that is no mount point, is inferred from their source.
package reproduce_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/plant"
	"github.com/treacle-test/treacle/report"
)

func TestMain(m *testing.M) { ct.Main(m) }

func TestHungDeletionAndLeftoverDirectory(t *testing.T) {
	const budget = 10 * time.Second
	ctx, g := t.Context(), NewWithT(t)
	insist.OK(t, plant.Define(ctx, ct.Cluster))
	tools := ct.Must(plant.Install(ctx, ct.Cluster.Kubeconfig()))(t)
	defer func() { insist.OK(t, tools.Close(context.Background())) }()

	f := ct.Open(t, framework.Budgets(cleanup.Budgets{Experiments: budget}))
	store := ct.Must(f.Deploy(ctx, "testdata/store.yaml"))(t).StatefulSet("store")
	insist.OK(t, plant.Objects(ctx, f, "testdata/iochaos.yaml"))
	pod := ct.Must(store.Pods(ctx))(t)[0]
	g.Expect(tools.Toda(ctx, f, pod, "/data/primary/tables", "all")).To(MatchError(ContainSubstring("moving the mount")))

	result := f.Teardown(ctx)
	fmt.Printf("\nThe teardown is %s:\n%s\n%s\n", result.Verdict(), result, result.Timings())

	g.Expect(result.Verdict()).To(Equal(report.Dirty))
	g.Expect(result.Findings).To(ConsistOf(
		And(HaveField("Name", "IOChaos/slow-tables"), HaveField("Detail", And(ContainSubstring("chaos-mesh/records"), ContainSubstring("Not Injected/Wait")))),
		And(HaveField("Path", "/data/primary/__chaosfs__tables__"), HaveField("Pod", "store-0"), HaveField("Owner", "toda")),
	))
	g.Expect(result.Stages).To(ContainElement(And(
		HaveField("Name", "delete experiments"),
		HaveField("Took", And(BeNumerically(">=", budget), BeNumerically("<", 2*budget))),
	)))
}
