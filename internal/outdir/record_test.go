package outdir

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func TestMain(m *testing.M) {
	if suite := os.Getenv("REPORT_TEST_SUITE"); suite != "" {
		if err := runSuite(os.Args[1], suite); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	if os.Getenv("REPORT_TEST_LIVE") != "" {
		fmt.Println(beginAndFail(os.Args[1]))
		_, _ = io.Copy(io.Discard, os.Stdin) // until the parent kills it, or ends
		return
	}
	os.Unsetenv(layout.RunVariable)
	os.Exit(m.Run())
}

func TestProcessesShareADirectoryAndASecondRunReplacesTheFirst(t *testing.T) {
	dir := t.TempDir()
	for range 2 {
		var group errgroup.Group
		for i := range 4 {
			group.Go(func() error {
				suite := exec.Command(os.Args[0], dir)
				suite.Env, suite.Stdout = append(os.Environ(), fmt.Sprint("REPORT_TEST_SUITE=suite", i)), os.Stdout
				return suite.Run()
			})
		}
		insist.OK(t, group.Wait())
		run, err := report.Read(filepath.Join(dir, layout.ReportFile))
		insist.OK(t, err)
		if want := "8 tests: 4 failed, 4 passed"; run.String() != want {
			t.Fatalf("got %q, want %q", run, want)
		}
		want := []string{".report.lock", "junit.xml", "report.html", "report.json", "summary.md", "tests"}
		for _, test := range run.Tests {
			want = append(want, test.Evidence)
		}
		slices.Sort(want)
		if diff := cmp.Diff(want, namesIn(t, dir)); diff != "" {
			t.Errorf("each test should have its own evidence, and nothing else be left (-want +got):\n%s", diff)
		}
	}
}

func namesIn(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	insist.OK(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

func TestOpenKeepsOtherSuitesOfTheSameRunOnly(t *testing.T) {
	dir := writeRun(t, t.TempDir(), "out", "monday", testAt("a", 0))
	for _, step := range []struct {
		id   string
		want int
	}{{"", 1}, {"monday", 1}, {"tuesday", 0}} {
		t.Setenv(layout.RunVariable, step.id)
		closesWith(t, open(t, dir, "another suite"), "no tests ran")
		if run, err := report.Read(filepath.Join(dir, layout.ReportFile)); err != nil || len(run.Tests) != step.want {
			t.Errorf("after Open in run %q: %v, %v; want %d tests", step.id, run, err, step.want)
		}
	}
}

func TestOpenRemovesOnlyItsOwn(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "out")
	theirs := []string{filepath.Join(parent, "sibling", "file"), filepath.Join(dir, layout.RecordsDir, "fixture.json")}
	for _, path := range theirs {
		insist.OK(t, layout.WriteAtomically(path, []byte("keep")))
	}
	for _, evidence := range []string{"../sibling", "..", ".", layout.RecordsDir, parent} {
		insist.OK(t, Save(dir, report.Test{Name: evidence, Start: epoch, Evidence: evidence}))
	}
	closesWith(t, open(t, dir, ""), "no tests ran")
	for _, path := range theirs {
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
	if names := namesIn(t, filepath.Join(dir, layout.RecordsDir)); len(names) != 1 {
		t.Errorf("records were left: %v", names)
	}
}

func TestSavingAgainReplacesAndRepeatingAdds(t *testing.T) {
	placeholder := report.Test{Name: "a", Start: epoch, Problems: []report.Problem{{Verdict: report.Broken, Message: "did not finish"}}}
	dir := writeRun(t, t.TempDir(), "out", "", placeholder, report.Test{Name: "a", Start: epoch}, report.Test{Name: "a", Start: epoch.Add(1)})
	if run, err := report.Write(dir); err != nil || run.String() != "2 tests: 2 passed" {
		t.Errorf("got %v, %v", run, err)
	}
	if err := Save(dir, report.Test{Name: "no start"}); err == nil {
		t.Error("a record with no start was saved")
	}
}

func TestADamagedRecordBreaksTheRunUntilItsSuiteRunsAgain(t *testing.T) {
	tests := []report.Test{testAt("a", 0), testAt("b", 0)}
	dir := writeRun(t, t.TempDir(), "out", "", tests...)
	insist.OK(t, os.Truncate(filepath.Join(dir, layout.RecordsDir, recordName(tests[0])), 100))
	run, err := report.Write(dir)
	if err != nil || run.Verdict() != report.Broken || run.String() != "1 test: 1 passed; 1 unreadable record" {
		t.Fatalf("got %v (%s), %v", run, run.Verdict(), err)
	}
	for _, file := range []string{layout.ReportFile, "junit.xml", "summary.md", "report.html"} {
		if !strings.Contains(readText(t, dir, file), recordName(tests[0])) {
			t.Errorf("%s does not name the damaged record", file)
		}
	}
	closesWith(t, open(t, dir, tests[0].Suite), "no tests ran")
	if run, err := report.Write(dir); err != nil || run.String() != "no tests ran" {
		t.Errorf("after Open: %v, %v", run, err)
	}
}

func TestNamesStayInsideTheDirectory(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "a", "b")
	names := []string{"<b>\n$(x) `y`", "../x", "/x", "..", "x", "X", "tests", "report.json", "-rf", "日本語", "\x00", strings.Repeat("long ", 200)}
	for _, name := range names {
		evidence, err := EvidenceDir(dir, name)
		if err != nil || !layout.IsEvidenceName(evidence) || evidence[0] == '-' {
			t.Errorf("EvidenceDir(%q) = %q, %v", name, evidence, err)
		}
		insist.OK(t, Save(dir, report.Test{Name: name, Start: epoch}))
	}
	if got := len(namesIn(t, filepath.Join(dir, layout.RecordsDir))); got != len(names) {
		t.Errorf("%d records for %d names", got, len(names))
	}
	if got := slices.Concat(namesIn(t, parent), namesIn(t, filepath.Dir(dir))); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("something was written outside: %v", got)
	}
}

func readText(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	insist.OK(t, err)
	return string(data)
}

// runSuite is what one package of `go test ./...` does.
func runSuite(dir, suite string) error {
	s, err := Open(dir, suite)
	if err != nil {
		return err
	}
	for _, test := range []report.Test{testAt("a", time.Since(epoch)), failedAt("b", time.Since(epoch))} {
		if test.Evidence, err = EvidenceDir(dir, test.Name); err != nil {
			return err
		}
		if err := s.Save(test); err != nil {
			return err
		}
	}
	_, err = s.Close()
	return err
}

var epoch = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

func testAt(name string, after time.Duration) report.Test {
	return report.Test{Suite: "suite", Name: name, Start: epoch.Add(after)}
}

// writeRun leaves a finished run with an ID in a new directory of parent.
func writeRun(t *testing.T, parent, name, id string, tests ...report.Test) string {
	t.Helper()
	t.Setenv(layout.RunVariable, id)
	dir := filepath.Join(parent, name)
	for _, test := range tests {
		insist.OK(t, Save(dir, test))
	}
	_, err := report.Write(dir)
	insist.OK(t, err)
	return dir
}
