package outdir

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func failedAt(name string, after time.Duration) report.Test {
	t := testAt(name, after)
	t.Problems = []report.Problem{{Verdict: report.Failed, Message: "a write was lost"}}
	return t
}

func open(t *testing.T, dir, suite string, tests ...report.Test) *Session {
	t.Helper()
	s, err := Open(dir, suite)
	insist.OK(t, err)
	for _, test := range tests {
		insist.OK(t, s.Save(test))
	}
	return s
}

func closesWith(t *testing.T, s *Session, want string) {
	t.Helper()
	if run, err := s.Close(); err != nil || run.String() != want {
		t.Errorf("the session closed with %q (%v), want %q", run, err, want)
	}
}

func reportSays(t *testing.T, dir, want string) {
	t.Helper()
	if run, err := report.Read(filepath.Join(dir, layout.ReportFile)); err != nil || run.String() != want {
		t.Errorf("the report says %q (%v), want %q", run, err, want)
	}
}

// startRun begins a run in another process, and returns once that has saved a failed test with evidence.
func startRun(t *testing.T, dir string) (kill func()) {
	t.Helper()
	child := exec.Command(os.Args[0], dir)
	child.Env = append(os.Environ(), "REPORT_TEST_LIVE=1")
	_, err := child.StdinPipe()
	insist.OK(t, err)
	out, err := child.StdoutPipe()
	insist.OK(t, err)
	insist.OK(t, child.Start())
	kill = func() {
		_ = child.Process.Kill()
		_ = child.Wait()
	}
	t.Cleanup(kill)
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the other run said %q", line)
	}
	return kill
}

// live keeps the session's lock from being collected.
var live *Session

func beginAndFail(dir string) error {
	var err error
	if live, err = Open(dir, "scenarios"); err != nil {
		return err
	}
	test := failedAt("first", 0)
	if test.Evidence, err = EvidenceDir(dir, test.Name); err != nil {
		return err
	}
	return live.Save(test)
}

func TestALiveRunKeepsItsRecordsAndADeadOneIsReplaced(t *testing.T) {
	dir := t.TempDir()
	kill := startRun(t, dir)
	for _, second := range []struct{ suite, id string }{{"scenarios", ""}, {"another suite", "another run"}} {
		t.Setenv(layout.RunVariable, second.id)
		closesWith(t, open(t, dir, second.suite), "no tests ran")
		reportSays(t, dir, "the run did not finish; 1 test: 1 failed")
		_, err := os.Stat(filepath.Join(dir, "first"))
		insist.OK(t, err)
	}
	kill()
	closesWith(t, open(t, dir, "scenarios", testAt("second", 0)), "1 test: 1 passed")
	reportSays(t, dir, "1 test: 1 passed")
	if _, err := os.Stat(filepath.Join(dir, "first")); err == nil {
		t.Error("the dead run's evidence is still there")
	}
}

func TestRunsThatOverlapShareAReportAndAreJudgedApart(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, "scenarios", failedAt("a", 0))
	second := open(t, dir, "scenarios", testAt("a", 1))
	joined := testAt("from another process", 2)
	joined.Suite = "scenarios"
	joined.Session = second.ID()
	insist.OK(t, Save(dir, joined))
	closesWith(t, second, "2 tests: 2 passed")
	closesWith(t, first, "1 test: 1 failed")
	reportSays(t, dir, "3 tests: 1 failed, 2 passed")
}

func TestAnotherSuitesDamagedRecordIsNotThisRuns(t *testing.T) {
	dir := t.TempDir()
	theirs := report.Test{Suite: "theirs", Name: "a", Start: epoch}
	insist.OK(t, layout.WriteAtomically(filepath.Join(dir, layout.RecordsDir, recordName(theirs)), []byte("{")))
	closesWith(t, open(t, dir, "ours", testAt("b", 0)), "1 test: 1 passed")
	reportSays(t, dir, "1 test: 1 passed; 1 unreadable record")
}

func TestARunOutlivesTheEmptyingOfItsDirectory(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, "scenarios", failedAt("a", 0))
	insist.OK(t, os.RemoveAll(dir))
	closesWith(t, s, "1 test: 1 failed")
	reportSays(t, dir, "1 test: 1 failed")
}

func TestEveryFormatSaysThatARunDidNotFinish(t *testing.T) {
	check := func(when, dir string) {
		t.Helper()
		for file, want := range map[string]string{
			"summary.md":      "## 💥 Treacle: the run did not finish",
			"report.html":     "<h1>The run did not finish",
			"junit.xml":       `<error type="broken" message="the run of scenarios did not finish`,
			layout.ReportFile: `"unfinished":[{"suite":"scenarios"`,
		} {
			if text := readText(t, dir, file); strings.Count(text, want) != 1 {
				t.Errorf("%s, %s does not say %q once", when, file, want)
			}
		}
	}
	dir := t.TempDir()
	kill := startRun(t, dir)
	check("during the run", dir)
	kill()
	_, err := report.Write(dir)
	insist.OK(t, err)
	check("written again after the kill", dir)

	bare := filepath.Join(t.TempDir(), "kept.json")
	insist.OK(t, os.Rename(filepath.Join(dir, layout.ReportFile), bare))
	for _, inputs := range [][]string{{dir}, {bare}, {dir, bare}} {
		out := t.TempDir()
		run, err := report.Merge(out, inputs...)
		if err != nil || run.Verdict() != report.Broken {
			t.Errorf("merging %v gave %s (%v)", inputs, run.Verdict(), err)
		}
		check("merged", out)
	}
}

func TestARunWithNoTestsIsNotGreen(t *testing.T) {
	dir := t.TempDir()
	closesWith(t, open(t, dir, "scenarios"), "no tests ran")
	if text := readText(t, dir, "summary.md"); strings.Contains(text, "✅") {
		t.Error(text)
	}
}
