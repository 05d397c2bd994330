package batch

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/terminal"
	"github.com/treacle-test/treacle/report"
)

// A Setting is where tests run, and where their reports go.
type Setting struct {
	Provider framework.Provider
	Out      string
	Seed     int64
	// ReuseSetup keeps the scenarios' set-up for the next run.
	ReuseSetup bool
	// Flags name the cluster in the command that reruns a test.
	Flags []string
}

func (s Setting) command(verb string, arguments []string) []string {
	return slices.Concat([]string{"treacle", verb}, arguments, []string{"--seed", strconv.FormatInt(s.Seed, 10)}, s.Flags)
}

// on starts the cluster, calls do, and closes it.
func (s Setting) on(ctx context.Context, suite string, progress *terminal.Progress, do func(*framework.Cluster) error) (report.Run, error) {
	task := progress.Start("starting the cluster")
	options := []framework.Option{framework.Out(s.Out), framework.Seed(s.Seed), framework.Progress(progress)}
	if s.ReuseSetup {
		options = append(options, framework.ReuseSetup())
	}
	cluster, err := framework.Start(ctx, suite, s.Provider, options...)
	task.Done()
	if err != nil {
		return report.Run{}, err
	}
	err = do(cluster)
	task = progress.Start("closing the cluster")
	defer task.Done()
	run, closeErr := cluster.Close(ctx)
	return run, errors.Join(err, closeErr)
}

// conclude prints the summary, and returns the worst verdict with any error that the summary has not said.
func (s Setting) conclude(out io.Writer, run report.Run, err error) (report.Verdict, error) {
	if len(run.Tests) == 0 && err != nil {
		return framework.Verdict(err), err
	}
	terminal.Summary(out, run, s.Out)
	if verdict := run.Verdict(); verdict.ExitCode() >= framework.Verdict(err).ExitCode() {
		return verdict, nil
	}
	return framework.Verdict(err), err
}
