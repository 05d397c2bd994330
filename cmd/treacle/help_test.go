package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/shlex"
	"github.com/spf13/cobra"
)

// execute returns what a command line prints, and its error.
func execute(args ...string) (string, error) {
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.Execute()
	return out.String(), err
}

// invocation finds the program's arguments in a line of shell, up to the next operator.
var invocation = regexp.MustCompile(`(?:^|[ (])treacle((?: +(?:'[^']*'|"[^"]*"|[^\s|&<>();]+))+)`)

func TestEveryCommandHasHelpWhoseExamplesParse(t *testing.T) {
	var walk func(*cobra.Command)
	walk = func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		help, err := execute(append(strings.Fields(path)[1:], "--help")...)
		if err != nil || cmd.Short == "" || cmd.Long == "" || !strings.Contains(help, "Examples:") || !strings.Contains(cmd.Example, path) {
			t.Errorf("%s needs a summary, a description and an example of its own (%v):\n%s", path, err, help)
		}
		for line := range strings.Lines(cmd.Example) {
			for _, match := range invocation.FindAllStringSubmatch(line, -1) {
				if err := parse(match[1]); err != nil {
					t.Errorf("%s has the example %q: %v", path, strings.TrimSpace(line), err)
				}
			}
		}
		for _, child := range cmd.Commands() {
			walk(child)
		}
	}
	walk(rootCommand())
	for _, stale := range []string{"audit --no-such-flag", "run", "verzion", "image --helper x --no-load"} {
		if parse(stale) == nil {
			t.Errorf("the example %q would pass", stale)
		}
	}
}

func parse(line string) error {
	words, err := shlex.Split(line)
	if err != nil {
		return err
	}
	cmd, rest, err := rootCommand().Find(words)
	if err != nil {
		return err
	}
	return errors.Join(cmd.ParseFlags(rest), cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateFlagGroups())
}

func TestCommandLinesThatNeedNoCluster(t *testing.T) {
	for line, want := range map[string]string{
		"version":                        "treacle devel (go",
		"--version":                      "treacle devel (go",
		"completion bash":                "complete -o default -F __start_treacle treacle",
		"completion zsh":                 "#compdef treacle",
		"completion fish":                "complete -c treacle",
		"completion csh":                 `invalid argument "csh"`,
		"__complete run builtin:redis":   "builtin:redis-stalled-aof\n",
		"__complete catalogue copy ''":   "\nredis-stalled-aof\n",
		"__complete audit --kube":        "--kubeconfig",
		"image --arch arm64":             "--arch goes with --helper",
		"image --helper x --arch s390x":  `no helper for "s390x"`,
		"audit --context staging":        "--context needs --kubeconfig FILE",
		"audit --kubeconfig k --local":   "--kubeconfig cannot go with --local",
		"run x --kubeconfig k --keep":    "--kubeconfig cannot go with --keep",
		"run x --kubeconfig ''":          "--kubeconfig is empty",
		"audit --kubeconfig testdata/no": "testdata/no: no such file",
	} {
		words, _ := shlex.Split(line)
		out, err := execute(words...)
		if got := fmt.Sprint(out, err); !strings.Contains(got, want) {
			t.Errorf("treacle %s: want %q in\n%s", line, want, got)
		}
	}
}
