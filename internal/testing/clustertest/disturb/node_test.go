package disturb_test

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	_ "github.com/treacle-test/treacle/load/etcd"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// apart returns two pods that are on different nodes.
func (s site) apart() (a, b int) {
	s.t.Helper()
	pods := ct.Must(s.web.Pods(s.t.Context()))(s.t)
	b = slices.IndexFunc(pods, func(p *corev1.Pod) bool { return p.Spec.NodeName != pods[0].Spec.NodeName })
	if b < 0 {
		s.t.Fatal("every pod is on one node")
	}
	return 0, b
}

func TestANodeIsCutOffAndDrainedByATestThatIsAlone(t *testing.T) {
	ctx := t.Context()
	earlier := ct.Clean(t)
	_, err := earlier.Isolate(ctx, earlier.Pod("web-0"), faults.Outage{})
	ct.Earns(t, err, report.Refused, "framework.Alone()")
	impatient, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err = ct.Cluster.NewFixture(impatient, t.Name(), framework.Alone())
	ct.Earns(t, err, report.Broken, "its turn", earlier.Namespace())
	insist.OK(t, earlier.Close(ctx))

	s := deployWeb(t, ct.Clean(t, framework.Alone()))
	far, near := s.apart()
	server := s.server(far)
	cut := ct.Must(s.Isolate(ctx, s.web.Ordinal(far), faults.Outage{}))(t)
	s.reaches(near, server, false)
	insist.OK(t, cut.Remove(ctx))
	s.reaches(near, server, true)

	node := pod(t, s.web.Ordinal(far)).Spec.NodeName
	drain := ct.Must(s.Drain(ctx, s.web.Ordinal(far), faults.Outage{}))(t)
	insist.OK(t, s.web.WaitReady(ctx, 2*time.Minute))
	if left := ct.Must(s.web.Where(func(p *corev1.Pod) bool { return p.Spec.NodeName == node }).Pods(ctx))(t); len(left) > 0 {
		t.Errorf("%s is on the drained node", left[0].Name)
	}
	insist.OK(t, drain.Remove(ctx))
	if ct.Must(s.Client().CoreV1().Nodes().Get(ctx, node, metav1.GetOptions{}))(t).Spec.Unschedulable {
		t.Error("the node is still cordoned")
	}

	ct.Must(s.DeployFrom(ctx, framework.YAML("pod", `{apiVersion: v1, kind: Pod, metadata: {name: central}, spec: {terminationGracePeriodSeconds: 1,
  nodeName: `+ct.KindName()+`-control-plane, containers: [{name: main, image: "busybox:1.37", command: [sleep, infinity]}]}}`)))(t)
	_, err = s.Drain(ctx, s.Pod("central"), faults.Outage{})
	ct.Earns(t, err, report.Refused, "control plane cannot spare")
}

func TestANodeLosesPowerAndItsFaultsOutliveItsHelper(t *testing.T) {
	f := ct.Clean(t, framework.Alone(), framework.PowerModel(faults.PowerModel{Age: time.Hour}))
	ctx := t.Context()
	db := ct.Writer(t, f, 1)
	slow := ct.Must(f.Inject(ctx, db, faults.Fault{Delay: time.Millisecond, Ops: faults.Fsync}))(t)
	insist.OK(t, slow.WaitHit(ctx, time.Minute))
	ct.Must(f.Exec(ctx, db, "sh", "-c", "cd /data; echo synced >log; sync log; echo unsynced >>log"))(t)
	outage := ct.Must(f.NodePowerLoss(ctx, db, faults.Outage{}))(t)
	before := ct.Must(slow.Hits(ctx))(t)
	if _, err := f.Exec(ctx, db, "true"); err == nil || before == 0 {
		t.Errorf("with the node down, a command gives %v and the fault has %d hits", err, before)
	}
	insist.OK(t, outage.Remove(ctx))
	insist.OK(t, db.WaitReady(ctx, 3*time.Minute))
	if got := ct.Must(f.Exec(ctx, db, "cat", "/data/log"))(t); got != "synced\n" {
		t.Errorf("the log holds %q", got)
	}
	ct.MoreHits(t, slow)
}

func TestTheCataloguesNodePowerLoss(t *testing.T) {
	s := ct.Must(scenarios.Load("builtin:etcd-node-power-loss", scenarios.Options{}))(t)
	f := ct.Clean(t, s.FixtureOptions()...)
	insist.OK(t, s.Run(t.Context(), f))
	ct.Ends(t, f, report.Passed)
	if record := f.Record(); !record.Loads[0].ReadBack || len(record.Faults[0].Losses) == 0 {
		t.Errorf("the record has the loads %+v and the faults %+v", record.Loads, record.Faults)
	}
}
