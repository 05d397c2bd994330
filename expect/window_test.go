package expect

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

func TestExpectations(t *testing.T) {
	var e Window
	const text = "{p50: {atLeast: 5ms}, p99: {atMost: 1s}, max: {atMost: 2s}, errors: {atMost: 1}, errorPercent: {atMost: 10}, throughput: {atLeast: 9}, outage: {atMost: 1s}, restarts: {atMost: 0}, ready: {atLeast: 2}, hits: {a: {atLeast: 1}}}"
	if err := yamlfile.Unmarshal("f", []byte(text), &e); err != nil {
		t.Fatal(err)
	}
	onTheEdge := load.Figures{Requests: 10, Errors: 1, Throughput: 9, LongestOutage: time.Second, Latency: report.Latency{P50: 5 * time.Millisecond, P99: time.Second, Max: 2 * time.Second}}
	if missed := append(e.MissedBy(onTheEdge, load.Figures{}), e.MissedWith(0, 2, map[string]int64{"a": 1})...); len(missed) > 0 {
		t.Errorf("bounds include their ends, but missed %q", missed)
	}
	var got []Miss
	got = append(got, e.MissedBy(load.Figures{Requests: 10, Errors: 2, Throughput: 8, LongestOutage: 3 * time.Second, Causes: []string{"timeout"}, Latency: report.Latency{P50: time.Millisecond, P99: 3 * time.Second, Max: 3 * time.Second}}, load.Figures{})...)
	got = append(got, e.MissedWith(1, 1, nil)...)
	got = append(got, Window{P99: e.P99}.MissedBy(load.Figures{Requests: 5, Errors: 5}, load.Figures{})...)
	got = append(got, e.MissedBy(load.Figures{}, load.Figures{})...)
	var out strings.Builder
	for _, miss := range got {
		fmt.Fprintln(&out, miss)
	}
	testenv.Golden(t, "missed.golden", out.String())
}

func TestBoundsThatSayNothingAreRefused(t *testing.T) {
	for want, w := range map[string]Window{
		"needs atLeast or atMost": {Hits: map[string]*Bound[int]{"slow": nil}},
		"below 0":                 {Errors: AtLeast(-1)},
		"nothing could meet both": {P99: Between(time.Minute, time.Second)},
		"finite number":           {P99: AtMostTimes[time.Duration](math.NaN())},
		"so a bound cannot be":    {P99: AtMostTimes[time.Duration](-1)},
		"not measure recovery":    {Recovery: AtMostTimes[time.Duration](2)},
		"not measure ready":       {Ready: AtLeastTimes[int](1)},
		"<nil>":                   {Errors: AtMost(0), Throughput: AtLeast(9.5)},
	} {
		if err := w.Validate(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %q", w, err, want)
		}
	}
}

func TestStalenessNamesTheMember(t *testing.T) {
	want := Window{Staleness: AtMost(time.Second)}
	for text, members := range map[string]map[string]time.Duration{
		"[]": {"db-0": 0, "db-1": time.Second},
		"[expected staleness at most 1s, but it was 3s on db-1]":                                                         {"db-0": 0, "db-1": 3 * time.Second},
		"[expected a staleness to judge, but no member answered a read; the load needs check: eventual or linearizable]": nil,
	} {
		if got := fmt.Sprint(want.MissedBy(load.Figures{Requests: 1, Staleness: members}, load.Figures{})); got != text {
			t.Errorf("got %s, want %s", got, text)
		}
	}
}

func TestBoundsOnMultiplesOfTheBaseline(t *testing.T) {
	const ms = time.Millisecond
	baseline := load.Figures{Requests: 100, Throughput: 20, Latency: report.Latency{P50: 2 * ms, P99: 10 * ms, Max: 12 * ms}}
	now := load.Figures{Requests: 100, Errors: 1, Throughput: 8, Latency: report.Latency{P50: 6 * ms, P99: 45 * ms, Max: 50 * ms}}
	for text, want := range map[string]string{
		"p50: {atLeast: 3x, atMost: 3x}":   "[]",
		"p99: {atLeast: 40ms, atMost: 5x}": "[]",
		"p99: {atMost: 3x}":                "[expected p99 at most 3x the baseline, but it was 45ms, 4.5x the baseline's 10ms]",
		"throughput: {atLeast: 0.5x}":      "[expected throughput at least 0.5x the baseline, but it was 8, 0.4x the baseline's 20]",
		"errors: {atMost: 2x}":             "[expected errors at most 2x the baseline, but it was 1, and the baseline's was 0]",
		"p99: {atMost: x}":                 `want a multiple of the baseline, such as 3x or 0.5x, not "x"`,
		"p99: {atMost: infx}":              "want a multiple of the baseline",
		"p99: {atMost: 3}":                 "want a duration with its unit",
		"errors: {atMost: 1.5}":            "want a whole number",
		"throughput: {atMost: NaN}":        "want a plain number",
		"p99: {atLeast: 3x, atMost: 2x}":   "nothing could meet both",
	} {
		var w, again Window
		got := fmt.Sprint(yamlfile.Unmarshal("f", []byte(text), &w))
		if got == "<nil>" {
			got = fmt.Sprint(w.MissedBy(now, baseline))
			written, _ := yamlfile.Marshal(w)
			if err := yamlfile.Unmarshal("f", written, &again); err != nil || again.String() != w.String() {
				t.Errorf("%s is written as %s: %v", text, written, err)
			}
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	dead := load.Figures{Requests: 100, Errors: 100}
	if got := fmt.Sprint(Window{Throughput: AtLeastTimes[float64](0.5)}.MissedBy(now, dead)); !strings.Contains(got, "none of its 100 requests succeeded") {
		t.Errorf("against a baseline that was down: %s", got)
	}
}
