package cleanup

import (
	"errors"
	"strings"

	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Result is what Treacle itself found in a test: residue, slow deletion, a fault that hit nothing, a
// lost write, or a failure of the harness. The test's own failed assertions are not in it.
type Result struct {
	Test     string
	Problems []report.Problem
	Findings []report.Finding // ignored and unchecked ones too
	Stages   []report.Stage
}

func (r Result) record() report.Test {
	return report.Test{Name: r.Test, Problems: r.Problems, Findings: r.Findings, Teardown: r.Stages}
}

// Clean reports whether there was no problem.
func (r Result) Clean() bool { return len(r.Problems) == 0 }

// Verdict is the worst of the problems' verdicts.
func (r Result) Verdict() report.Verdict { return r.record().Verdict() }

// Timings lists each stage's time against its budget.
func (r Result) Timings() string { return r.record().Timings() }

// String lists the problems and the findings.
func (r Result) String() string { return strings.TrimSpace(r.record().Explain("")) }

// Err is nil for a clean result, and otherwise says what String does.
func (r Result) Err() error {
	if r.Clean() {
		return nil
	}
	return verdict.With(r.Verdict(), errors.New(r.String()))
}
