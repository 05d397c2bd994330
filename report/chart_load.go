package report

import (
	"slices"
	"time"

	"github.com/treacle-test/treacle/report/internal/plot"
	"github.com/treacle-test/treacle/report/internal/words"
)

// maxSamples is about one for every two pixels of the widest chart.
const maxSamples = 400

// loadCharts is a load's latency and throughput on one time axis, under the test's faults.
type loadCharts struct {
	Faults  []span
	Marked  []string // the kinds of event that are marked
	Latency chart
	Rate    chart
}

var markedEvents = []EventKind{EventKill, EventPowerLoss, EventRestart, EventScale, EventUpdate, EventDelete}

func drawLoad(t Test, l Load) *loadCharts {
	series := thin(l.Series)
	if len(series) == 0 {
		return nil
	}
	last := series[len(series)-1]
	from, to := series[0].At, last.At.Add(last.Width)
	x := func(at time.Time) plot.Percent { return plot.Share(float64(at.Sub(from)), float64(to.Sub(from))) }

	var c loadCharts
	for _, f := range t.Faults {
		if end := t.endOf(f); f.Start.Before(to) && end.After(from) {
			c.Faults = append(c.Faults, span{x(f.Start), max(x(end)-x(f.Start), 0.3), "fault", words.JoinSet(": ", f.Name, f.Spec)})
		}
	}
	var marks []mark
	for _, e := range t.Timeline {
		if slices.Contains(markedEvents, e.Kind) && !e.At.Before(from) && !e.At.After(to) {
			marks = append(marks, mark{x(e.At), string(e.Kind), e.Text})
			if !slices.Contains(c.Marked, string(e.Kind)) {
				c.Marked = append(c.Marked, string(e.Kind))
			}
		}
	}
	c.Latency, c.Rate = drawLatency(series, x), drawRate(series, x)
	for _, part := range []*chart{&c.Latency, &c.Rate} {
		part.Bands, part.Marks = c.Faults, marks
	}
	c.Rate.X = plot.ClockTicks(from.Sub(t.Start), to.Sub(t.Start))
	return &c
}

// endOf is when a fault ended; one that was never removed lasted as long as the test.
func (t Test) endOf(f Fault) time.Time {
	if f.End.Before(f.Start) {
		return t.Start.Add(t.Took)
	}
	return f.End
}

func drawLatency(series []Sample, x func(time.Time) plot.Percent) chart {
	latencies := make([]Latency, len(series))
	for i, s := range series {
		latencies[i] = s.Latency
	}
	y := latencyScale(latencies)
	var p50, p99 plot.Pen
	for _, s := range series {
		if s.Latency.P50 <= 0 {
			p50.Lift()
			p99.Lift()
			continue
		}
		for _, at := range []time.Time{s.At, s.At.Add(s.Width)} {
			p50.To(x(at), y.Place(float64(s.Latency.P50)))
			p99.To(x(at), y.Place(float64(s.Latency.P99)))
		}
	}
	return chart{Title: "Latency", Height: 150, Y: y.Ticks, Lines: []plot.Line{p99.Line("p99", "p99"), p50.Line("p50", "median")}}
}

// drawRate stacks errors on successes.
func drawRate(series []Sample, x func(time.Time) plot.Percent) chart {
	perSecond := func(n int64, s Sample) float64 { return float64(n) / max(s.Width, time.Millisecond).Seconds() }
	highest := 0.0
	for _, s := range series {
		highest = max(highest, perSecond(s.Requests, s))
	}
	y := plot.CountScale(highest)
	var succeeded, failed plot.Pen
	for _, s := range series {
		left, right, top := x(s.At), x(s.At.Add(s.Width)), y.Place(perSecond(s.Requests-s.Errors, s))
		succeeded.Box(left, right, top, 100)
		if s.Errors > 0 {
			// A few errors beside thousands of successes must still show.
			failed.Box(left, right, min(y.Place(perSecond(s.Requests, s)), top-4), top)
		}
	}
	return chart{Title: "Requests a second", Height: 80, Y: y.Ticks, Lines: []plot.Line{succeeded.Line("served", "succeeded"), failed.Line("errors", "failed")}}
}

// thin joins neighbouring samples until few enough are left. It keeps their worst latency, so no spike is lost.
func thin(series []Sample) []Sample {
	if len(series) <= maxSamples {
		return series
	}
	var thinned []Sample
	for group := range slices.Chunk(series, (len(series)+maxSamples-1)/maxSamples) {
		joined := Sample{At: group[0].At}
		for _, s := range group {
			joined.Width = s.At.Add(s.Width).Sub(joined.At)
			joined.Requests += s.Requests
			joined.Errors += s.Errors
			joined.Latency.P50 = max(joined.Latency.P50, s.Latency.P50)
			joined.Latency.P99 = max(joined.Latency.P99, s.Latency.P99)
		}
		thinned = append(thinned, joined)
	}
	return thinned
}
