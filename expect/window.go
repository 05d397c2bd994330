// Package expect says what must hold over a stretch of a test, for a fixture's Observe and During. A miss
// names its figure: "expected p99 at most 1s, but it was 3s".
//
//	err := f.Observe(ctx, 5*time.Second, expect.Window{P99: expect.AtMost(time.Second), Errors: expect.AtMost(0)})
package expect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

// Baseline is the name of the window whose figures [AtMostTimes] and [AtLeastTimes] multiply.
const Baseline = report.Baseline

// A Window is what must hold over a stretch of time. A nil bound is not judged.
type Window struct {
	// Name labels the window in the report. Later windows are compared with the last one named [Baseline].
	Name string `yaml:"-"`

	Load         string                 `yaml:"load" doc:"Judges only the load of this name. The default is each load."`
	P50          *Bound[time.Duration]  `yaml:"p50" doc:"The median latency."`
	P99          *Bound[time.Duration]  `yaml:"p99" doc:"The 99th percentile of latency."`
	Max          *Bound[time.Duration]  `yaml:"max" doc:"The slowest request."`
	Errors       *Bound[int]            `yaml:"errors" doc:"Requests that failed or timed out."`
	ErrorPercent *Bound[float64]        `yaml:"errorPercent" doc:"Errors as a share of requests, from 0 to 100."`
	Throughput   *Bound[float64]        `yaml:"throughput" doc:"Acknowledged writes per second."`
	Outage       *Bound[time.Duration]  `yaml:"outage" doc:"The longest time with no acknowledgement."`
	Staleness    *Bound[time.Duration]  `yaml:"staleness" doc:"How far behind the stalest member's answers were. The load needs check: eventual or linearizable."`
	Recovery     *Bound[time.Duration]  `yaml:"recovery" doc:"How long errors and outages went on after the test's last change. The step waits for them to end, up to this bound."`
	Restarts     *Bound[int]            `yaml:"restarts" doc:"Containers that restarted, and pods that were replaced."`
	Ready        *Bound[int]            `yaml:"ready" doc:"The fewest pods that were ready at once."`
	Hits         map[string]*Bound[int] `yaml:"hits" doc:"For faults by name, the calls on which each fired."`
}

// Validate checks each bound.
func (w Window) Validate() error {
	var errs []error
	for _, b := range []interface{ Validate() error }{w.P50, w.P99, w.Max, w.Errors, w.ErrorPercent, w.Throughput, w.Outage, w.Staleness, w.Recovery, w.Restarts, w.Ready} {
		errs = append(errs, b.Validate())
	}
	for _, name := range slices.Sorted(maps.Keys(w.Hits)) {
		errs = append(errs, cmp.Or(w.Hits[name], &Bound[int]{}).Validate(), absolute("hits", w.Hits[name]))
	}
	return errors.Join(append(errs, absolute("recovery", w.Recovery), absolute("restarts", w.Restarts), absolute("ready", w.Ready))...)
}

func absolute[T Figure](figure string, b *Bound[T]) error {
	if b.relative() {
		return fmt.Errorf("a baseline does not measure %s, so its bound cannot be a multiple; give a fixed value", figure)
	}
	return nil
}

// Relative reports whether any bound is a multiple of the baseline's figure.
func (w Window) Relative() bool {
	return w.P50.relative() || w.P99.relative() || w.Max.relative() || w.Errors.relative() || w.ErrorPercent.relative() ||
		w.Throughput.relative() || w.Outage.relative() || w.Staleness.relative()
}

// OfLoad reports whether any expectation is about what clients saw.
func (w Window) OfLoad() bool { return len(w.loadWords()) > 0 }

func (w Window) loadWords() (words []string) {
	words = w.P50.say(words, "p50")
	words = w.P99.say(words, "p99")
	words = w.Max.say(words, "max")
	words = w.Errors.say(words, "errors")
	words = w.ErrorPercent.say(words, "errorPercent")
	words = w.Throughput.say(words, "throughput")
	words = w.Outage.say(words, "outage")
	words = w.Staleness.say(words, "staleness")
	return w.Recovery.say(words, "recovery")
}

// String lists the expectations. It is empty if there are none.
func (w Window) String() string {
	words := w.Ready.say(w.Restarts.say(w.loadWords(), "restarts"), "ready pods")
	for _, name := range slices.Sorted(maps.Keys(w.Hits)) {
		words = w.Hits[name].say(words, "hits of "+name)
	}
	if w.Load != "" && len(words) > 0 {
		words[0] = fmt.Sprintf("of the load %s %s", w.Load, words[0])
	}
	return strings.Join(words, ", ")
}

