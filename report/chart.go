package report

import (
	"time"

	"github.com/treacle-test/treacle/report/internal/plot"
)

// chart is a drawing whose positions are percentages, from the left and from the top. The page stretches
// its lines to any width, and leaves its text at reading size.
type chart struct {
	Title  string
	Height int
	X, Y   []plot.Tick
	Bands  []span
	Marks  []mark
	Lines  []plot.Line
	Dots   []dot
}

type span struct {
	From, Width  plot.Percent
	Class, Label string
}

type mark struct {
	At           plot.Percent
	Class, Label string
}

type dot struct {
	X, Y         plot.Percent
	Class, Label string
}

// latencyScale fits the medians and the 99th percentiles.
func latencyScale(latencies []Latency) plot.Scale {
	var drawn []time.Duration
	for _, l := range latencies {
		if l.P50 > 0 {
			drawn = append(drawn, l.P50, l.P99)
		}
	}
	return plot.LatencyScale(drawn)
}
