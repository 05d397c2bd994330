package scenarios

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	_ "github.com/treacle-test/treacle/load/redis"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

func TestEveryStep(t *testing.T) {
	ct.Parallel(t)
	s := ct.Must(scenarios.Load("testdata/steps.yaml", scenarios.Options{}))(t)
	f := ct.Open(t, s.FixtureOptions()...)
	insist.OK(t, s.Run(t.Context(), f))
	classes := ct.Must(f.Client().SchedulingV1().PriorityClasses().List(t.Context(), metav1.ListOptions{LabelSelector: "from=scenario-setup"}))(t)
	if len(classes.Items) != 1 || classes.Items[0].Name == f.Namespace() {
		t.Errorf("the setup should be there once, and be the suite's: %v", classes.Items)
	}
	ct.Ends(t, f, report.Passed)
	for _, fault := range f.Record().Faults {
		if len(fault.Claims) == 0 || fault.Claims[0].Name != fault.Claims[len(fault.Claims)-1].Name || fault.Name == "slow" && fault.Claims[0].Name != "data-store-1" {
			t.Errorf("%s went to %+v", fault.Name, fault.Claims)
		}
	}
}

func TestEveryMissIsReported(t *testing.T) {
	ct.Parallel(t)
	s := ct.Must(scenarios.Load("testdata/misses.yaml", scenarios.Options{}))(t)
	f := ct.Clean(t, s.FixtureOptions()...)
	ct.Earns(t, s.Run(t.Context(), f), report.Failed,
		`misses.yaml:9: ["false"] in pod store-0`,
		"succeeded in pod store-0, and was expected to fail",
		`printed "red\n", with no match for "blue"`,
		"misses.yaml:13: expected restarts at most 0, but it was 1",
		"expected ready at least 1, but it was 0",
		"expected hits of slow at least 1000000",
		"the claims to number 0",
		"claim data-store-0 to be deleted",
		"claim other to be bound",
		"StatefulSet store to have no orphans",
		"replaces an earlier claim of this name",
		"misses.yaml:20: waiting for pod/store-0 to be gone",
	)
	if reached := events(f.Record(), report.EventStep, "unreached"); len(reached) > 0 {
		t.Errorf("a step ran after a wait had failed: %v", reached)
	}
}

func TestATargetThatMatchesNothingIsRefused(t *testing.T) {
	ct.Parallel(t)
	s := ct.Must(scenarios.Load(samples+"blade.yaml", scenarios.Options{}))(t)
	err := s.Run(t.Context(), ct.Clean(t))
	if ct.Earns(t, err, report.Refused, "app=store", "no pod matches"); strings.Contains(err.Error(), "stopped") {
		t.Error(err)
	}
}

func TestAFileAsAGinkgoSpec(t *testing.T) {
	shared := os.Getenv(sharedCluster)
	if shared == "" { // Ginkgo exits if `go test` has -parallel, so it gets a process of its own
		ct.Parallel(t)
		command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-ginkgo.no-color")
		command.Env = append(os.Environ(), sharedCluster+"="+string(ct.Cluster.Share()))
		if out, err := command.CombinedOutput(); err != nil || !strings.Contains(string(out), "1 Passed") {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	suite := spec.NewSuite(framework.Join([]byte(shared)), framework.Out(t.TempDir()))
	s := ct.Must(scenarios.Load("builtin:redis-stalled-aof", scenarios.Options{}))(t)
	ginkgo.Describe(s.Name(), func() {
		f := suite.Fixture(s.FixtureOptions()...)
		ginkgo.It("passes", func(ctx ginkgo.SpecContext) { gomega.Expect(s.Run(ctx, f.Framework())).To(gomega.Succeed()) })
	})
	suite.Run(t)
}
