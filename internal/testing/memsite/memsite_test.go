package memsite_test

import (
	"testing"
	"time"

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