// MissedBy lists the expectations that a load's figures miss, apart from Recovery. baseline has the same load's figures
// in the baseline, if any bound is relative. A figure that could not be measured is a miss.
func (w Window) MissedBy(f, baseline load.Figures) (missed []Miss) {
	if !w.OfLoad() {
		return nil
	}
	if f.Requests == 0 {
		return []Miss{{"some requests", "none was due in that time; observe for longer, or raise the load's rate"}}
	}
	if w.Relative() && baseline.Errors == baseline.Requests {
		return []Miss{{"a baseline to compare with", fmt.Sprintf("none of its %d requests succeeded; observe it for longer, while the workload is healthy", baseline.Requests)}}
	}
	if f.Latency.Max != 0 {
		missed = w.P50.miss(missed, "p50", f.Latency.P50, baseline.Latency.P50)
		missed = w.P99.miss(missed, "p99", f.Latency.P99, baseline.Latency.P99)
		missed = w.Max.miss(missed, "max", f.Latency.Max, baseline.Latency.Max)
	} else if w.P50 != nil || w.P99 != nil || w.Max != nil {
		missed = append(missed, Miss{"a latency to judge", "every request was refused"})
	}
	missed = w.Errors.miss(missed, "errors", int(f.Errors), int(baseline.Errors))
	missed = w.ErrorPercent.miss(missed, "errorPercent", errorPercent(f), errorPercent(baseline))
	missed = w.Throughput.miss(missed, "throughput", f.Throughput, baseline.Throughput)
	missed = w.Outage.miss(missed, "outage", f.LongestOutage, baseline.LongestOutage)
	if len(missed) > 0 && len(f.Causes) > 0 {
		missed[len(missed)-1].Seen += fmt.Sprintf(" (%d of %d requests failed: %s)", f.Errors, f.Requests, strings.Join(f.Causes, "; "))
	}
	return append(missed, w.missedStaleness(f.Staleness, baseline.Staleness)...)
}

func errorPercent(f load.Figures) float64 {
	return 100 * float64(f.Errors) / float64(max(f.Requests, 1))
}

// Patience is how long a recovery must be followed before the bound on it can be judged.
func (w Window) Patience() time.Duration {
	if w.Recovery == nil {
		return 0
	}
	return cmp.Or(w.Recovery.AtMost, w.Recovery.AtLeast, &Limit[time.Duration]{}).value
}

// MissedByRecovery gives the miss, if any, of the bound on recovery. An unfinished recovery misses any upper bound.
func (w Window) MissedByRecovery(r load.Recovery) []Miss {
	if w.Recovery != nil && w.Recovery.AtMost != nil && r.Unfinished {
		return []Miss{{fmt.Sprint("recovery ", w.Recovery), fmt.Sprintf("clients still had errors or outages after %v", r.Took.Round(time.Millisecond))}}
	}
	return w.Recovery.miss(nil, "recovery", r.Took, 0)
}

func (w Window) missedStaleness(members, baseline map[string]time.Duration) []Miss {
	if w.Staleness == nil {
		return nil
	}
	if len(members) == 0 {
		return []Miss{{"a staleness to judge", "no member answered a read; the load needs check: eventual or linearizable"}}
	}
	stalest := slices.MaxFunc(slices.Sorted(maps.Keys(members)), func(a, b string) int { return cmp.Compare(members[a], members[b]) })
	usual := slices.Max(append(slices.Collect(maps.Values(baseline)), 0))
	missed := w.Staleness.miss(nil, "staleness", members[stalest], usual)
	for i := range missed {
		missed[i].Seen += " on " + stalest
	}
	return missed
}

// MissedWith lists the expectations of pods and faults that these counts miss.
func (w Window) MissedWith(restarts, ready int, hits map[string]int64) (missed []Miss) {
	missed = w.Restarts.miss(missed, "restarts", restarts, 0)
	missed = w.Ready.miss(missed, "ready", ready, 0)
	for _, name := range slices.Sorted(maps.Keys(w.Hits)) {
		missed = w.Hits[name].miss(missed, "hits of "+name, int(hits[name]), 0)
	}
	return missed
}
