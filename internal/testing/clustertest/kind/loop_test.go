package kind

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/helm"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/kindconfig"
)

// setUp is a whole run that has a set-up and no test. It returns what the run printed.
func setUp(t *testing.T, cluster *kindconfig.Cluster, source framework.Source, options ...framework.Option) string {
	t.Helper()
	var said strings.Builder
	options = append(options, framework.Out(t.TempDir()), framework.Progress(&said), framework.Attach())
	provider := framework.Kind(kindconfig.Name(cluster.Name()), kindconfig.LoadImages("treacle-hello:test"))
	suite := ct.Must(framework.Start(t.Context(), "loop", provider, options...))(t)
	_, err := suite.DeployFrom(t.Context(), source)
	_, closeErr := suite.Close(t.Context())
	insist.OK(t, errors.Join(err, closeErr))
	return said.String()
}

// checkReuse shows on a real API server what a stamp relies on: an edit takes a field from its manager.
func checkReuse(t *testing.T, cluster *kindconfig.Cluster) {
	g := NewWithT(t)
	pod := func() string {
		return ct.Must(kubectl(t.Context(), cluster, "", "-n", "loop-operator", "get", "pods", "-o", "jsonpath={.items[*].metadata.uid}"))(t)
	}
	run := func(options ...framework.Option) string {
		return setUp(t, cluster, framework.Files("testdata/loop/operator.yaml"), options...)
	}
	run(framework.ReuseSetup())
	first := pod()
	g.Expect(first).NotTo(BeEmpty())
	g.Expect(run(framework.ReuseSetup())).To(ContainSubstring("reusing the set-up"))
	g.Expect(pod()).To(Equal(first))

	ct.Must(kubectl(t.Context(), cluster, "", "-n", "loop-operator", "patch", "configmap", "settings", "-p", `{"data": {"level": "2"}}`))(t)
	g.Expect(run(framework.ReuseSetup())).To(ContainSubstring("because configmaps/settings has been edited"))
	g.Expect(pod()).NotTo(Equal(first))

	g.Expect(run()).To(ContainSubstring("has not asked to reuse it"))
	g.Expect(kubectl(t.Context(), cluster, "", "get", "namespaces,clusterroles", "-o", "name")).NotTo(ContainSubstring("loop-operator"))
}

func checkChartReuse(t *testing.T, cluster *kindconfig.Cluster) {
	g := NewWithT(t)
	pods := func() string {
		return ct.Must(kubectl(t.Context(), cluster, "", "get", "pods", "-A", "-l", "app=loop-chart", "-o", "jsonpath={.items[*].metadata['labels.level','uid']}"))(t)
	}
	run := func(level int, options ...framework.Option) string {
		return setUp(t, cluster, helm.Chart("testdata/loop/chart", helm.Values(map[string]any{"level": level})), options...)
	}
	g.Expect(run(1, framework.ReuseSetup())).To(ContainSubstring("uses the loaded image"))
	first := pods()
	g.Expect(first).To(MatchRegexp(`^1 \S+$`))
	g.Expect(run(1, framework.ReuseSetup())).To(ContainSubstring("reusing the set-up"))
	g.Expect(pods()).To(Equal(first))

	g.Expect(run(2, framework.ReuseSetup())).NotTo(ContainSubstring("reusing the set-up"))
	g.Expect(pods()).To(MatchRegexp(`^2 \S+$`))

	run(2)
	g.Expect(pods()).To(BeEmpty())
	g.Expect(kubectl(t.Context(), cluster, "", "get", "clusterroles,secrets", "-A", "-o", "name")).NotTo(ContainSubstring("loop-chart"))
}

// BenchmarkSecondRun times the treacle command from its start to the first step of a scenario.
func BenchmarkSecondRun(b *testing.B) {
	bench := newBench(b)
	bench.importHello("treacle-hello:loop")
	treacle := ct.Treacle(b)
	firstStep := func() (seconds float64) {
		cmd := exec.Command(treacle, "run", filepath.Join("testdata", "loop", "scenario.yaml"), "--kind", "loop", "--keep", "--reuse-setup", "--out", b.TempDir())
		cmd.Stderr = os.Stderr
		lines := bufio.NewScanner(ct.Must(cmd.StdoutPipe())(b))
		start := time.Now()
		insist.OK(b, cmd.Start())
		var said strings.Builder
		for lines.Scan() {
			fmt.Fprintf(&said, "%5.2f %s\n", time.Since(start).Seconds(), lines.Text())
			if seconds == 0 && strings.Contains(lines.Text(), "observ") {
				seconds = time.Since(start).Seconds()
			}
		}
		if err := cmd.Wait(); err != nil || seconds == 0 {
			b.Fatalf("%v\n%s", err, &said)
		}
		b.Log("\n", &said)
		return seconds
	}
	first := firstStep()
	later := []float64{firstStep(), firstStep(), firstStep()}
	slices.Sort(later)
	fmt.Printf("to the first step: a first run %.1f s, later ones %.1f s\n", first, later)
	testenv.AtMost(b, "a second run to its first step, median", later[1], 3, "s")
}
