package report

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func testAt(name string, after time.Duration) Test { return Test{Name: name, Start: epoch.Add(after)} }

func TestShardsAreToldFromRuns(t *testing.T) {
	type shard struct {
		id   string
		test Test
	}
	const h = time.Hour
	for name, c := range map[string]struct {
		shards         []shard
		tests, earlier int
	}{
		"one ID, a day apart":     {[]shard{{"1", testAt("a", 0)}, {"1", testAt("b", 24*h)}}, 2, 0},
		"two IDs, a minute apart": {[]shard{{"1", testAt("a", 0)}, {"2", testAt("b", time.Minute)}}, 1, 1},
		"across midnight":         {[]shard{{"", testAt("a", -3*h)}, {"", testAt("b", 0)}}, 2, 0},
		"a day apart":             {[]shard{{"", testAt("a", 0)}, {"", testAt("b", 24*h)}}, 1, 1},
		"the same tests again":    {[]shard{{"", testAt("a", 0)}, {"", testAt("b", 0)}, {"", testAt("a", h)}, {"", testAt("b", h)}}, 2, 1},
		"a copy":                  {[]shard{{"", testAt("a", 0)}, {"", testAt("a", 0)}}, 1, 0},
		"a shard run again":       {[]shard{{"1", testAt("a", 0)}, {"1", testAt("a", h)}}, 2, 0},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			for i, s := range c.shards {
				writeRun(t, parent, string(rune('z'-i)), s.id, s.test)
			}
			// The second merge must not read the first's output.
			for range 2 {
				run, err := Merge(filepath.Join(parent, "merged"), parent)
				insist.OK(t, err)
				if len(run.Tests) != c.tests || run.Trend.Earlier != c.earlier {
					t.Errorf("%v after %d runs; want %d tests after %d", run, run.Trend.Earlier, c.tests, c.earlier)
				}
			}
		})
	}
}

func TestMergeKeepsWhatAnAbortedRunFinished(t *testing.T) {
	placeholder := testAt("b", 0)
	placeholder.Problems = []Problem{{Broken, "did not finish"}}
	parent := t.TempDir()
	stale := writeRun(t, parent, "stale", "", testAt("a", 0), placeholder)
	insist.OK(t, save(stale, testAt("b", 0)))
	insist.OK(t, save(stale, testAt("c", 0)))
	insist.OK(t, save(filepath.Join(parent, "unwritten"), testAt("d", 0)))
	if run, err := Merge(t.TempDir(), parent); err != nil || run.String() != "4 tests: 4 passed" {
		t.Errorf("got %v, %v", run, err)
	}
}

func TestARunThatFinishedNothingIsStillTheLatest(t *testing.T) {
	parent := t.TempDir()
	writeRun(t, parent, "yesterday", "", Test{Name: "a", Start: time.Now().Add(-24 * time.Hour)})
	insist.OK(t, layout.WriteAtomically(filepath.Join(parent, "today", layout.MarkerName("", "a")), []byte(`{"session": "a"}`)))
	_, writeErr := Write(filepath.Join(parent, "today"))
	insist.OK(t, writeErr)
	run, err := Merge(t.TempDir(), parent)
	insist.OK(t, err)
	if len(run.Tests) != 0 || len(run.Trend.Changes) != 1 || run.Trend.Changes[0].Kind != Missing {
		t.Errorf("got %v with %v", run, run.Trend.Changes)
	}
}

func TestMergeNamesWhatItCannotRead(t *testing.T) {
	parent, out, empty := t.TempDir(), t.TempDir(), t.TempDir()
	damaged := filepath.Join(writeRun(t, parent, "damaged", "", testAt("a", 0)), layout.ReportFile)
	insist.OK(t, os.Truncate(damaged, 20))
	newer := filepath.Join(parent, "newer", layout.ReportFile)
	insist.OK(t, layout.WriteAtomically(newer, []byte(`{"format": 7}`)))
	run, err := Merge(out, parent, empty, "absent")
	insist.OK(t, err)
	if len(run.Tests) != 1 || len(run.Trend.Unreadable) != 4 {
		t.Errorf("got %v and %v; want the damaged run's record, and four names", run, run.Trend.Unreadable)
	}
	for _, want := range []string{damaged + ": damaged", newer + ": format 7 is newer", empty + ": holds no report.json", "absent: no such file"} {
		for _, file := range []string{"report.html", "summary.md"} {
			if !strings.Contains(strings.ReplaceAll(readText(t, out, file), `\`, ""), want) {
				t.Errorf("%s does not say %q", file, want)
			}
		}
	}
	if _, err := Merge(out, newer); err == nil || !strings.Contains(err.Error(), newer) {
		t.Errorf("with nothing to merge: %v", err)
	}
}

func TestMergeGathersEvidenceAndNothingElse(t *testing.T) {
	parent, out := t.TempDir(), t.TempDir()
	insist.OK(t, layout.WriteAtomically(filepath.Join(parent, "private", "log"), []byte("private")))
	for _, name := range []string{"a", "b"} {
		test, outside, linked := testAt(name, 0), testAt("outside "+name, 1), testAt("linked "+name, 1)
		test.Evidence, outside.Evidence, linked.Evidence = "same", "../private", "link"
		dir := writeRun(t, parent, name, "", test, outside, linked)
		insist.OK(t, layout.WriteAtomically(filepath.Join(dir, "same", "log"), []byte(name)))
		insist.OK(t, os.Symlink("../private", filepath.Join(dir, "link")))
	}
	bare := filepath.Join(t.TempDir(), layout.ReportFile)
	insist.OK(t, layout.WriteAtomically(bare, []byte(readText(t, parent, "a", layout.ReportFile))))
	for _, inputs := range [][]string{{bare, parent}, {parent, bare}, {out}, {parent, out}} {
		run, err := Merge(out, inputs...)
		insist.OK(t, err)
		if len(run.Tests) != 6 {
			t.Fatalf("merging %v gave %v", inputs, run)
		}
		for i, test := range run.Tests {
			if i < 2 && readText(t, out, test.Evidence, "log") != test.Name || i >= 2 && test.Evidence != "" {
				t.Errorf("%q has the wrong evidence, %q", test.Name, test.Evidence)
			}
		}
	}
}

func TestAnOutlineHasWhatATrendUses(t *testing.T) {
	tests := append(sampleTests(epoch), testAt(`"series":[ is only a name ]`, time.Hour))
	data, err := renderJSON(Run{Format: Format, Tests: tests})
	insist.OK(t, err)
	// A later release may put a list in a sample.
	for _, data := range [][]byte{data, bytes.ReplaceAll(data, []byte(`"widthNs"`), []byte(`"new":[1],"widthNs"`))} {
		outline, err := decodeRun(data, unmarshalOutline)
		insist.OK(t, err)
		for i, want := range tests {
			got := outline.Tests[i]
			if got.recordName() != want.recordName() || got.Verdict() != want.Verdict() || got.recovery() != want.recovery() || got.teardownTime() != want.teardownTime() {
				t.Errorf("the outline of %q is %+v", want.Name, got)
			}
		}
	}
}
