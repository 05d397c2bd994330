package audit_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/scan"
	"github.com/treacle-test/treacle/internal/command/audit"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

func TestMain(m *testing.M) { standin.Main(m) }

const data = "/var/lib/data"

func local(t *testing.T, repair bool, want report.Verdict, dirs ...string) audit.Result {
	t.Helper()
	result, err := audit.Local(t.Context(), dirs, repair)
	insist.OK(t, err)
	if result.Verdict != want {
		t.Fatalf("the verdict is %s, want %s:\n%s", result.Verdict, want, result)
	}
	return result
}

func golden(t *testing.T, name string, r audit.Result) {
	t.Helper()
	testenv.Golden(t, name, regexp.MustCompile(`(pid|process) \d+`).ReplaceAllString(r.String(), "$1 N"))
}

func TestRepairGoesOnUntilTheMachineIsClean(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	text, err := json.Marshal(local(t, false, report.Passed))
	insist.OK(t, err)
	testenv.Golden(t, "clean.json", string(text)+"\n")
	standin.Toda(t, c.PID, data, "all")
	golden(t, "found.txt", local(t, false, report.Dirty))
	golden(t, "repaired.txt", local(t, true, report.Passed))
}

func TestADisplacedVolumeStaysDirty(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	standin.Kill(standin.Toda(t, c.PID, data, "all"), unix.SIGKILL)
	golden(t, "displaced.txt", local(t, true, report.Dirty))
}

func TestRepairSparesALiveRunAndClearsADeadOne(t *testing.T) {
	helper := standin.Wrap(t, standin.NewContainer(t, "db-0"), "a")
	golden(t, "live.txt", local(t, true, report.Dirty))
	standin.Stop(t, helper)
	if left := local(t, true, report.Dirty).Findings; len(left) != 3 {
		t.Errorf("of a stopped run's helper, mount and marker, these are left: %v", left)
	}
	standin.Kill(helper, unix.SIGKILL)
	local(t, true, report.Passed)
}

func TestDirectories(t *testing.T) {
	t.Chdir(standin.Tmpfs(t))
	insist.OK(t, os.MkdirAll("my data/__chaosfs__\x1b[2J__", 0o755), os.Symlink("my data", "link"), os.WriteFile("file", nil, 0o644), os.Mkdir("dead", 0o755))
	for _, dir := range []string{"missing", "file", "file/below", ""} {
		if _, err := audit.Local(t.Context(), []string{dir}, false); verdict.Of(err) != report.Refused {
			t.Errorf("--dir %q: %v", dir, err)
		}
	}
	local(t, false, report.Passed)
	for _, dir := range []string{"my data", "./my data/", "link", "."} {
		if text := local(t, false, report.Dirty, dir).String(); strings.Contains(text, "\x1b") {
			t.Errorf("a name reached the terminal unescaped: %q", text)
		}
	}
	cwd, err := os.Getwd()
	insist.OK(t, err)
	standin.Toda(t, os.Getpid(), cwd+"/dead", "dead-mount")
	local(t, false, report.Dirty, "dead", "dead/below")
	local(t, true, report.Passed, "dead", "link")
}

func TestALookThatFailedIsBroken(t *testing.T) {
	target := audit.Target{Name: "kind cluster dev", Nodes: []audit.Node{{Name: "control-plane", Scan: scan.Run}}}
	target.Nodes = append(target.Nodes, audit.Node{Name: "worker", Scan: func(context.Context, residue.Request) (residue.Result, error) {
		return residue.Result{}, errors.New("the node is paused")
	}})
	target.Objects = func(context.Context) ([]report.Finding, error) { return nil, errors.New("connection refused") }
	result := audit.Run(t.Context(), target, false)
	if result.Verdict != report.Broken {
		t.Errorf("the verdict is %s", result.Verdict)
	}
	golden(t, "broken.txt", result)
}
