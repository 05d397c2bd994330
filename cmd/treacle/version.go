package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/internal/version"
)

func init() { commands = append(commands, versionCommand) }

func versionLine() string {
	return fmt.Sprintf("%s (%s, %s/%s)", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Treacle's version",
		Long: `Version prints Treacle's version, then the Go release and the platform that it was built with.
A build from a checkout is "devel".`,
		Example: "  treacle version",
		Args:    cobra.NoArgs,
		Run:     func(cmd *cobra.Command, _ []string) { fmt.Fprintln(cmd.OutOrStdout(), "treacle", versionLine()) },
	}
}
