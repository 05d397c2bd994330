package report

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/treacle-test/treacle/report/internal/words"
)

// Title is the test's name on one line, safe to print on a terminal.
func (t Test) Title() string { return words.Line(t.Name) }

// String is the event's text on one line, safe to print on a terminal.
func (e Event) String() string { return words.Line(e.Text) }

// Explain says why the test did not pass: its problems, its findings, its caveats, where its evidence is and
// how to rerun it. dir is the run's directory. It is empty for a test that has no problem and no finding.
func (t Test) Explain(dir string) string {
	if len(t.Problems)+len(t.Findings) == 0 {
		return ""
	}
	var b strings.Builder
	for _, p := range t.Problems {
		message := strings.ReplaceAll(words.Lines(strings.TrimSpace(p.Message)), "\n", "\n  ")
		fmt.Fprintf(&b, "%s: %s\n", words.Line(string(p.Verdict)), message)
	}
	if survived, _, _ := sortFindings(t.Findings); len(survived) > 0 {
		fmt.Fprintf(&b, "cleanup: %s survived %q%s\n", words.Plural(len(survived), "thing"), t.Name, t.budgetNote())
	}
	b.WriteString(t.listFound())
	b.WriteString(t.explainLosses())
	for _, c := range t.caveats() {
		fmt.Fprintln(&b, c)
	}
	if t.Evidence != "" {
		fmt.Fprintf(&b, "evidence: %s/\n", words.Line(filepath.Join(dir, t.Evidence)))
	}
	if len(t.Rerun) > 0 && t.Verdict().bad() {
		fmt.Fprintf(&b, "rerun: %s\n", words.Shell(t.Rerun))
	}
	return strings.TrimSuffix(b.String(), "\n")
}

// listFound lists the findings, without the places that were not checked: those are among the caveats.
func (t Test) listFound() string {
	survived, ignored, _ := sortFindings(t.Findings)
	return ListFindings(append(survived, ignored...))
}

// budgetNote names the budget of the first stage that overran, or else the longest.
func (t Test) budgetNote() string {
	var budget time.Duration
	for _, s := range t.Teardown {
		if s.over() {
			budget = s.Budget
			break
		}
		budget = max(budget, s.Budget)
	}
	if budget == 0 {
		return ""
	}
	return " (budget " + words.Brief(budget) + ")"
}

// Timings gives one indented, aligned line for each stage of the teardown, with its time against its budget.
func (t Test) Timings() string {
	width := 0
	for _, s := range t.Teardown {
		width = max(width, len(words.Line(s.Name)))
	}
	rows := make([]string, len(t.Teardown))
	for i, s := range t.Teardown {
		rows[i] = fmt.Sprintf("  %-*s  %6s", width, words.Line(s.Name), words.Brief(s.Took))
		if s.Budget > 0 {
			rows[i] += " of " + words.Brief(s.Budget)
		}
		if s.over() {
			rows[i] += ", over budget"
		}
	}
	return strings.Join(rows, "\n")
}

func (s Stage) over() bool { return s.Budget > 0 && s.Took > s.Budget }

// reason is the first line of the worst problem.
func (t Test) reason() string {
	worst := t.Verdict()
	for _, p := range t.Problems {
		if p.Verdict == worst {
			first, _, _ := strings.Cut(strings.TrimSpace(p.Message), "\n")
			return words.Line(first)
		}
	}
	return ""
}

// teardownTime adds up the stages.
func (t Test) teardownTime() (took time.Duration) {
	for _, s := range t.Teardown {
		took += s.Took
	}
	return took
}

// recovery is the longest among the test's loads.
func (t Test) recovery() (longest time.Duration) {
	for _, l := range t.Loads {
		longest = max(longest, l.Recovery)
	}
	return longest
}

func (t Test) hits() (hits int64) {
	for _, f := range t.Faults {
		hits += f.Hits()
	}
	return hits
}

// Hits counts the calls on which the fault fired, or else what the pods felt of it.
func (f Fault) Hits() (hits int64) {
	for _, felt := range f.Felt {
		hits += felt.Count
	}
	for _, claim := range f.Claims {
		for _, c := range claim.Calls {
			hits += c.Hits
		}
	}
	return hits
}
