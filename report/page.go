package report

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/report/internal/words"
)

//go:embed page
var pageFiles embed.FS

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"line":      words.Line,
		"lines":     words.Lines,
		"shell":     words.Shell,
		"brief":     words.Brief,
		"ifAny":     briefIfAny,
		"plural":    words.Plural,
		"count":     humanize.Comma,
		"load":      drawLoad,
		"windows":   tabulate,
		"violation": drawViolation,
		"sweep":     drawSweep,
		"waterfall": drawWaterfall,
		"describe":  Finding.describe,
		"sentence":  words.Sentence,
		"busiest":   busiest,
		"hits":      Fault.Hits,
		"utc":       func(t time.Time) string { return t.UTC().Format("2 January 2006, 15:04 UTC") },
	}).ParseFS(pageFiles, "page/*"))
})

// Bounds on what the first screen says of one test; the rest is in the test's own section.
const (
	headlineProblems = 2
	headlineFindings = 3
	headlineLines    = 4
)

type page struct {
	Run
	Counts     []verdictCount
	Unreadable []Unreadable
	Tests      []pageTest
	History    *historyCharts
}

type pageTest struct {
	Test
	Anchor   string
	Open     bool
	Caveats  []caveat
	Survived []Finding
	Ignored  []Finding
	Unseen   []Finding // the places that were not checked, if there is evidence of why
}

func renderPage(r Run) ([]byte, error) {
	p := page{Run: r, Counts: r.counts(), Unreadable: r.allUnreadable()}
	for i, t := range r.worstFirst() {
		test := pageTest{Test: t, Anchor: fmt.Sprintf("test-%d", i+1), Open: t.Verdict().bad() || i == 0 && t.Verdict() == Passed, Caveats: t.caveats()}
		test.Survived, test.Ignored, test.Unseen = sortFindings(t.Findings)
		test.Unseen = slices.DeleteFunc(test.Unseen, func(f Finding) bool { return len(f.Evidence) == 0 })
		p.Tests = append(p.Tests, test)
	}
	if r.Trend != nil && len(r.Trend.nights) > 1 {
		history := drawHistory(r.Trend.nights)
		p.History = &history
	}
	var b bytes.Buffer
	err := pageTemplate().ExecuteTemplate(&b, "page.html", p)
	return b.Bytes(), err
}

// busiest keeps the few calls with most hits: a database can touch hundreds of files.
func busiest(calls []Calls) []Calls {
	sorted := slices.SortedStableFunc(slices.Values(calls), func(a, b Calls) int { return cmp.Compare(b.Hits, a.Hits) })
	return sorted[:min(len(sorted), 6)]
}

// Headline answers "did it pass?".
func (p page) Headline() string {
	skipped := p.count(func(t pageTest) bool { return t.Verdict() == Skipped })
	switch failing := len(p.Failing()); {
	case len(p.Unfinished) > 0:
		return "The run did not finish"
	case failing > 0:
		return fmt.Sprintf("%d of %s did not pass", failing, words.Plural(len(p.Tests), "test"))
	case len(p.Run.Unreadable) > 0:
		return words.Plural(len(p.Run.Unreadable), "record") + " could not be read"
	case len(p.Tests) == 0:
		return "No tests ran"
	case skipped == len(p.Tests):
		return "Every test was skipped"
	case skipped > 0:
		return fmt.Sprintf("%s passed, %d skipped", words.Plural(len(p.Tests)-skipped, "test"), skipped)
	case len(p.Tests) == 1:
		return "The test passed"
	}
	return fmt.Sprintf("All %d tests passed", len(p.Tests))
}

// PartlyChecked counts the tests that passed with something not checked.
func (p page) PartlyChecked() int {
	return p.count(func(t pageTest) bool { return t.Verdict() == Passed && len(t.notChecked()) > 0 })
}

func (p page) count(matches func(pageTest) bool) (n int) {
	for _, t := range p.Tests {
		if matches(t) {
			n++
		}
	}
	return n
}

// Regressions counts the changes that are for the worse.
func (p page) Regressions() (n int) {
	if p.Trend == nil {
		return 0
	}
	for _, c := range p.Trend.Changes {
		if c.Regression() {
			n++
		}
	}
	return n
}

func (p page) Failing() []pageTest {
	return slices.DeleteFunc(slices.Clone(p.Tests), func(t pageTest) bool { return !t.Verdict().bad() })
}

// AnchorOf is empty for a test that is not in this run.
func (p page) AnchorOf(suite, name string) string {
	for _, t := range p.Tests {
		if t.key() == (testKey{suite, name}) {
			return t.Anchor
		}
	}
	return ""
}

// Verdicts lists each verdict that the test earned, worst first.
func (t pageTest) Verdicts() []Verdict {
	earned := []Verdict{t.Verdict()}
	for _, p := range t.worstProblems() {
		earned = append(earned, p.Verdict)
	}
	return slices.Compact(earned)
}

func (t pageTest) worstProblems() []Problem {
	return slices.SortedStableFunc(slices.Values(t.Problems), func(a, b Problem) int { return b.Verdict.ExitCode() - a.Verdict.ExitCode() })
}

// Why gives the beginnings of the worst problems.
func (t pageTest) Why() (why []string) {
	for _, p := range t.worstProblems()[:min(len(t.Problems), headlineProblems)] {
		rows := strings.SplitN(strings.TrimSpace(p.Message), "\n", headlineLines+1)
		if len(rows) > headlineLines {
			rows[headlineLines] = "…"
		}
		why = append(why, words.Clip(strings.Join(rows, "\n"), 400))
	}
	return why
}

func (t pageTest) FirstFindings() []Finding {
	return t.Survived[:min(len(t.Survived), headlineFindings)]
}

// More counts what Why and FirstFindings leave out.
func (t pageTest) More() int {
	return max(len(t.Problems)-headlineProblems, 0) + max(len(t.Survived)-headlineFindings, 0)
}

// Offset is the time since the test began.
func (t pageTest) Offset(at time.Time) string {
	return words.Brief(at.Sub(t.Start).Round(100 * time.Millisecond))
}

func (t pageTest) Window(f Fault) string { return t.Offset(f.Start) + " to " + t.Offset(t.endOf(f)) }

// EvidenceLink is empty unless the evidence is a directory beside the page.
func (t pageTest) EvidenceLink() string {
	if !layout.IsEvidenceName(t.Evidence) {
		return ""
	}
	return t.Evidence + "/"
}

func (t pageTest) Hits() int64                 { return t.hits() }
func (t pageTest) TeardownTime() time.Duration { return t.teardownTime() }
