package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/treacle-test/treacle/report/internal/words"
)

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr,omitempty"`
	Time     string `xml:"time,attr"`
	took     time.Duration
}

type junitRun struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitTotals
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitSkip    `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    Verdict `xml:"type,attr"`
	Message string  `xml:"message,attr"`
	Text    string  `xml:",chardata"`
}

type junitSkip struct {
	Message string `xml:"message,attr"`
}

func (j *junitTotals) count(c junitCase, took time.Duration) {
	j.Tests++
	if c.Failure != nil {
		j.Failures++
	}
	if c.Error != nil {
		j.Errors++
	}
	if c.Skipped != nil {
		j.Skipped++
	}
	j.took += took
	j.Time = junitSeconds(j.took)
}

func junitSeconds(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }

func renderJUnit(r Run) ([]byte, error) {
	tests := slices.Clone(r.Tests)
	for _, u := range r.Unreadable {
		tests = append(tests, Test{Name: u.Path, Start: r.Start, Problems: []Problem{{Broken, u.Reason}}})
	}
	for _, u := range r.Unfinished {
		tests = append(tests, Test{Suite: u.Suite, Name: "(run)", Start: u.Start, Problems: []Problem{{Broken, u.String()}}})
	}
	doc := junitRun{junitTotals: junitTotals{Name: "treacle", Time: junitSeconds(0)}}
	suites := map[string]*junitSuite{}
	for _, t := range tests {
		c := newJUnitCase(t)
		suite := suites[c.Class]
		if suite == nil {
			suite = &junitSuite{junitTotals: junitTotals{Name: c.Class}, Timestamp: t.Start.UTC().Format("2006-01-02T15:04:05")}
			suites[c.Class] = suite
			doc.Suites = append(doc.Suites, suite)
		}
		suite.Cases = append(suite.Cases, c)
		suite.count(c, t.Took)
		doc.count(c, t.Took)
	}
	data, err := xml.MarshalIndent(doc, "", "  ")
	return []byte(xml.Header + string(data) + "\n"), err
}

// newJUnitCase makes a failure of what the workload did wrong, and an error of a test that could not judge it.
func newJUnitCase(t Test) junitCase {
	c := junitCase{
		Name:   t.Title(),
		Class:  words.Line(cmp.Or(t.Suite, "treacle")),
		Time:   junitSeconds(t.Took),
		Output: words.JoinSet("\n", strings.Join(t.Caveats(), "\n"), fmt.Sprintf("seed: %d", t.Seed), words.Prefixed("teardown:\n", t.Timings())),
	}
	problem := &junitProblem{Type: t.Verdict(), Message: t.reason(), Text: t.Explain("")}
	switch t.Verdict() {
	case Passed:
	case Skipped:
		c.Skipped = &junitSkip{words.Line(t.Skipped)}
	case Failed, Dirty:
		c.Failure = problem
	default:
		c.Error = problem
	}
	if !t.Verdict().bad() {
		c.Output = words.JoinSet("\n", c.Output, strings.TrimSuffix(t.listFound(), "\n"))
	}
	return c
}
