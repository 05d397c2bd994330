package report

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/treacle-test/treacle/report/internal/plot"
)

// historyCharts shows every run, and each test's recent ones.
type historyCharts struct {
	Runs   chart
	Recent int
	Rows   []historyRow
}

type historyRow struct {
	Suite, Name        string
	Verdicts           []span
	Teardown, Recovery sparkline
}

type sparkline struct {
	Path   string
	Latest time.Duration
}

func drawHistory(nights []*night) historyCharts {
	recent := nights[max(len(nights)-usualWindow, 0):]
	c := historyCharts{Runs: drawRuns(nights), Recent: len(recent)}
	keys := map[testKey]bool{}
	for _, n := range recent {
		for key := range n.results {
			keys[key] = true
		}
	}
	width := plot.Share(1, float64(max(len(recent), 10)))
	for _, key := range slices.SortedFunc(maps.Keys(keys), func(a, b testKey) int {
		return cmp.Or(cmp.Compare(a.suite, b.suite), cmp.Compare(a.name, b.name))
	}) {
		row := historyRow{
			Suite:    key.suite,
			Name:     key.name,
			Teardown: drawSparkline(key, recent, func(r *result) time.Duration { return r.teardown }),
			Recovery: drawSparkline(key, recent, func(r *result) time.Duration { return r.recovery }),
		}
		for i, n := range recent {
			outcome := "missing"
			if r := n.results[key]; r != nil {
				outcome = string(r.verdict)
			}
			row.Verdicts = append(row.Verdicts, span{width * plot.Percent(i), width * 0.75, outcome, n.day() + ": " + outcome})
		}
		c.Rows = append(c.Rows, row)
	}
	return c
}

func (n *night) day() string { return n.start.UTC().Format("2 Jan") }

// drawRuns stacks, for each run, the tests that did not pass on those that did. Skipped ones are left out.
func drawRuns(nights []*night) chart {
	most := 0
	for _, n := range nights {
		most = max(most, len(n.results))
	}
	y := plot.CountScale(float64(most))
	c := chart{Title: "Tests in each run", Height: 80, Y: y.Ticks}
	width := plot.Share(1, float64(len(nights)))
	var passed, others plot.Pen
	for i, n := range nights {
		count := 0
		ran := 0
		for _, r := range n.results {
			if r.verdict == Passed {
				count++
			}
			if r.verdict != Skipped {
				ran++
			}
		}
		left, right := width*(plot.Percent(i)+0.1), width*(plot.Percent(i)+0.9)
		passed.Box(left, right, y.Place(float64(count)), 100)
		others.Box(left, right, y.Place(float64(ran)), y.Place(float64(count)))
		if i%((len(nights)+4)/5) == 0 {
			c.X = append(c.X, plot.Tick{At: (left + right) / 2, Label: n.day()})
		}
	}
	c.Lines = []plot.Line{passed.Line("green", "passed"), others.Line("errors", "did not pass")}
	return c
}

func drawSparkline(key testKey, nights []*night, measure func(*result) time.Duration) sparkline {
	var highest time.Duration
	for _, r := range historyOf(key, nights) {
		highest = max(highest, measure(r))
	}
	var s sparkline
	var p plot.Pen
	for i, n := range nights {
		s.Latest = 0
		if r := n.results[key]; r != nil && r.verdict != Skipped && highest > 0 {
			s.Latest = measure(r)
			p.To(plot.Share(float64(i), float64(len(nights)-1)), 100-plot.Share(float64(s.Latest), float64(highest)))
		}
	}
	s.Path = p.Line("", "").Path
	return s
}
