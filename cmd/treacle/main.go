// Command treacle tests stateful workloads against slow and failing disks.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/report"
)

// commands holds a constructor for each subcommand; each file adds its own.
var commands []func() *cobra.Command

// exitError ends the program with a code. Any other error is a usage error, and is refused.
type exitError struct {
	code int
	err  error // nil when all has been said
}

func (e exitError) Error() string { return fmt.Sprintf("exit code %d: %v", e.code, e.err) }
func (e exitError) Unwrap() error { return e.err }

// exitWith ends the program with a verdict's code.
func exitWith(v report.Verdict, err error) error {
	return exitError{code: v.ExitCode(), err: err}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "treacle",
		Short: "Test stateful workloads against failing disks, power cuts and split networks",
		Long: `Treacle disturbs the disks, power, network and processes of a workload. It then proves that the workload
came back with its data, and that nothing is left.

Most commands exit with a verdict: 0 passed, 1 failed, 2 refused (bad input), 3 dirty (residue, or
late deletion), 4 broken (Treacle or its environment failed).`,
		Example: `  treacle doctor
  treacle run builtin:etcd-slow-leader
  treacle exec --dir data --delay 20ms -- make test`,
		Version:       versionLine(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("treacle {{.Version}}\n")
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

func main() {
	err := rootCommand().Execute()
	if err == nil {
		return
	}
	exit := exitError{code: report.Refused.ExitCode(), err: err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "treacle:", exit.err)
	}
	os.Exit(exit.code)
}
