package residue_test

import (
	"slices"
	"testing"
	"time"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/plant"
	"github.com/treacle-test/treacle/report"
)

func TestEachObject(t *testing.T) {
	t.Parallel()
	for file, phrases := range map[string][]string{
		"iochaos":    {"IOChaos/slow", "finalizer chaos-mesh/records", `"Injected/Wait"`},
		"active":     {"PodIOChaos/db-0", "actions still listed: 1", "4242"},
		"chaosblade": {"ChaosBlade/", "Destroying", "finalizer finalizer.chaosblade.io"},
	} {
		t.Run(file, func(t *testing.T) {
			ct.Parallel(t)
			f := ct.Open(t, impatient)
			insist.OK(t, plant.Objects(t.Context(), f, "testdata/"+file+".yaml", "testdata/ended.yaml"))
			ct.Ends(t, f, report.Dirty, append(phrases, "1 thing")...)
			if !slices.ContainsFunc(f.Record().Teardown, func(s report.Stage) bool { return s.Name == "delete experiments" }) {
				t.Error("the experiments' deletion was not timed on its own")
			}
		})
	}
}

func TestAStrippedFinalizerWhoseFaultStaysIsStillDirty(t *testing.T) {
	ct.Parallel(t)
	ctx, f := t.Context(), ct.Open(t)
	pod := scratchWriter(t, f)
	insist.OK(t, plant.Objects(ctx, f, "testdata/iochaos.yaml"))
	insist.OK(t, tools.Toda(ctx, f, pod, "/data", "all"))
	insist.OK(t, f.Patch(ctx, "iochaos/slow", `{"metadata": {"finalizers": null}}`))
	insist.OK(t, f.Delete(ctx, time.Minute, "iochaos/slow"))
	ct.Ends(t, f, report.Dirty, "3 things", "FUSE mount, still served, left by toda")
	forcedAway(t, f, pod)
}
