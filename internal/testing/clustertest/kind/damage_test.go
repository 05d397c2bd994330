package kind

import (
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	audit "github.com/treacle-test/treacle/internal/command/audit/cluster"
	"github.com/treacle-test/treacle/internal/command/doctor"
	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/site/existing"
	"github.com/treacle-test/treacle/internal/site/helperimage"
	"github.com/treacle-test/treacle/internal/site/node"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/version"
	"github.com/treacle-test/treacle/kindconfig"
	"github.com/treacle-test/treacle/report"
)

// victim is the worker of a cluster that no other test uses, so that it may be damaged.
type victim struct {
	node.Node
	cluster *kindconfig.Cluster
}

func newVictim(t *testing.T, cluster *kindconfig.Cluster) victim {
	nodes := ct.Must(node.Kind(t.Context(), cluster))(t)
	return victim{nodes[slices.IndexFunc(nodes, func(n node.Node) bool { return strings.HasSuffix(n.Name(), "worker") })], cluster}
}

func (v victim) sh(t *testing.T, script string) string {
	t.Helper()
	return string(ct.Must(node.Output(t.Context(), v.Node, nil, "sh", "-ec", script))(t))
}

func (v victim) borrow(t *testing.T, options ...framework.Option) (*framework.Cluster, error) {
	options = append(options, framework.Out(t.TempDir()), ct.WrapScratch)
	return framework.Start(t.Context(), t.Name(), framework.Kind(kindconfig.Name(v.cluster.Name())), options...)
}

func (v victim) checkMissingFUSE(t *testing.T) {
	v.sh(t, "mv /dev/fuse /dev/fuse.hidden")
	defer v.sh(t, "mv /dev/fuse.hidden /dev/fuse")
	_, err := v.borrow(t)
	ct.Earns(t, err, report.Broken, v.Name(), "has no /dev/fuse", "modprobe fuse")
}

func (v victim) checkRestoring(t *testing.T) {
	const files, containers = "cat /etc/containerd/cri-base.json; ls /etc/containerd /opt /var/lib", "ctr -n k8s.io tasks ls -q"
	ctx := t.Context()
	pristine := v.sh(t, files)
	running := strings.Fields(v.sh(t, containers))
	first, second := ct.Must(v.borrow(t))(t), ct.Must(v.borrow(t))(t)
	ct.Must(first.Close(ctx))(t)
	f := ct.Must(second.NewFixture(ctx, t.Name()))(t)
	ct.MoreHits(t, ct.Must(f.Inject(ctx, ct.ScratchWriter(t, f, 1), faults.Fault{Delay: time.Millisecond}))(t))
	insist.OK(t, f.Close(ctx))
	ct.Must(second.Close(ctx))(t)
	if now := v.sh(t, files); now != pristine {
		t.Errorf("the node was\n%s\nand is now\n%s", pristine, now)
	}
	// There may be more by now: a cluster is ready before its provisioner has started.
	now := v.sh(t, containers)
	if len(running) == 0 || slices.ContainsFunc(running, func(id string) bool { return !strings.Contains(now, id) }) {
		t.Errorf("the node ran %q, and now runs\n%s", running, now)
	}
}

// checkPausing leaves the worker paused.
func (v victim) checkPausing(t *testing.T) {
	ctx := t.Context()
	const budget = 3 * time.Second
	cluster := ct.Must(v.borrow(t, framework.Budgets(cleanup.Budgets{Faults: budget, Look: budget, Delete: budget, Helpers: budget, Force: budget})))(t)
	f := ct.Must(cluster.NewFixture(ctx, t.Name()))(t)
	// The delay is short because cgroup v1 cannot freeze a process that waits for FUSE.
	ct.MoreHits(t, ct.Must(f.Inject(ctx, ct.Writer(t, f, 1), faults.Fault{Delay: time.Millisecond}))(t))
	ct.Must(ct.Must(engine.Find(ctx))(t).Output(ctx, "pause", v.Name()))(t)

	ct.Ends(t, f, report.Broken, "node "+v.Name(), "db-0")
	for _, stage := range f.Teardown(ctx).Stages {
		if stage.Took > stage.Budget+15*time.Second { // explaining a survivor has a budget of its own
			t.Errorf("%s took %s of %s", stage.Name, stage.Took, stage.Budget)
		}
	}
	ct.Earns(t, f.Close(ctx), report.Broken)
	run, err := cluster.Close(ctx)
	ct.Earns(t, err, report.Broken, "last look")
	if run.Verdict() != report.Broken || strings.Contains(err.Error(), "restoring node") {
		t.Errorf("the run is %s, and must not wait to restore that node: %v", run.Verdict(), err)
	}
}

// A silent group would break every test on a shared cluster.
func checkSilentAPIGroup(t *testing.T, cluster *kindconfig.Cluster) {
	ctx := t.Context()
	const service = `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.metrics.example},
  spec: {group: metrics.example, version: v1, groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: default, name: absent}}}`
	admin := ct.Must(kube.Connect(cluster.Kubeconfig(), ""))(t)
	silent := func() bool { return len(ct.Must(admin.Discover(ctx))(t).Silent) > 0 }
	ct.Must(kubectl(ctx, cluster, "---\n"+service, "create", "-f", "-"))(t)
	ct.Until(t, "the group to be listed", silent)
	image := helperimage.Image{Version: version.String(), Architectures: []string{runtime.GOARCH}}
	insist.OK(t, ct.LoadHelper(ctx, image, ct.Must(node.Kind(ctx, cluster))(t)))
	provider := framework.Existing(cluster.Kubeconfig(), "", framework.HelperImage(image.Name()))
	_, err := framework.Start(ctx, t.Name(), provider, framework.Out(t.TempDir()), framework.Budgets(cleanup.Budgets{Look: 3 * time.Second}))
	ct.Earns(t, err, report.Broken, "metrics.example/v1 does not answer")
	var said strings.Builder
	if doctor.ReportCluster(ctx, site.Provider(provider), &said) == nil || !strings.Contains(said.String(), "metrics.example/v1 does not answer") {
		t.Errorf("the doctor said:\n%s", &said)
	}
	config := existing.Config{Kubeconfig: cluster.Kubeconfig(), Image: image.Name()}
	_, err = audit.Existing(ctx, config, nil, false)
	ct.Earns(t, err, report.Broken, "metrics.example/v1 does not answer", "--helper-namespace")
	config.Namespace = "default"
	if result := ct.Must(audit.Existing(ctx, config, nil, false))(t); result.Verdict != report.Passed {
		t.Errorf("the audit that follows the advice found %+v", result)
	}
	// Kubernetes could not delete one now.
	if left := ct.Must(admin.Typed.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: existing.Label}))(t).Items; len(left) > 0 {
		t.Errorf("namespace %s is left", left[0].Name)
	}
	ct.Must(kubectl(ctx, cluster, "", "delete", "apiservice", "v1.metrics.example"))(t)
	ct.Until(t, "the group to go", func() bool { return !silent() })
}
