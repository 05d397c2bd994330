package scenarios

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	_ "github.com/treacle-test/treacle/load/etcd"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// A soak draws from every kind. Otherwise the search has a hint, and a Redis that never syncs, so that no replay can be lucky.
func TestAnExplorationFindsThatRedisLosesWritesAndShrinksIt(t *testing.T) {
	ct.Parallel(t)
	args := []string{"testdata/everysec.yaml", "--for", "10m", "--seed", "1"}
	replays := testenv.Rounds(1, 3)
	if replays == 1 {
		args = append(args, "--only", "pause,powerLoss", "--replays", "1", "--var", "FSYNC=no")
	}
	test := treacle(t, "explore", report.Failed, args...)["exploring Redis that syncs every second"]
	found := test.Explored.Found
	if found == nil || len(found.Smallest) != 1 || found.Replays != replays || found.Failed == 0 || !strings.Contains(test.Explain(""), "acknowledged writes are lost") {
		t.Fatalf("it found %+v:\n%s", found, test.Explain(""))
	}
	if evidence, _ := filepath.Glob(filepath.Join(filepath.Dir(test.Rerun[2]), "exploring-*")); len(evidence) != 1 {
		t.Errorf("want the evidence of one replay, and have %q", evidence)
	}
	for _, replay := range treacleRun(t, report.Failed, test.Rerun[2:5]...) {
		if strings.HasPrefix(replay.Name, "Redis") && replay.Loads[0].Lost == 0 {
			t.Errorf("the file that it wrote fails otherwise:\n%s", replay.Explain(""))
		}
	}
}

func TestAnExplorationOfASoundEtcdRaisesNoAlarm(t *testing.T) {
	ct.Parallel(t)
	search := scenarios.Search{For: time.Duration(testenv.Rounds(10, 1200)) * time.Second}
	test, err := ct.Must(scenarios.LoadExploration("builtin:etcd-linearizable", scenarios.Options{}, search))(t).Run(t.Context(), ct.Cluster)
	insist.OK(t, err)
	t.Logf("%+v\n%q", test.Explored, test.Unchecked)
	tried := 0
	for _, c := range test.Explored.Covered {
		tried += c.Alone + c.Overlapping
	}
	if test.Explored.Schedules == 0 || tried < test.Explored.Schedules || len(test.Teardown) == 0 {
		t.Errorf("the record is %+v", test)
	}
}

func TestSerializableReadsOnAMemberThatIsCutOffAreCaught(t *testing.T) {
	ct.Parallel(t)
	for _, test := range treacleRun(t, report.Failed, "testdata/stale-etcd.yaml") {
		if v := test.Loads[0].History.Violation; v == nil || !strings.Contains(v.Summary, "read") || test.Loads[0].Lost > 0 {
			t.Fatalf("the violation is %+v:\n%s", v, test.Explain(""))
		}
		_, out := runCommand(t)
		if saved, _ := filepath.Glob(filepath.Join(out, test.Evidence, "history-etcd.jsonl")); len(saved) != 1 {
			t.Error("the evidence has no history")
		}
	}
}
