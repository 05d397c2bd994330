package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/internal/terminal"
	"github.com/treacle-test/treacle/report"
)

func init() { commands = append(commands, reportCommand) }

func reportCommand() *cobra.Command {
	var out string
	var failOnRegression bool
	command := &cobra.Command{
		Use:   "report DIR... --out DIR",
		Short: "Merge the shards of a run and compare it with earlier runs",
		Long: `Report reads every run at or below each DIR, and writes the latest to --out as report.json,
junit.xml, summary.md and report.html, with its evidence and with what changed since the others.

Reports that were written with the same TREACLE_RUN are shards of one run. Without it, they are
if they start within twelve hours and have no test in common.

A regression is a test that is newly failing, missing, or slower to delete or to recover than
its own usual noise allows.

It exits 0 whatever the tests' verdicts; 1 on a regression, if asked to; and 2 if a report is
damaged or in a newer format, after naming it and merging the rest.`,
		Example: `  treacle report shard-1 shard-2 --out merged
  treacle report history tonight --out morning --fail-on-regression`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, dirs []string) error {
			if out == "" {
				return errors.New("say where to write the merged report, with --out DIR")
			}
			run, err := report.Merge(out, dirs...)
			if err != nil {
				return err
			}
			terminal.Summary(command.OutOrStdout(), run, out)
			var unread []error
			for _, u := range slices.Concat(run.Unreadable, run.Trend.Unreadable) {
				unread = append(unread, errors.New("could not read "+u.String()))
			}
			if len(unread) > 0 {
				return errors.Join(unread...)
			}
			if failOnRegression && slices.ContainsFunc(run.Trend.Changes, report.Change.Regression) {
				return exitWith(report.Failed, errors.New("the latest run has regressed"))
			}
			return nil
		},
	}
	command.Flags().StringVar(&out, "out", "", "write the merged report to this `DIR`")
	command.Flags().BoolVar(&failOnRegression, "fail-on-regression", false, "exit 1 if the latest run has a regression")
	return command
}
