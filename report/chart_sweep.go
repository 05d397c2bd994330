package report

import (
	"slices"

	"github.com/treacle-test/treacle/report/internal/plot"
	"github.com/treacle-test/treacle/report/internal/words"
)

// sweepChart is latency at each value of a sweep, with the values at which expectations first broke.
type sweepChart struct {
	Chart  chart
	Breaks []breakingPoint
}

type breakingPoint struct {
	Value  string
	Held   string // the value before, if there is one
	Missed []string
}

func drawSweep(s Sweep) sweepChart {
	latencies := make([]Latency, len(s.Points))
	for i, p := range s.Points {
		latencies[i] = p.Latency
	}
	y := latencyScale(latencies)
	c := sweepChart{Chart: chart{Title: "Latency by " + s.Variable, Height: 170, Y: y.Ticks}}
	width := plot.Share(1, float64(len(s.Points)))
	var p50, p99 plot.Pen
	var broken []string
	previous := ""
	for i, p := range s.Points {
		x := width * (plot.Percent(i) + 0.5)
		if i%((len(s.Points)+6)/7) == 0 {
			c.Chart.X = append(c.Chart.X, plot.Tick{At: x, Label: words.Clip(p.Value, 10)})
		}
		if len(p.Missed) > 0 {
			c.Chart.Bands = append(c.Chart.Bands, span{x - width/2, width, "missed", p.Value + ": expectations missed"})
		}
		first := slices.DeleteFunc(slices.Clone(p.Missed), func(m string) bool { return slices.Contains(broken, m) })
		if len(first) > 0 {
			broken = append(broken, first...)
			c.Breaks = append(c.Breaks, breakingPoint{p.Value, previous, first})
			c.Chart.Marks = append(c.Chart.Marks, mark{x, "kill", "breaks at " + p.Value})
		}
		previous = p.Value
		if p.Latency.P50 <= 0 {
			p50.Lift()
			p99.Lift()
			continue
		}
		median, tail := y.Place(float64(p.Latency.P50)), y.Place(float64(p.Latency.P99))
		p50.To(x, median)
		p99.To(x, tail)
		c.Chart.Dots = append(c.Chart.Dots, dot{x, tail, "p99", words.Brief(p.Latency.P99)}, dot{x, median, "p50", words.Brief(p.Latency.P50)})
	}
	c.Chart.Lines = []plot.Line{p99.Line("p99", "p99"), p50.Line("p50", "median")}
	return c
}
