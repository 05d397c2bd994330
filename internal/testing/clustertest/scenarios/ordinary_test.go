package scenarios

import (
	"testing"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// Each file has its right result on its first line. A fault that hit nothing would fail the teardown.
func TestOrdinaryFilesPass(t *testing.T) {
	t.Parallel()
	const dir = "testdata/ordinary/"
	for _, c := range []struct {
		file, deploy string
		faults       int
		warning      string
	}{
		{file: "orphans-of-custom-set.yaml"},
		{file: "named-volumes.yaml", faults: 2, warning: `duplicate key "storageClassName"`},
		{file: "scratch-volume-emptydir.chaos.yaml", deploy: "scratch-volume-emptydir.workload.yaml", faults: 1},
		{
			file: "selector-matches-pod-without-volume.chaos.yaml", deploy: "selector-matches-pod-without-volume.workload.yaml",
			faults: 1, warning: "the fault is not put on proxy-",
		},
	} {
		t.Run(c.file, func(t *testing.T) {
			ct.Parallel(t)
			var options scenarios.Options
			if c.deploy != "" {
				options.Deploy = []string{dir + c.deploy}
			}
			s := ct.Must(scenarios.Load(dir+c.file, options))(t)
			f := ct.Open(t, s.FixtureOptions()...)
			insist.OK(t, s.Run(t.Context(), f))
			ct.Ends(t, f, report.Passed)
			test := f.Record()
			if len(test.Faults) != c.faults || c.warning != "" && len(events(test, report.EventWarning, c.warning)) != 1 {
				t.Errorf("the record has the faults %+v, and the timeline %v", test.Faults, test.Timeline)
			}
		})
	}
}
