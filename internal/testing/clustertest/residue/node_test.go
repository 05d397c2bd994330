package residue_test

import (
	"testing"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/plant"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report"
)

func TestEachOfTodasTraces(t *testing.T) {
	t.Parallel()
	t.Run("planted", func(t *testing.T) {
		for leave, phrases := range map[string][]string{
			"process":    {"1 thing", "process", "still running, left by toda"},
			"directory":  {"1 thing", "/__chaosfs__data__ (empty, left by toda)"},
			"dead-mount": {"/data (dead FUSE mount", "left by toda"},
			"displaced":  {"/__chaosfs__data__ (the real volume, displaced from /data, holds data"},
			"stopped":    {"thread", "1 of 1 threads stopped"},
			"all":        {"3 things", "still running", "FUSE mount, still served", "displaced from /data"},
		} {
			t.Run(leave, func(t *testing.T) {
				ct.Parallel(t)
				f := ct.Open(t)
				deploy := writer
				if leave == "process" || leave == "directory" || leave == "stopped" { // these leave the volume alone
					deploy = scratchWriter
				}
				pod := deploy(t, f)
				insist.OK(t, tools.Toda(t.Context(), f, pod, "/data", leave))
				ct.Ends(t, f, report.Dirty, append(phrases, pod.Spec.NodeName, "db-0, container db")...)
				forcedAway(t, f, pod)
			})
		}
	})
	t.Run("the next test is clean, look-alikes and all", func(t *testing.T) {
		f := ct.Clean(t)
		scratchWriter(t, f)
		ct.Must(f.Exec(t.Context(), f.StatefulSet("db"), "sh", "-c",
			"mkdir /data/toda /data/fuse-utils; touch /data/toda.txt /data/__chaosfs__file; tail -f /data/toda.txt >/dev/null 2>&1 &"))(t)
		insist.OK(t, plant.Objects(t.Context(), f, "testdata/ended.yaml"))
	})
}

func TestATestIsNotBlamedForItsNeighbour(t *testing.T) {
	ct.Parallel(t)
	guilty, neighbour := ct.Open(t), ct.Open(t)
	pod := scratchWriter(t, guilty)
	insist.OK(t, tools.Toda(t.Context(), guilty, pod, "/data", "all"))
	ct.Must(neighbour.DeployFrom(t.Context(), framework.YAML("pod.yaml", `
apiVersion: v1
kind: Pod
metadata: {name: db-0}
spec:
  nodeName: `+pod.Spec.NodeName+`
  containers: [{name: db, image: "busybox:1.37", command: [sh, -c, "trap exit TERM; while :; do sleep 0.2; done"]}]`)))(t)
	ct.Ends(t, neighbour, report.Passed)
	ct.Ends(t, guilty, report.Dirty, "left by toda")
}

func TestAnIgnoredFindingIsListedAndHidesNoOther(t *testing.T) {
	t.Parallel()
	ignore := framework.Ignore(cleanup.Rule{Reason: "known in toda 0.2.4", Kind: "directory", Path: "/data/**"})
	for dir, want := range map[string]report.Verdict{"/data/x/__chaosfs__z__": report.Passed, "/__chaosfs__data__": report.Dirty} {
		t.Run(string(want), func(t *testing.T) {
			ct.Parallel(t)
			f := ct.Open(t, ignore)
			ct.Must(f.Exec(t.Context(), ct.ScratchWriter(t, f, 1), "mkdir", "-p", "/data/x/__chaosfs__y__", dir))(t)
			ct.Ends(t, f, want, "/data/x/__chaosfs__y__", "known in toda 0.2.4", dir)
		})
	}
}

func TestChaosBladesRealInjector(t *testing.T) {
	ct.Parallel(t)
	ctx := t.Context()
	insist.OK(t, tools.Copy(ctx, testenv.Program(t, "hookfs"), "chaos_fuse"))
	insist.OK(t, tools.Copy(ctx, testenv.Program(t, "fusermount"), "fusermount"))
	f := ct.Open(t, framework.SkipClaims("data"))
	ct.Must(f.DeployFrom(ctx, framework.Files("testdata/sidecar.yaml").Vars(map[string]string{"TOOLS": tools.Dir})))(t)
	pod := ct.Must(f.Pod("db").Pods(ctx))(t)[0]
	ct.Must(f.Exec(ctx, f.Pod("db"), "sh", "-c", "echo rows >/data/db/table"))(t)
	ct.Ends(t, f, report.Dirty, "container chaosblade-fuse, chaos_fuse", "container db: /data/db (FUSE mount, still served, left by chaosblade)",
		"/data/fuse-db (the real directory behind /data/db, holds data")
	forcedAway(t, f, pod)
}
