package styles_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/onsi/ginkgo/v2/types"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/clustertest/styles/testdata/acts"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// runSpecs returns how often Ginkgo itself has failed each spec that it ran.
func runSpecs(t *testing.T, start starter, focus string) (*child, map[string]int) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "ginkgo.json")
	c := start(t, ginkgo.command(t, focus, "-ginkgo.json-report="+file))
	c.exits(1)
	var suites []types.Report
	insist.OK(t, json.Unmarshal(ct.Must(os.ReadFile(file))(t), &suites))
	failures := map[string]int{}
	for _, spec := range suites[0].SpecReports.WithState(types.SpecStateFailureStates) {
		failures[spec.FullText()] = 1 + len(spec.AdditionalFailures)
	}
	return c, failures
}

func TestUncleanTeardownFailsTheSpecOnce(t *testing.T) {
	t.Parallel()
	c, failures := runSpecs(t, startInMemory, "teardown|outer")
	if want := map[string]int{"teardown asserted": 1, "teardown not asserted": 1, "teardown after a failure": 2, "outer fixture never begins": 1}; !maps.Equal(failures, want) {
		t.Errorf("Ginkgo counts the failures %v, want %v", failures, want)
	}
	reported(t, c.out, outcomes{
		"teardown asserted":        {"dirty"},
		"teardown not asserted":    {"dirty"},
		"teardown after a failure": {"failed: the answer was wrong", "dirty"},
		"(suite)":                  {`failed: "outer fixture never begins", outside a fixture: the outer set-up failed`},
	})
}

func TestOrderedContainerBlamesTheRightSpec(t *testing.T) {
	ct.Parallel(t)
	c, failures := runSpecs(t, start, "ordered")
	if want := map[string]int{"ordered leaks": 1, "ordered misses": 1, "ordered is refused": 1, "ordered overruns": 1}; !maps.Equal(failures, want) {
		t.Errorf("Ginkgo counts the failures %v, want %v", failures, want)
	}
	tests := reported(t, c.out, outcomes{
		"ordered injects":    nil,
		"ordered leaks":      {"dirty"},
		"ordered misses":     {"failed: hit nothing"},
		"ordered is refused": {"refused: nobody"},
		"ordered overruns":   {"failed: A spec timeout occurred"},
		"ordered writes":     nil,
	})
	tornDown(t, tests["ordered writes"])
	holds(t, "the rerun command", fmt.Sprint(tests["ordered leaks"].Rerun), "-ginkgo.focus=^TestChild ordered ")
}

func TestSkippingHidesNoLeak(t *testing.T) {
	t.Parallel()
	c := startInMemory(t, ginkgo.command(t, "skipped"))
	c.exits(1, `"skipped after a leak" was skipped, but`)
	reported(t, c.out, outcomes{"skipped after a leak": {"dirty"}})
}

func TestOwnFailureReachesTheRecord(t *testing.T) {
	t.Parallel()
	own, outside := startInMemory(t, plain.command(t, "TestOwn")), startInMemory(t, plain.command(t, "TestOutside"))
	own.exits(1, "child_test.go", "4 tests: 1 refused, 2 failed, 1 passed")
	tests := reported(t, own.out, outcomes{
		"TestOwn/plain":     {"failed: see the output of go test"},
		"TestOwn/recorded":  {"failed: the answer was 41"},
		"TestOwn/refused":   {"refused: nobody"},
		"TestOwn/recovered": nil,
	})
	if tests["TestOwn/plain"].Evidence == "" {
		t.Error("a test that failed through its plain T has no evidence")
	}
	outside.exits(1)
	reported(t, outside.out, outcomes{"TestOutside/passes": nil, "(suite)": {"failed: outside a fixture"}})
}

func TestClusterStartsOnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	for _, words := range [][]string{plain.command(t, "TestNeedsNoCluster"), ginkgo.command(t, "no such spec")} {
		start(t, words, "TREACLE_KIND=no-such-cluster").exits(0)
	}
}

func TestFeaturesOfAnE2ESuite(t *testing.T) {
	t.Parallel()
	c := startInMemory(t, plain.command(t, "TestFeatures"), acts.Mode+"=e2e")
	c.exits(1, acts.Residue, "this feature has no fixture")
	reported(t, c.out, outcomes{
		"TestFeatures/leaks":  {"dirty"},
		"TestFeatures/fails":  {"failed: the answer was wrong"},
		"TestFeatures/passes": nil,
	})
}
