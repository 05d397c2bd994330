package report

import (
	"time"

	"github.com/treacle-test/treacle/report/internal/plot"
)

// waterfallRow is a stage of a teardown: the time it took, drawn inside the time it was allowed.
type waterfallRow struct {
	Stage
	From, Used, Allowed plot.Percent
	Over                bool
}

func drawWaterfall(stages []Stage) []waterfallRow {
	offsets := make([]time.Duration, len(stages))
	var whole time.Duration
	for i, s := range stages {
		offsets[i] = max(s.Start.Sub(stages[0].Start), 0)
		whole = max(whole, offsets[i]+max(s.Took, s.Budget))
	}
	part := func(d time.Duration) plot.Percent { return plot.Share(float64(d), float64(whole)) }
	rows := make([]waterfallRow, len(stages))
	for i, s := range stages {
		rows[i] = waterfallRow{s, part(offsets[i]), max(part(s.Took), 0.5), part(s.Budget), s.over()}
	}
	return rows
}
