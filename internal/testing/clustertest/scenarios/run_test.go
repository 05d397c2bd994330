package scenarios

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// repeats are the scenarios whose workload, fault and steps each have another real test. Only a soak runs them.
var repeats = []string{
	"builtin:etcd-slow-leader", "builtin:etcd-scale-under-latency", "builtin:postgres-slow-wal",
	"builtin:etcd-power-loss",   // etcd-linearizable has the same cut
	"builtin:redis-stalled-aof", // TestAFileAsAGinkgoSpec runs it
	"../../../format/scenario/testdata/etcd.yaml",
}

// catalogue lists the scenarios to run. A new one is among them until it is named in repeats.
func catalogue() []string {
	files := slices.DeleteFunc(scenarios.Builtins(), func(file string) bool { return slices.Contains(repeats, file) })
	return append(files, repeats[:testenv.Rounds(0, len(repeats))]...)
}

// It runs nine etcd members at once and expects them to answer in time, so it leaves little room for others.
func TestCatalogue(t *testing.T) {
	ct.Occupy(t, 4) // It is the longest test, so it queues before the others.
	t.Parallel()
	files := catalogue()
	tests := treacleRun(t, report.Passed, append(files, "--parallel", "3")...)
	if len(tests) != len(files) {
		t.Fatalf("%d tests ran", len(tests))
	}
	for name, test := range tests {
		if len(test.Faults) == 0 || len(test.Loads) == 0 && !strings.Contains(name, "provisioner") {
			t.Errorf("%s has %d faults and %d loads", name, len(test.Faults), len(test.Loads))
		}
		for _, l := range test.Loads {
			if !l.ReadBack || l.Acknowledged == 0 {
				t.Errorf("%s did not read writes back: %+v", name, l)
			}
		}
	}
	if tests["etcd with a slow follower"].Name == "" {
		t.Error("the scenario that picks a member did not run")
	}
	for name, test := range tests {
		if strings.HasPrefix(name, "etcd with a slow ") && len(test.Faults[0].Claims) != 1 {
			t.Errorf("%s slowed %d members", name, len(test.Faults[0].Claims))
		}
	}
	if points := tests["etcd from fast disks to very slow ones"].Sweep.Points; len(points[0].Missed) > 0 || len(points[len(points)-1].Missed) == 0 {
		t.Errorf("the sweep should hold at first and break in the end: %+v", points)
	}
}

func TestChaosFiles(t *testing.T) {
	ct.Parallel(t)
	mended := filepath.Join(t.TempDir(), "three.yaml")
	three := ct.Must(os.ReadFile(samples + "three-documents.yaml"))(t)
	insist.OK(t, os.WriteFile(mended, []byte(strings.ReplaceAll(string(three), "[pwrite]", "[write]")), 0o600))
	tests := treacleRun(t, report.Passed, "--deploy", "testdata/store.yaml", "--for", "8s", "--parallel", "5",
		samples+"workflow.yaml", samples+"subdirectory.yaml", samples+"blade.yaml", samples+"old-export.yaml", mended)

	fired := func(name string, least time.Duration, where func(report.Calls) bool) report.Fault {
		fault := tests[name].Faults[0]
		for _, calls := range hits(fault) {
			// A call that the fault's removal woke has waited less.
			if !where(calls) || calls.Hits > 1 && calls.Delay.Max < least {
				t.Errorf("%s fired on %+v", name, calls)
			}
		}
		return fault
	}
	readsAndWrites := func(c report.Calls) bool { return c.Op == "read" || c.Op == "write" }
	if f := fired("flaky-disk", 150*time.Millisecond, readsAndWrites); !strings.Contains(f.Spec, "EIO") || !strings.Contains(f.Spec, "30%") {
		t.Errorf("the ChaosBlade fault is %s", f.Spec)
	}
	fired("legacy", 1500*time.Millisecond, readsAndWrites)
	if warnings := events(tests["legacy"], report.EventWarning, ""); len(warnings) != 2 {
		t.Errorf("the export's warnings are %v", warnings)
	}
	below := fired("slow-tables", 20*time.Millisecond, func(c report.Calls) bool { return strings.HasPrefix(c.Path, "primary/segment0/tables") })
	if below.End.Sub(below.Start) < 30*time.Second || len(events(tests["slow-tables"], report.EventWarning, "is a directory inside /data")) != 1 {
		t.Errorf("the subdirectory's fault lasted %v, with %v", below.End.Sub(below.Start), tests["slow-tables"].Timeline)
	}
	slow := fired("slow-then-kill", 80*time.Millisecond, func(report.Calls) bool { return true })
	kills := events(tests["slow-then-kill"], report.EventKill, "store-0")
	if len(kills) != 1 || kills[0].At.Sub(slow.Start) < 8*time.Second || kills[0].At.After(slow.End) || slow.End.Sub(slow.Start) < 30*time.Second {
		t.Errorf("the delay ran from %v to %v, and the kills were %v", slow.Start, slow.End, kills)
	}
	if faults := tests["three"].Faults; len(faults) != 3 {
		t.Errorf("three documents gave %d faults", len(faults))
	}
}

func TestBadFilesAreRefusedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	command, out := runCommand(t, "builtin:redis-stalled-aof", samples+"commented-out.yaml", samples+"three-documents.yaml", samples+"blade.yaml")
	text, _ := command.CombinedOutput()
	for _, phrase := range []string{"commented-out.yaml: it holds no document", `three-documents.yaml:17: methods: unknown operation "pwrite"; did you mean "write"?`, "blade.yaml: there is no workload"} {
		if !strings.Contains(string(text), phrase) {
			t.Errorf("the output lacks %q:\n%s", phrase, text)
		}
	}
	if _, err := os.Stat(out); command.ProcessState.ExitCode() != 2 || err == nil {
		t.Errorf("exit code %d; looking for the reports: %v", command.ProcessState.ExitCode(), err)
	}
}

func TestLostWritesAndABrokenSweepFail(t *testing.T) {
	ct.Parallel(t)
	tests := treacleRun(t, report.Failed, "testdata/forgetful.yaml", "testdata/sweep.yaml", "--parallel", "2", "--seed", "7")

	forgetful := tests["Redis with persistence off, killed"]
	if l := forgetful.Loads[0]; l.Lost == 0 || !strings.Contains(forgetful.Explain(""), l.LostKeys[0]) {
		t.Errorf("%d writes were lost, and the message is:\n%s", l.Lost, forgetful.Explain(""))
	}
	if want := []string{"treacle", "run", "testdata/forgetful.yaml", "--seed", "7"}; !slices.Equal(forgetful.Rerun[:5], want) {
		t.Errorf("the rerun command is %q", forgetful.Rerun)
	}
	sweep := tests["a sweep that breaks, holds and breaks again"]
	var missed []string
	for _, point := range sweep.Sweep.Points {
		missed = append(missed, strings.Join(point.Missed, ";"))
	}
	if !slices.Equal(missed, []string{"errorPercent at most 50", "", "errorPercent at most 50"}) {
		t.Errorf("the sweep missed %q", missed)
	}
	if len(sweep.Problems) != 1 || !strings.HasPrefix(sweep.Problems[0].Message, "at DELAY=3s") || len(events(sweep, report.EventDeploy, "")) != 1 {
		t.Errorf("want one deployment, and one problem, at 3s:\n%s", sweep.Explain(""))
	}
}

func TestPostgreSQLWithoutFsyncLosesWritesToAPowerCut(t *testing.T) {
	ct.Parallel(t)
	test := treacleRun(t, report.Failed, "builtin:postgres-power-loss", "--var", "FSYNC=off")["PostgreSQL when it loses power"]
	if l, said := test.Loads[0], test.Explain(""); l.Lost == 0 || !strings.Contains(said, l.LostKeys[0]) || !strings.Contains(said, "data-postgres-0 lost") {
		t.Errorf("%d writes were lost, and the message is:\n%s", l.Lost, said)
	}
}

func TestInterruptStillTearsDownAndReports(t *testing.T) {
	ct.Parallel(t)
	command, out := runCommand(t, samples+"old-export.yaml", samples+"blade.yaml", "--deploy", "testdata/store.yaml", "--for", "3m")
	stdout := ct.Must(command.StdoutPipe())(t)
	insist.OK(t, command.Start())
	lines := bufio.NewScanner(stdout)
	for lines.Scan() && !strings.Contains(lines.Text(), "delay 1.5s") {
		t.Log(lines.Text())
	}
	insist.OK(t, command.Process.Signal(os.Interrupt))
	t.Logf("%s", ct.Must(io.ReadAll(stdout))(t))
	if _ = command.Wait(); command.ProcessState.ExitCode() != report.Broken.ExitCode() {
		t.Errorf("it ended with %v", command.ProcessState)
	}
	tests := reports(t, out)
	stopped := tests["legacy"]
	if !strings.Contains(stopped.Explain(""), "was stopped") || !strings.Contains(stopped.Timings(), "look again") || len(stopped.Findings) > 0 {
		t.Errorf("the running test:\n%s\n%s", stopped.Explain(""), stopped.Timings())
	}
	if next := tests["flaky-disk"].Explain(""); !strings.Contains(next, "did not start") {
		t.Errorf("the next test: %s", next)
	}
}
