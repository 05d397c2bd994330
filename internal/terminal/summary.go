package terminal

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/treacle-test/treacle/report"
)

// Summary prints the caveats of the tests that passed or were skipped, why the others did not pass, each test's
// windows, what changed, the totals, and where the report is. dir is the directory that the run was written to.
func Summary(out io.Writer, run report.Run, dir string) {
	s := styleOf(out)
	for _, t := range run.Tests {
		if lines := append(t.WindowLines(), t.Caveats()...); t.Verdict().ExitCode() == 0 && len(lines) > 0 {
			s.printTest(out, t, lines)
		}
	}
	// Failures come last, where the eye lands.
	for _, t := range run.Tests {
		if t.Verdict().ExitCode() > 0 {
			s.printTest(out, t, append(t.WindowLines(), strings.Split(t.Explain(dir), "\n")...))
		}
	}
	fmt.Fprintln(out)
	if run.Trend != nil && run.Trend.Earlier > 0 {
		s.printTrend(out, run.Trend)
	}
	for _, u := range run.Unfinished {
		fmt.Fprintf(out, "%s%s\n", s.paint(verdictColours[report.Broken], label(string(report.Broken))), u)
	}
	for _, u := range run.Unreadable {
		fmt.Fprintf(out, "%scould not read %s\n", s.paint(verdictColours[report.Broken], label(string(report.Broken))), u)
	}
	fmt.Fprintf(out, "%s (%s)\n", s.paint(verdictColours[run.Verdict()], run.String()), clock(run.Took))
	fmt.Fprintf(out, "report: %s\n", printable(filepath.Join(dir, "report.html")))
}

func (s style) printTest(out io.Writer, t report.Test, lines []string) {
	fmt.Fprintf(out, "\n%s\n", s.verdictLine(t))
	// The bar keeps a line of a workload's log from being read as a command by a CI runner.
	for _, line := range lines {
		fmt.Fprintf(out, "  %s %s\n", s.paint(faint, "|"), line)
	}
}

func (s style) printTrend(out io.Writer, trend *report.Trend) {
	fmt.Fprintf(out, "earlier runs: %d, changes: %d\n", trend.Earlier, len(trend.Changes))
	for _, c := range trend.Changes {
		colour := faint
		if c.Regression() {
			colour = verdictColours[report.Failed]
		}
		fmt.Fprintf(out, "  %s  %s\n", s.paint(colour, fmt.Sprintf("%-*s", len(report.SlowerToRecover), c.Kind)), c)
	}
	fmt.Fprintln(out)
}
