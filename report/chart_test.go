package report

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treacle-test/treacle/report/internal/plot"
)

func TestLoadChartPlacesFaultsEventsAndLatency(t *testing.T) {
	at := func(seconds time.Duration) time.Time { return epoch.Add(seconds * time.Second) }
	test := Test{
		Start: epoch, Took: time.Minute,
		Faults:   []Fault{{Name: "before", Start: at(1), End: at(2)}, {Name: "slow", Start: at(20), End: at(30)}, {Name: "never removed", Start: at(40)}},
		Timeline: []Event{{at(30), EventRestart, "etcd-0"}, {at(30), EventStep, "wait"}, {at(55), EventKill, "after"}},
	}
	c := drawLoad(test, Load{Series: []Sample{
		{at(10), 10 * time.Second, 1000, 0, Latency{P50: ms, P99: 10 * ms}},
		{at(20), 20 * time.Second, 1000, 1000, Latency{}},
		{at(40), 10 * time.Second, 500, 0, Latency{P50: 10 * ms, P99: 100 * ms}},
	}})
	want := chart{
		Title: "Latency", Height: c.Latency.Height,
		Y:     []plot.Tick{{At: 100, Label: "1ms"}, {At: 50, Label: "10ms"}, {At: 0, Label: "100ms"}},
		Bands: []span{{25, 25, "fault", "slow"}, {75, 25, "fault", "never removed"}},
		Marks: []mark{{50, "restart", "etcd-0"}},
		Lines: []plot.Line{{Class: "p99", Name: "p99", Path: "M0.00 50.0L25.00 50.0M75.00 0.0L100.00 0.0"}, {Class: "p50", Name: "median", Path: "M0.00 100.0L25.00 100.0M75.00 50.0L100.00 50.0"}},
	}
	if diff := cmp.Diff(want, c.Latency); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got, want := c.Rate.Lines[1].Path, "M25.00 100.0L25.00 50.0L75.00 50.0L75.00 100.0"; got != want {
		t.Errorf("errors are drawn as %s, want %s", got, want)
	}
	if diff := cmp.Diff([]plot.Tick{{At: 0, Label: "10s"}, {At: 25, Label: "20s"}, {At: 50, Label: "30s"}, {At: 75, Label: "40s"}, {At: 100, Label: "50s"}}, c.Rate.X); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestThinningKeepsSpikesAndErrors(t *testing.T) {
	series := make([]Sample, 10000)
	series[7777] = Sample{Errors: 1, Latency: Latency{P99: time.Minute}}
	thinned, spikes := thin(series), 0
	for _, s := range thinned {
		if s.Errors == 1 && s.Latency.P99 == time.Minute {
			spikes++
		}
	}
	if len(thinned) > maxSamples || spikes != 1 {
		t.Errorf("%d samples with %d spikes", len(thinned), spikes)
	}
}

func TestSweepBreaksWhereEachExpectationFirstDoes(t *testing.T) {
	want := []breakingPoint{{"500ms", "100ms", []string{"p99 under 1s"}}, {"2s", "500ms", []string{"no errors"}}}
	if diff := cmp.Diff(want, drawSweep(*sampleTests(epoch)[2].Sweep).Breaks); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWaterfall(t *testing.T) {
	stages := []Stage{{"first", epoch, 10 * time.Second, 20 * time.Second}, {"second", epoch.Add(10 * time.Second), 30 * time.Second, 20 * time.Second}}
	want := []waterfallRow{{stages[0], 0, 25, 50, false}, {stages[1], 25, 75, 50, true}}
	if diff := cmp.Diff(want, drawWaterfall(stages)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
