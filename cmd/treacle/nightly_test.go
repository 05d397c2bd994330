package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/treacle-test/treacle/internal/outdir"
	"github.com/treacle-test/treacle/report"
)

// comparison is the script with which the nightly workflow compares a night with those before it.
func comparison(t *testing.T) string {
	t.Helper()
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	text, err := os.ReadFile("../../ci/workflows/nightly.yml")
	if err == nil {
		err = yaml.Unmarshal(text, &workflow)
	}
	for _, step := range workflow.Jobs["report"].Steps {
		if strings.HasPrefix(step.Name, "Compare") {
			return step.Run
		}
	}
	t.Fatalf("the workflow has no step that compares: %v", err)
	return ""
}

func TestASecondAttemptAtANightIsJudgedByItself(t *testing.T) {
	script := comparison(t)
	t.Chdir(t.TempDir())
	start := time.Now()
	save := func(dir, id string, hour time.Duration, problems ...report.Problem) {
		t.Setenv("TREACLE_RUN", id)
		if err := outdir.Save(filepath.FromSlash(dir), report.Test{Name: "commits", Start: start.Add(hour * time.Hour), Problems: problems}); err != nil {
			t.Fatal(err)
		}
	}
	failed := report.Problem{Verdict: report.Failed, Message: "a lost write"}
	save("history/99", "99", 0)
	save("history/100", "100", 24, failed) // the first attempt
	save("history/101", "101", 48, failed)
	compare := func() error {
		args, err := exec.Command("bash", "-e", "-c", `treacle() { echo "$@"; }`+"\n"+script).Output()
		if err != nil {
			t.Fatal(err)
		}
		root := rootCommand()
		root.SetArgs(strings.Fields(string(args)))
		root.SetOut(t.Output())
		return root.Execute()
	}
	save("shards/shard-1", "100", 25)
	if err := compare(); err != nil {
		t.Errorf("the second attempt passed, but: %v", err)
	}
	if run, err := report.Read("morning/report.json"); err != nil || run.ID != "100" || run.Verdict() != report.Passed || run.Trend.Earlier != 1 {
		t.Errorf("the morning's report is %+v, %v", run, err)
	}
	save("shards/shard-2", "100", 26, failed)
	if compare() == nil {
		t.Error("a failure in the second attempt is no regression")
	}
}
