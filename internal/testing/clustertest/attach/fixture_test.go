package attach_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func TestMain(m *testing.M) { ct.Main(m) }

var slow = faults.Fault{Delay: 10 * time.Millisecond}

func sh(t *testing.T, f *framework.Fixture, target framework.Target, script string) string {
	t.Helper()
	return ct.Must(f.Exec(t.Context(), target, "sh", "-c", script))(t)
}

func mountTable(t *testing.T, f *framework.Fixture, target framework.Target) string {
	t.Helper()
	return sh(t, f, target, "cat /proc/1/mountinfo")
}

func timeline(f *framework.Fixture) string { return fmt.Sprint(f.Record().Timeline) }

func requireAll(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func TestMountStaysUntilTheLastFaultGoes(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t, framework.Attach()), t.Context()
	db := ct.ScratchWriter(t, f, 1)
	before := mountTable(t, f, db)
	if strings.Contains(before, "fuse.treacle") {
		t.Fatal("the volume was wrapped")
	}
	first, second := ct.Must(f.Inject(ctx, db, slow))(t), ct.Must(f.Inject(ctx, db, slow))(t)
	ct.MoreHits(t, first)
	insist.OK(t, first.Remove(ctx))
	ct.MoreHits(t, second)
	insist.OK(t, second.Remove(ctx))
	insist.OK(t, second.Remove(ctx))
	if after := mountTable(t, f, db); after != before {
		t.Errorf("the mount table was\n%s\nand is\n%s", before, after)
	}
	held := ct.Must(f.Inject(ctx, db, faults.Fault{Hold: true}))(t) // for teardown to remove
	insist.OK(t, held.WaitHeld(ctx, time.Minute))
}

func TestRestartedContainerIsAttachedAgain(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t, framework.Attach()), t.Context()
	db := ct.Writer(t, f, 1)
	in := ct.Must(f.Inject(ctx, db, slow))(t)
	for i, restart := range []func() error{
		func() error { return f.Kill(ctx, db) },
		func() error { return f.Delete(ctx, time.Minute, "pod/db-0") },
	} {
		ct.MoreHits(t, in)
		insist.OK(t, restart())
		ct.Until(t, "the gap to be reported", func() bool {
			return strings.Count(timeline(f), "gap: container db of pod db-0 ran without fault 1") == i+1
		})
	}
	ct.MoreHits(t, in)
}

func TestRefusalNarrowerDirectoryAndSubPath(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t, framework.Attach()), t.Context()
	ct.Must(f.Deploy(ctx, "testdata/shapes.yaml"))(t)
	pod := f.Pod("shapes")
	_, err := f.Inject(ctx, pod, slow)
	ct.Earns(t, err, report.Refused, "container whole of pod shapes", "named pipe", "restart the workload under wrap")

	in := ct.Must(f.Inject(ctx, pod.Path("/data/tables"), slow))(t)
	ct.Until(t, "hits from both containers, under the volume's own paths", func() bool {
		calls := fmt.Sprint(ct.Must(in.Stats(ctx))(t))
		return strings.Contains(calls, "tables/log") && strings.Contains(calls, "tables/side")
	})
	requireAll(t, timeline(f), "attached /data/tables of container whole", "attached /mnt of container part", "EXDEV", "gone (deleted): deleted")
}

// A program that is run from the mount is mapped through it.
const runFromVolume = `cp /bin/busybox /data/sleep; /data/sleep 3600 >/dev/null 2>&1 & until grep -q /data/sleep /proc/$!/maps; do sleep 0.1; done; echo $!`

func TestDrainingIsDirty(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Open(t, framework.Attach()), t.Context()
	db := ct.ScratchWriter(t, f, 1)
	in := ct.Must(f.Inject(ctx, db, slow))(t)
	sh(t, f, db, runFromVolume)
	ct.Earns(t, in.Remove(ctx), report.Dirty, "container db of pod db-0", "draining", "sleep: mapped into memory")
	ct.Ends(t, f, report.Dirty, "draining")
}

func TestKilledHelperIsBroken(t *testing.T) {
	t.Parallel()
	for name, pattern := range map[string]string{"server": "treacle-node serve --id ", "keeper": "^treacle-attach .* --id "} {
		t.Run(name, func(t *testing.T) {
			ct.Parallel(t)
			f, ctx := ct.Open(t, framework.Attach()), t.Context()
			db := ct.ScratchWriter(t, f, 1)
			before := mountTable(t, f, db)
			ct.MoreHits(t, ct.Must(f.Inject(ctx, db, slow))(t))
			node := ct.Must(db.Pods(ctx))(t)[0].Spec.NodeName
			pid := ct.Must(f.ExecOnNode(ctx, node, "pgrep", "-f", pattern+f.Namespace()))(t)
			ct.Must(f.ExecOnNode(ctx, node, "sh", "-c", `kill -9 "$0"`, strings.TrimSpace(pid)))(t)
			ct.Until(t, "the mount to go", func() bool { return mountTable(t, f, db) == before })
			sh(t, f, db, "rm /data/beat; until test -s /data/beat; do sleep 0.1; done")
			ct.Ends(t, f, report.Broken, "the helper on node "+node)
		})
	}
}
