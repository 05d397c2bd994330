package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/treacle-test/treacle/report/internal/words"
)

// Trend compares a run with the runs before it.
type Trend struct {
	Earlier    int          `json:"earlier"`              // how many runs came before
	Changes    []Change     `json:"changes,omitempty"`    // regressions first
	Unreadable []Unreadable `json:"unreadable,omitempty"` // reports that could not be read, and so are not compared

	nights []*night // for the page's charts
}

// ChangeKind says how a test differs from its history.
type ChangeKind string

// The kinds of change. The first four are regressions.
const (
	NewlyFailing    ChangeKind = "newly failing"
	Missing         ChangeKind = "missing"
	SlowerToDelete  ChangeKind = "slower to delete"
	SlowerToRecover ChangeKind = "slower to recover"
	Flaky           ChangeKind = "flaky"
	StillFailing    ChangeKind = "still failing"
	NewlySkipped    ChangeKind = "newly skipped"
	Fixed           ChangeKind = "fixed"
)

var changeKinds = []ChangeKind{NewlyFailing, Missing, SlowerToDelete, SlowerToRecover, Flaky, StillFailing, NewlySkipped, Fixed}

// Change is one way in which a test differs from its history.
type Change struct {
	Kind   ChangeKind `json:"kind"`
	Suite  string     `json:"suite,omitempty"`
	Name   string     `json:"name"`
	Detail string     `json:"detail"`
}

// Regression reports whether the change is one that should stop a pipeline.
func (c Change) Regression() bool {
	return slices.Index(changeKinds, c.Kind) < slices.Index(changeKinds, Flaky)
}

// String names the test and says what changed, on one line.
func (c Change) String() string { return words.Line(words.JoinSet(": ", c.Suite, c.Name, c.Detail)) }

const (
	flakyWindow  = 10 // results in which changes of outcome are counted
	flakyFlips   = 3  // one failure and its fix make two
	usualWindow  = 30 // passing results that say what is usual
	usualMinimum = 5
)

func compare(nights []*night) *Trend {
	trend := &Trend{Earlier: len(nights) - 1, nights: nights}
	if trend.Earlier == 0 {
		return trend
	}
	earlier, latest := nights[:trend.Earlier], nights[trend.Earlier]
	note := func(key testKey, kind ChangeKind, detail string) {
		if detail != "" {
			trend.Changes = append(trend.Changes, Change{Kind: kind, Suite: key.suite, Name: key.name, Detail: detail})
		}
	}
	for key, now := range latest.results {
		history := historyOf(key, earlier)
		if now.verdict == Skipped {
			note(key, NewlySkipped, skipChange(history, earlier[len(earlier)-1].results[key]))
			continue
		}
		flaky := flakiness(history, now)
		note(key, Flaky, flaky)
		if kind, detail := outcomeChange(history, now); kind != Fixed || flaky == "" {
			note(key, kind, detail)
		}
		note(key, SlowerToDelete, slowdown(history, now, func(r *result) time.Duration { return r.teardown }))
		note(key, SlowerToRecover, slowdown(history, now, func(r *result) time.Duration { return r.recovery }))
	}
	for key, r := range earlier[len(earlier)-1].results {
		if latest.results[key] == nil && len(historyOf(key, earlier)) > 0 {
			note(key, Missing, fmt.Sprintf("did not run; %s in the run before", r.verdict))
		}
	}
	slices.SortFunc(trend.Changes, func(a, b Change) int {
		return cmp.Or(slices.Index(changeKinds, a.Kind)-slices.Index(changeKinds, b.Kind), cmp.Compare(a.Suite, b.Suite), cmp.Compare(a.Name, b.Name))
	})
	return trend
}

// historyOf lists a test's results, newest first. A run that skipped it says nothing about it.
func historyOf(key testKey, nights []*night) (history []*result) {
	for _, n := range slices.Backward(nights) {
		if r := n.results[key]; r != nil && r.verdict != Skipped {
			history = append(history, r)
		}
	}
	return history
}

// skipChange says how a test that is skipped now did when it last ran. It is empty if the skip is no news.
func skipChange(history []*result, before *result) string {
	if len(history) == 0 || before != nil && before.verdict == Skipped {
		return ""
	}
	return fmt.Sprintf("%s when it last ran", history[0].verdict)
}

// outcomeChange compares a result with the last one. It gives no detail if the test keeps passing.
func outcomeChange(history []*result, now *result) (ChangeKind, string) {
	failing := slices.IndexFunc(history, func(r *result) bool { return r.verdict == Passed })
	if failing < 0 {
		failing = len(history)
	}
	switch {
	case now.verdict == Passed && failing == 0:
		return "", ""
	case now.verdict == Passed:
		return Fixed, "passed after failing for " + words.Plural(failing, "run")
	case len(history) == 0:
		return NewlyFailing, fmt.Sprintf("%s in its first run", now.verdict)
	case worse(history[0].verdict, now.verdict) != history[0].verdict:
		return NewlyFailing, fmt.Sprintf("%s; %s in its last run", now.verdict, history[0].verdict)
	}
	return StillFailing, fmt.Sprintf("%s; has not passed for %d runs", now.verdict, failing+1)
}

func flakiness(history []*result, now *result) string {
	if now.passedOnce && now.verdict != Passed {
		return "both passed and did not in this run"
	}
	recent := history[:min(len(history), flakyWindow-1)]
	flips, passed := 0, now.verdict == Passed
	for _, r := range recent {
		if passed != (r.verdict == Passed) {
			flips, passed = flips+1, !passed
		}
	}
	if flips < flakyFlips {
		return ""
	}
	return fmt.Sprintf("changed outcome %d times in its last %d runs", flips, len(recent)+1)
}

// slowdown describes a time that is beyond the test's own noise, and is empty for one that is not.
func slowdown(history []*result, now *result, measure func(*result) time.Duration) string {
	var usual []time.Duration
	for _, r := range history {
		if r.verdict == Passed && len(usual) < usualWindow {
			usual = append(usual, measure(r))
		}
	}
	if len(usual) < usualMinimum {
		return ""
	}
	median, high := quantile(usual, 0.5), quantile(usual, 0.9)
	deviations := make([]time.Duration, len(usual))
	for i, d := range usual {
		deviations[i] = (d - median).Abs()
	}
	// Six median deviations are about four standard ones, and ignore outliers. They also ignore the slower
	// mode of a time that has two, as deletion does under the kubelet's polling, hence the high quantile.
	limit := max(median+6*quantile(deviations, 0.5), high+max(high/4, time.Second))
	if measure(now) <= limit {
		return ""
	}
	return fmt.Sprintf("%s; usually %s, and up to %s is noise", words.Brief(measure(now)), words.Brief(median), words.Brief(limit))
}

// quantile sorts values, and rounds down between two of them.
func quantile(values []time.Duration, q float64) time.Duration {
	slices.Sort(values)
	return values[int(q*float64(len(values)-1))]
}

// allUnreadable lists what could not be read of this run and of those it is compared with.
func (r Run) allUnreadable() []Unreadable {
	if r.Trend == nil {
		return r.Unreadable
	}
	return slices.Concat(r.Unreadable, r.Trend.Unreadable)
}
