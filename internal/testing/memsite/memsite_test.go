package memsite_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/memsite"
	"github.com/treacle-test/treacle/report"
)

func open(t *testing.T, options ...framework.Option) *framework.Fixture {
	t.Helper()
	provider := memsite.Provider(memsite.Serve(t))
	cluster := ct.Must(framework.Start(t.Context(), t.Name(), provider, framework.Out(t.TempDir()), framework.WrapEmptyDirs("data")))(t)
	f := ct.Must(cluster.NewFixture(t.Context(), t.Name(), options...))(t)
	t.Cleanup(func() {
		_ = f.Close(t.Context()) // The test has judged the verdict.
		ct.Must(cluster.Close(t.Context()))(t)
	})
	return f
}

// deploy starts a pod with the label app=db, and with more metadata.
func deploy(t *testing.T, f *framework.Fixture, name, metadata string) {
	t.Helper()
	ct.Must(f.DeployFrom(t.Context(), framework.YAML(name, `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`, labels: {app: db}, `+metadata+`},
  spec: {volumes: [{name: data, emptyDir: {}}], containers: [{name: db, image: db, volumeMounts: [{name: data, mountPath: /data}]}]}}`)))(t)
}

const busy = `annotations: {` + memsite.Busy + `: ""}`

func TestEachVerdictOfATeardown(t *testing.T) {
	for name, c := range map[string]struct {
		second string // the metadata of the pod beside a busy one
		want   report.Verdict
		says   string
	}{
		"both are hit":    {busy, report.Passed, ""},
		"one is idle":     {"", report.Failed, "never hit pod second"},
		"one has residue": {`annotations: {` + memsite.Busy + `: "", ` + memsite.Residue + `: /__chaosfs__data__}`, report.Dirty, "/__chaosfs__data__"},
		"one is held":     {busy + ", finalizers: [example.com/backup]", report.Dirty, "finalizer example.com/backup"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := open(t, framework.Budgets(cleanup.Budgets{Delete: 3 * time.Second}))
			deploy(t, f, "first", busy)
			deploy(t, f, "second", c.second)
			in := ct.Must(f.Inject(t.Context(), f.Selector("app=db"), faults.Fault{Delay: time.Second}))(t)
			ct.MoreHits(t, in)
			ct.Ends(t, f, c.want, c.says)
		})
	}
}

func TestAReleasedHoldOwesNoHitToALaterPod(t *testing.T) {
	f := open(t)
	hold := ct.Must(f.Inject(t.Context(), f.Selector("app=db").Future(), faults.Fault{Hold: true}))(t)
	deploy(t, f, "first", busy)
	insist.OK(t, hold.WaitHeld(t.Context(), time.Minute))
	insist.OK(t, hold.Release(t.Context()))
	deploy(t, f, "second", "")
	ct.Ends(t, f, report.Passed)
}

// Nothing here removes Kubernetes' own finalizer, so a namespace that has it stays as under a starved controller.
func TestEachVerdictOfANamespaceThatStays(t *testing.T) {
	const slow = `"spec": {"finalizers": ["kubernetes"]}`
	for name, c := range map[string]struct {
		patch     string
		latecomer bool
		want      report.Verdict
		says      string
	}{
		"Kubernetes is slow":   {slow, false, report.Passed, "is empty, but Kubernetes had not removed it after 3s"},
		"an object came late":  {slow, true, report.Dirty, "Terminating"},
		"it has a finalizer":   {slow + `, "metadata": {"finalizers": ["example.com/backup"]}`, false, report.Dirty, "finalizer example.com/backup"},
		"its spec has another": {`"spec": {"finalizers": ["kubernetes", "example.com/quota"]}`, false, report.Dirty, "finalizer example.com/quota"},
		"it cannot be emptied": {slow + `, "status": {"conditions": [{"type": "NamespaceDeletionContentFailure", "status": "True", "message": "a webhook refused"}]}`, false, report.Dirty, "a webhook refused"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			cluster := ct.Must(framework.Start(ctx, t.Name(), memsite.Provider(memsite.Serve(t)), framework.Out(t.TempDir()), framework.Budgets(cleanup.Budgets{Delete: 3 * time.Second})))(t)
			f := ct.Must(cluster.NewFixture(ctx, t.Name()))(t)
			api := f.Client().CoreV1()
			ct.Must(api.Namespaces().Patch(ctx, f.Namespace(), types.MergePatchType, []byte("{"+c.patch+"}"), metav1.PatchOptions{}))(t)
			insist.OK(t, f.Close(ctx))
			if c.latecomer {
				ct.Must(api.ConfigMaps(f.Namespace()).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "late"}}, metav1.CreateOptions{}))(t)
			}
			run, err := cluster.Close(ctx)
			ct.Earns(t, err, c.want)
			if said := fmt.Sprint(err, run.Tests[len(run.Tests)-1].Unchecked); !strings.Contains(said, c.says) {
				t.Errorf("want %q in:\n%s", c.says, said)
			}
		})
	}
}
