package styles_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/site/node"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/clustertest/styles/testdata/acts"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/kindconfig"
	"github.com/treacle-test/treacle/report"
)

const cutShort = "broken: the run ended before this test did"

func (c *child) client() kubernetes.Interface {
	return ct.Must(kube.Connect(c.kubeconfig, ""))(c.t).Typed
}

// tornDown requires the record of a whole teardown.
func tornDown(t *testing.T, test report.Test) {
	t.Helper()
	if !slices.ContainsFunc(test.Teardown, func(s report.Stage) bool { return s.Name == "look again" }) {
		t.Errorf("the teardown of %s did not run to its end:\n%s", test.Name, test.Timings())
	}
}

func (c *child) namespaceIsGone(name string) bool {
	_, err := c.client().CoreV1().Namespaces().Get(c.t.Context(), name, metav1.GetOptions{})
	return apierrors.IsNotFound(err)
}

// endedWell requires the reports, every test's teardown, and that the posted namespace has gone.
func (c *child) endedWell(want outcomes) {
	c.t.Helper()
	for name, test := range reported(c.t, c.out, want) {
		if name != "(suite)" {
			tornDown(c.t, test)
		}
	}
	if namespace := c.posted("namespace"); !c.namespaceIsGone(namespace) {
		c.t.Errorf("namespace %s has outlived its run", namespace)
	}
}

func TestAbortByCtrlCWhileStalled(t *testing.T) {
	ct.Parallel(t)
	specs, tests := start(t, ginkgo.command(t, "abort hangs")), start(t, plain.command(t, "TestHangs"))
	for _, c := range []*child{specs, tests} {
		c.posted("namespace")
		c.signal(syscall.SIGINT)
	}
	specs.exits(1, "1 test: 1 broken")
	specs.endedWell(outcomes{"abort hangs": {"broken: Interrupted by User"}})
	tests.exits(1, "2 tests: 2 broken")
	tests.endedWell(outcomes{"TestHangs": {cutShort}, "(suite)": {"broken: stopped by a signal: interrupt"}})
}

// The children have half of the timeout to stall, and half to tear down. Either takes under a second of the processor.
func TestAbortAtTheDeadlineWhileStalled(t *testing.T) {
	t.Parallel()
	const timeout, late = "-test.timeout=1m", "broken: the run is out of time"
	specs, tests := startInMemory(t, ginkgo.command(t, "abort hangs", timeout)), startInMemory(t, plain.command(t, "TestHangs", timeout))
	specs.exits(1)
	specs.endedWell(outcomes{"abort hangs": {late}})
	tests.exits(1)
	tests.endedWell(outcomes{"TestHangs": {cutShort}, "(suite)": {late}})
}

func TestAbortByPanic(t *testing.T) {
	t.Parallel()
	specs, tests := startInMemory(t, ginkgo.command(t, "abort panics")), startInMemory(t, plain.command(t, "TestPanics"))
	specs.exits(1)
	specs.endedWell(outcomes{"abort panics": {"failed: boom"}})
	tests.exits(2, "panic: boom")
	tests.endedWell(outcomes{
		"TestPanics/culprit":   {"failed: plain/child_test.go"},
		"TestPanics/bystander": {cutShort},
		"(suite)":              {"broken: TestPanics/culprit panicked"},
	})
}

func TestAbortInSetUp(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mode         string
		specs, tests []string
	}{
		{"setup-fails", []string{"refused: no-such-operator.yaml"}, []string{"refused: no-such-operator.yaml"}},
		{"setup-panics", []string{"broken: no licence"}, []string{"broken: no licence"}},
		{"setup-hangs", []string{"broken: Interrupted by User"}, []string{"broken: stopped by a signal"}},
	} {
		t.Run(c.mode, func(t *testing.T) {
			mode := acts.Mode + "=" + c.mode
			for run, want := range map[*child][]string{
				startInMemory(t, ginkgo.command(t, "abort hangs"), mode): c.specs,
				startInMemory(t, plain.command(t, "TestHangs"), mode):    c.tests,
			} {
				if run.posted("namespace"); c.mode == "setup-hangs" {
					run.signal(syscall.SIGINT)
				}
				run.exits(1)
				run.endedWell(outcomes{"(suite)": want})
			}
		})
	}
	t.Run("own BeforeSuite fails", func(t *testing.T) {
		c := startInMemory(t, ginkgo.command(t, "abort hangs"), acts.Mode+"=own-fails")
		c.exits(1)
		reported(t, c.out, outcomes{"(suite)": {"broken: the chart did not install"}})
	})
}

func TestAbortBySIGKILL(t *testing.T) {
	ct.Parallel(t)
	c := start(t, plain.command(t, "TestHangs"))
	namespace := c.posted("namespace")
	pods := c.client().CoreV1().Pods(namespace)
	log := func() string {
		return string(ct.Must(pods.GetLogs("writer", &corev1.PodLogOptions{}).DoRaw(t.Context()))(t))
	}
	restarts := func() int32 {
		return ct.Must(pods.Get(t.Context(), "writer", metav1.GetOptions{}))(t).Status.ContainerStatuses[0].RestartCount
	}
	stalledAt := strings.Count(log(), "synced")
	before := restarts()

	c.signal(syscall.SIGKILL)
	defer c.removeDeadRun(namespace)
	c.exits(-1)
	ct.Until(t, "the writer to go on", func() bool { return strings.Count(log(), "synced") > stalledAt+3 })
	if other := strings.ReplaceAll(log(), "synced\n", ""); other != "" {
		t.Errorf("the writer complains: %s", other)
	}
	if restarts() != before {
		t.Error("the writer has restarted")
	}
	ct.Must(report.Write(c.out))(t)
	reported(t, c.out, outcomes{"TestHangs": {"broken: the test did not finish"}})
}

// removeDeadRun deletes a killed fixture's namespace. Its helpers must then exit by themselves, and a repair
// must remove the markers that they leave.
func (c *child) removeDeadRun(namespace string) {
	t := c.t
	ctx := t.Context()
	insist.OK(t, c.client().CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}))
	ct.Until(t, "the namespace to go", func() bool { return c.namespaceIsGone(namespace) })
	cluster := ct.Must(kindconfig.Open(ctx, ct.KindName()))(t)
	defer cluster.Close(ctx, false)
	for _, n := range ct.Must(node.Kind(ctx, cluster))(t) {
		host := ct.Must(node.Install(ctx, n, false))(t)
		defer host.Close(ctx)
		traces := func() []residue.Trace { return ct.Must(host.Scan(ctx, residue.Request{Owner: namespace}))(t).Traces }
		ct.Until(t, "the helper on "+n.Name()+" to exit", func() bool {
			return !slices.ContainsFunc(traces(), func(trace residue.Trace) bool { return trace.Kind == residue.Process })
		})
		ct.Must(host.Repair(ctx, traces()))(t)
		if left := traces(); len(left) > 0 {
			t.Errorf("%s still has %v", n.Name(), left)
		}
	}
}
