package report

import (
	"encoding/xml"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// caveatedTest passed, with every kind of caveat.
func caveatedTest(start time.Time) Test {
	t := sampleTest("etcd on a cloud disk", start)
	t.Unchecked = []string{"load http has no read-back, so its writes were not checked"}
	t.Restarts = []Restart{{"etcd-0", "etcd", 2, "Error, exit code 1"}}
	volume := Finding{Kind: kindUnchecked, Name: "pvc-81f2", Detail: "the place of its files is not known"}
	t.Findings = []Finding{volume, volume}
	return t
}

func skippedAt(name string, after time.Duration) Test {
	t := testAt(name, after)
	t.Skipped = "needs three nodes"
	return t
}

func TestCaveatsStandBesideTheVerdict(t *testing.T) {
	passed := caveatedTest(epoch)
	dir := writeRun(t, t.TempDir(), "out", "", passed)
	_, row, _ := strings.Cut(readText(t, dir, "summary.md"), "| ✅ passed |")
	failed := passed
	failed.Problems = []Problem{{Failed, "too slow"}}
	for where, text := range map[string]string{
		"the summary's row":       row,
		"JUnit":                   readText(t, dir, "junit.xml"),
		"the page's first screen": look(t, dir, 1100, 400, false).FirstScreen,
		"a failure's explanation": failed.Explain(""),
	} {
		for _, want := range []string{
			"load http has no read-back", "pvc-81f2: the place of its files is not known",
			"the kill was a process crash, which proves nothing about fsync", "container etcd of pod etcd-0, 2 times (Error, exit code 1)",
		} {
			if strings.Count(text, want) != 1 {
				t.Errorf("%s does not say %q once:\n%s", where, want, text)
			}
		}
	}
	if got := testAt("no kill", 0).Caveats(); len(got) > 0 {
		t.Errorf("a test with nothing to add has the caveats %q", got)
	}
}

func TestASkipIsSkippedInEveryFormatAndHidesNoLeak(t *testing.T) {
	leaky := skippedAt("leaky", 2)
	leaky.Problems = []Problem{{Dirty, "a mount was left"}}
	for _, c := range []struct {
		tests    []Test
		verdict  Verdict
		exitCode int
		summary  string
		headline string
	}{
		{[]Test{skippedAt("a", 0)}, Skipped, 0, "➖ Treacle: 1 test: 1 skipped", "Every test was skipped"},
		{[]Test{testAt("a", 0), skippedAt("b", 1), testAt("c", 2)}, Passed, 0, "✅ Treacle: 3 tests: 1 skipped, 2 passed", "2 tests passed, 1 skipped"},
		{[]Test{skippedAt("a", 0), leaky}, Dirty, 3, "🧹 Treacle: 2 tests: 1 dirty, 1 skipped", "1 of 2 tests did not pass"},
	} {
		out := t.TempDir()
		run, err := Merge(out, writeRun(t, t.TempDir(), "run", "", c.tests...))
		insist.OK(t, err)
		if run.Verdict() != c.verdict || run.Verdict().ExitCode() != c.exitCode {
			t.Errorf("%s is %s, and exits %d", run, run.Verdict(), run.Verdict().ExitCode())
		}
		for file, phrases := range map[string][]string{
			"summary.md":  {c.summary, "| ➖ skipped |", "needs three nodes"},
			"report.html": {c.headline, `class="badge skipped"`, "needs three nodes"},
			"junit.xml":   {`<skipped message="needs three nodes">`},
		} {
			for _, want := range phrases {
				if !strings.Contains(readText(t, out, file), want) {
					t.Errorf("the %s of %q lacks %q", file, run, want)
				}
			}
		}
		var doc junitRun
		insist.OK(t, xml.Unmarshal([]byte(readText(t, out, "junit.xml")), &doc))
		if doc.Skipped != 1 || doc.Errors != 0 || doc.Failures != min(c.exitCode, 1) {
			t.Errorf("JUnit counts %+v for %q", doc.junitTotals, run)
		}
	}
}

func TestSkippingAFailingTestDoesNotFixIt(t *testing.T) {
	parent := t.TempDir()
	writeRun(t, parent, "monday", "", failedAt("a", 0))
	writeRun(t, parent, "tuesday", "", skippedAt("a", 24*time.Hour))
	run, err := Merge(t.TempDir(), parent)
	insist.OK(t, err)
	if got := run.Trend.Changes; len(got) != 1 || got[0].Kind != NewlySkipped || got[0].Detail != "failed when it last ran" {
		t.Errorf("the changes are %+v", got)
	}
}

func failedAt(name string, after time.Duration) Test {
	t := testAt(name, after)
	t.Problems = []Problem{{Failed, "a write was lost"}}
	return t
}
