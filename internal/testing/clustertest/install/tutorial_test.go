package install_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// tutorialBlock matches a file that the reader saves, or else commands that the reader runs.
var tutorialBlock = regexp.MustCompile("(?s)Save this as `([^`]+)`:\n\n```\\w+\n(.*?)```|```sh\n(.*?)```")

// TestTheTutorial follows the page from top to bottom.
func TestTheTutorial(t *testing.T) {
	page := ct.Must(os.ReadFile(filepath.Join(checkout(t), "docs/tutorial.md")))(t)
	sh := newShell(t).with("TREACLE="+checkout(t), "GOPROXY=off", "GOSUMDB=off")
	runs := [][]report.Verdict{{report.Passed}, {report.Failed}, {report.Passed, report.Passed}}

	for _, block := range tutorialBlock.FindAllStringSubmatch(string(page), -1) {
		name := block[1]
		commands := block[3]
		switch {
		case name != "":
			insist.OK(t, os.WriteFile(filepath.Join(sh.dir, name), []byte(block[2]), 0o644))
		case !strings.Contains(commands, "go test"):
			sh.dir = sh.run(t, commands+"pwd")
		case len(runs) == 0:
			t.Fatalf("the tutorial has a run with no expected verdicts:\n%s", commands)
		default:
			sh.earns(t, commands, runs[0])
			runs = runs[1:]
		}
	}
	if len(runs) > 0 {
		t.Errorf("%d of the tutorial's runs were not found", len(runs))
	}
}

// earns runs commands that end in go test, and requires these verdicts. A failure must be one of lost writes.
func (sh shell) earns(t *testing.T, commands string, want []report.Verdict) {
	t.Helper()
	fails := slices.Contains(want, report.Failed)
	if fails {
		commands = "! " + commands
	}
	out := sh.run(t, commands)
	t.Logf("%s%s", commands, out)

	var got []report.Verdict
	for _, test := range ct.Must(report.Read(filepath.Join(sh.dir, "artifacts/report.json")))(t).Tests {
		got = append(got, test.Verdict())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the verdicts are %v, want %v", got, want)
	}
	if fails && !strings.Contains(out, "acknowledged writes are lost") {
		t.Fatal("the failure names no lost write")
	}
}
