package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treacle-test/treacle/report/internal/words"
)

// Baseline is the name of the window with which later ones are compared.
const Baseline = "baseline"

// Window is what a load's clients saw in one stretch of time that the test observed.
type Window struct {
	Name          string        `json:"name,omitempty"`
	Start         time.Time     `json:"start"`
	Took          time.Duration `json:"tookNs"`
	Requests      int64         `json:"requests"`
	Errors        int64         `json:"errors"`
	Latency       Latency       `json:"latency"`
	Throughput    float64       `json:"throughput"` // acknowledgements a second
	LongestOutage time.Duration `json:"longestOutageNs"`
	Recovery      time.Duration `json:"recoveryNs,omitempty"`  // measured only if the window has a bound on it
	Unrecovered   bool          `json:"unrecovered,omitempty"` // the wait ended first, so the true recovery is longer
	Missed        []string      `json:"missed,omitempty"`      // the expectations that broke
}

// mostWindowRows bounds a table in the terminal and the summary. The page has every row.
const mostWindowRows = 20

// A windowTable has a row for each window of one load. The first cell of a row names the window.
type windowTable struct {
	Heads []string
	Rows  []windowRow
}

type windowRow struct {
	Cells  []windowCell
	Missed []string
}

// A windowCell is a figure, and its multiple of the baseline's if there is one.
type windowCell struct{ Text, Note string }

func tabulate(t Test, l Load) (table windowTable) {
	table.Heads = []string{"window", "for", "median", "p99", "writes/s", "errors", "outage"}
	recoveries := slices.ContainsFunc(l.Windows, func(w Window) bool { return w.Recovery > 0 })
	if recoveries {
		table.Heads = append(table.Heads, "recovery")
	}
	for i, w := range l.Windows {
		base := baselineOf(l.Windows[:i], w)
		cells := []windowCell{
			{words.Clip(words.Line(cmp.Or(w.Name, fmt.Sprint("window ", i+1))), 40), t.faultsIn(w)},
			{words.Brief(w.Took.Round(100 * time.Millisecond)), ""},
			{briefIfAny(w.Latency.P50), multiple(w.Latency.P50, base.Latency.P50)},
			{briefIfAny(w.Latency.P99), multiple(w.Latency.P99, base.Latency.P99)},
			{words.Number(w.Throughput), multiple(w.Throughput, base.Throughput)},
			{humanize.Comma(w.Errors) + " of " + humanize.Comma(w.Requests), ""},
			{briefIfAny(w.LongestOutage), ""},
		}
		if w.Unrecovered && recoveries {
			cells = append(cells, windowCell{Text: "over " + words.Brief(w.Recovery)})
		} else if recoveries {
			cells = append(cells, windowCell{Text: briefIfAny(w.Recovery)})
		}
		table.Rows = append(table.Rows, windowRow{cells, w.Missed})
	}
	return table
}

// baselineOf is the baseline that ended last before w began. It is empty if there is none.
func baselineOf(earlier []Window, w Window) (base Window) {
	for _, e := range earlier {
		if end := e.Start.Add(e.Took); e.Name == Baseline && !end.After(w.Start) && end.After(base.Start.Add(base.Took)) {
			base = e
		}
	}
	return base
}

func multiple[T time.Duration | float64](figure, baseline T) string {
	if figure <= 0 || baseline <= 0 {
		return ""
	}
	return words.Number(float64(figure)/float64(baseline)) + "x"
}

// faultsIn names the faults that were on at some time in a window.
func (t Test) faultsIn(w Window) string {
	var names []string
	for _, f := range t.Faults {
		if f.Start.Before(w.Start.Add(w.Took)) && t.endOf(f).After(w.Start) && !slices.Contains(names, f.Name) {
			names = append(names, f.Name)
		}
	}
	return words.Prefixed("under ", words.Clip(words.Line(strings.Join(names, ", ")), 60))
}

// grid is the table as plain cells, under its heads, and a sentence about the rows that did not fit.
func (table windowTable) grid() (grid [][]string, rest string) {
	grid = [][]string{table.Heads}
	for _, row := range table.Rows[:min(len(table.Rows), mostWindowRows)] {
		var cells []string
		for _, c := range row.Cells {
			if c.Note != "" {
				c.Text += " (" + c.Note + ")"
			}
			cells = append(cells, c.Text)
		}
		if len(row.Missed) > 0 {
			cells[0] += ", missed"
		}
		grid = append(grid, cells)
	}
	if more := len(table.Rows) - mostWindowRows; more > 0 {
		rest = fmt.Sprintf("%d more are in report.html.", more)
	}
	return grid, rest
}

// WindowLines gives, for each load, a table of the windows that the test observed. A figure is followed by its multiple
// of the baseline's. Each line is safe to print on a terminal.
func (t Test) WindowLines() (lines []string) {
	for _, l := range t.Loads {
		if grid, rest := tabulate(t, l).grid(); len(l.Windows) > 0 {
			grid[0][0] = "load " + words.Line(l.Name)
			lines = append(lines, words.Columns(grid)...)
			if rest != "" {
				lines = append(lines, rest)
			}
		}
	}
	return lines
}
