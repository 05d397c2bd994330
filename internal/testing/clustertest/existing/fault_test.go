package existing_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

var slow = faults.Fault{Delay: 10 * time.Millisecond, Ops: faults.Fsync, Path: "/data/beat"}

func mounts(t *testing.T, f *framework.Fixture, target framework.Target) string {
	t.Helper()
	return ct.Must(f.Exec(t.Context(), target, "cat", "/proc/1/mountinfo"))(t)
}

func TestFaultAttachesAndComesOff(t *testing.T) {
	ct.Parallel(t)
	f := fixture(t, ct.Must(newUser(t, rules(t, testRoles...)).start(t))(t))
	db := ct.Writer(t, f, 1)
	before := mounts(t, f, db)
	if strings.Contains(before, "fuse.treacle") {
		t.Fatalf("the volume is wrapped:\n%s", before)
	}
	in := ct.Must(f.Inject(t.Context(), db, slow))(t)
	ct.MoreHits(t, in)
	insist.OK(t, in.Remove(t.Context()))
	if after := mounts(t, f, db); after != before {
		t.Errorf("the mounts were\n%s\nand are\n%s", before, after)
	}
	ct.Ends(t, f, report.Passed)
}

func TestNetworksAndProcessesAreDisturbedAndNodesAreNot(t *testing.T) {
	ct.Parallel(t)
	ctx := t.Context()
	f := fixture(t, ct.Must(newUser(t, rules(t, testRoles...)).start(t))(t))
	db := ct.ScratchWriter(t, f, 2)
	peer := ct.Must(db.Ordinal(1).Pods(ctx))(t)[0].Status.PodIP
	split := ct.Must(f.Network(ctx, db.Ordinal(0), faults.Network{Partition: true}))(t)
	_, err := f.Exec(ctx, db.Ordinal(0), "ping", "-c", "1", "-W", "1", peer)
	ct.Earns(t, err, report.Failed, "code 1")
	insist.OK(t, split.Remove(ctx))
	ct.Must(f.Exec(ctx, db.Ordinal(0), "ping", "-c", "1", "-W", "30", peer))(t)

	ct.Must(f.Pause(ctx, db.Ordinal(0), faults.Pause{}))(t)
	ct.Must(f.Exec(ctx, db.Ordinal(0), "grep", "^State:.T", "/proc/1/status"))(t)
	ct.Must(f.Stress(ctx, db.Ordinal(1), faults.Stress{CPU: 0.01}))(t)
	_, err = f.Drain(ctx, db.Ordinal(0), faults.Outage{})
	ct.Earns(t, err, report.Refused, "only the nodes of a kind cluster")
	ct.Ends(t, f, report.Passed)
}

func TestDeletedHelperPodIsBrokenAndGivesTheFilesBack(t *testing.T) {
	ct.Parallel(t)
	ctx, helpers := t.Context(), namespace(t, "privileged")
	cluster := ct.Must(newUser(t, rules(t, testRoles...)).start(t, framework.HelperNamespace(helpers)))(t)
	f := fixture(t, cluster)
	db := ct.ScratchWriter(t, f, 1)
	before := mounts(t, f, db)
	ct.MoreHits(t, ct.Must(f.Inject(ctx, db, slow))(t))

	lost := helperPods(t, helpers)[0]
	insist.OK(t, admin.Typed.CoreV1().Pods(helpers).Delete(ctx, lost.Name, metav1.DeleteOptions{}))
	ct.Until(t, "the helper's pod to go", func() bool {
		_, err := admin.Typed.CoreV1().Pods(helpers).Get(ctx, lost.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	if after := mounts(t, f, db); after != before {
		t.Errorf("the mounts were\n%s\nand are\n%s", before, after)
	}
	ct.Ends(t, f, report.Broken, "the helper on node")
	_ = f.Close(ctx) // broken, as above

	// The node gets another pod, so one eviction does not break the rest of the suite.
	next := fixture(t, cluster)
	if got := ct.Must(next.ExecOnNode(ctx, lost.Spec.NodeName, "uname", "-n"))(t); got != lost.Spec.NodeName+"\n" {
		t.Errorf("the node is %q", got)
	}
}

func TestDrainingPodOutlivesTheRun(t *testing.T) {
	ct.Parallel(t)
	ctx, u, helpers := t.Context(), newUser(t, rules(t, testRoles...)), namespace(t, "privileged")
	owner := fixture(t, ct.Must(u.start(t))(t))
	db := ct.ScratchWriter(t, owner, 1)
	cluster := ct.Must(u.start(t, framework.HelperNamespace(helpers)))(t)
	visitor := fixture(t, cluster, framework.Visit(owner.Namespace()))
	ct.MoreHits(t, ct.Must(visitor.Inject(ctx, visitor.StatefulSet("db").In(owner.Namespace()), slow))(t))
	// A program that is run from the mount cannot be moved off it.
	pid := ct.Must(owner.Exec(ctx, db, "sh", "-c", `cp /bin/busybox /data/sleep; /data/sleep 3600 >/dev/null 2>&1 &
		until grep -q /data/sleep /proc/$!/maps; do sleep 0.1; done; echo $!`))(t)
	ct.Ends(t, visitor, report.Dirty, "draining")
	_ = visitor.Close(ctx) // dirty, as above
	closeCluster(t, cluster)

	if pods := helperPods(t, helpers); len(pods) != 1 || pods[0].Status.Phase != corev1.PodRunning || pods[0].DeletionTimestamp != nil {
		t.Fatalf("want the helper's pod left running, and have %v", pods)
	}
	ct.Must(owner.Exec(ctx, db, "sh", "-c", `cmp "/proc/$0/exe" /bin/busybox && kill "$0"`, strings.TrimSpace(pid)))(t)
	ct.Until(t, "the helper's pod to complete", func() bool { return helperPods(t, helpers)[0].Status.Phase == corev1.PodSucceeded })
	ct.Ends(t, owner, report.Passed)
}
