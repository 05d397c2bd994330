package scenarios

import (
	"testing"
	"time"

	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// The first pod ignores SIGTERM and has ten minutes of grace, so only a forced deletion replaces it in time.
func TestPodKillDeletesByForceAndSendsSIGTERM(t *testing.T) {
	ct.Parallel(t)
	ctx := t.Context()
	f := ct.Open(t)
	set := ct.Must(f.DeployFrom(ctx, framework.Files("testdata/stubborn.yaml")))(t).StatefulSet("stubborn")
	insist.OK(t, ct.Must(scenarios.Load("testdata/pod-kill.yaml", scenarios.Options{}))(t).Run(ctx, f))
	insist.OK(t, set.WaitReady(ctx, 2*time.Minute))
	ct.Until(t, "the old process to note SIGTERM", func() bool {
		_, err := f.Exec(ctx, set, "test", "-f", "/data/term")
		return err == nil
	})
	ct.Ends(t, f, report.Passed)
}
