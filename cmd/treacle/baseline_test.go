package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/treacle-test/treacle/report"
)

var updateBaseline = flag.Bool("update-cli", false, "add new commands and flags to the baseline; a break is still refused")

// surface lists, a line each, what a script can rely on.
func surface(command *cobra.Command) []string {
	path := command.CommandPath()
	lines := []string{path}
	command.Flags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s %s, default %q", path, f.Name, f.Value.Type(), f.DefValue))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s is --%s", path, f.Shorthand, f.Name))
		}
	})
	for _, sub := range command.Commands() {
		lines = append(lines, surface(sub)...)
	}
	return lines
}

func missingFrom(have, want []string) []string {
	return slices.DeleteFunc(slices.Clone(want), func(line string) bool { return slices.Contains(have, line) })
}

func TestCommandLineKeepsItsBaseline(t *testing.T) {
	t.Setenv("TREACLE_OUT", "") // it is a default
	now := surface(rootCommand())
	for _, v := range []report.Verdict{report.Passed, report.Failed, report.Refused, report.Dirty, report.Broken} {
		now = append(now, fmt.Sprintf("exit code %d is %s", v.ExitCode(), v))
	}
	const file = "testdata/baseline.txt"
	stored, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	baseline := strings.FieldsFunc(string(stored), func(r rune) bool { return r == '\n' })
	if gone := missingFrom(now, baseline); len(gone) > 0 {
		t.Fatalf("scripts that were written for a release rely on:\n%s", strings.Join(gone, "\n"))
	}
	if *updateBaseline {
		if err := os.WriteFile(file, []byte(strings.Join(now, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if added := missingFrom(baseline, now); len(added) > 0 {
		t.Errorf("if these are to be kept for good, run: go test ./cmd/treacle -update-cli\n%s", strings.Join(added, "\n"))
	}

	root := rootCommand()
	root.RemoveCommand(root.Commands()[0])
	if len(missingFrom(surface(root), surface(rootCommand()))) == 0 {
		t.Error("the loss of a command goes unnoticed")
	}
}
