package load

import (
	"slices"
	"time"

	"github.com/treacle-test/treacle/report"
)

// Figures are what clients saw of the requests that were due in one window of time.
type Figures struct {
	Requests int64
	Errors   int64 // timeouts included
	Timeouts int64
	// Latency covers the requests that succeeded or timed out, since a quick refusal is not a quick
	// answer. It is zero if there were none.
	Latency report.Latency
	// Throughput is the acknowledgements that arrived in the window, per second.
	Throughput float64
	// LongestOutage is the longest stretch with no acknowledgement, of those in which a request
	// failed or one was a second overdue.
	LongestOutage time.Duration
	// Staleness is, for each member that answered a history's reads, how long before one of them a newer write
	// had been acknowledged, at worst.
	Staleness map[string]time.Duration
	// Causes are up to three of the error texts that were seen around the window.
	Causes []string
}

const (
	stall       = time.Second // a silence this long is an outage even if no request fails
	sampleWidth = 250 * time.Millisecond
	mostSamples = 600
)

func (l *ledger) figures(from, to time.Duration) Figures {
	first, end := l.span(from, to)
	f := l.count(first, end)
	var successes, failures []time.Duration
	for n := range end {
		if at := l.ended(n); l.outcomes[n].status() != acknowledged {
			if n >= first {
				failures = append(failures, l.due(n), min(at, to))
			}
		} else if at >= from && at < to {
			successes = append(successes, at)
		}
	}
	if to > from {
		f.Throughput = float64(len(successes)) / (to - from).Seconds()
	}
	f.LongestOutage = l.longestOutage(from, append(successes, to), failures)
	for _, c := range l.causes {
		if f.Errors > 0 && c.first < end && c.last >= first && len(f.Causes) < 3 {
			f.Causes = append(f.Causes, c.text)
		}
	}
	return f
}

func (l *ledger) count(first, end int) Figures {
	f := Figures{Requests: int64(end - first)}
	timed := make([]outcome, 0, end-first)
	for _, o := range l.outcomes[first:end] {
		if o.status() != acknowledged {
			f.Errors++
		}
		if o.status() == timedOut {
			f.Timeouts++
		}
		if o.status() != failed {
			timed = append(timed, o)
		}
	}
	if len(timed) > 0 {
		slices.Sort(timed) // latency is in the high bits
		rank := func(percent int) time.Duration { return timed[(len(timed)*percent+99)/100-1].latency() }
		f.Latency = report.Latency{P50: rank(50), P99: rank(99), Max: rank(100)}
	}
	return f
}

func (l *ledger) longestOutage(last time.Duration, successes, failures []time.Duration) (longest time.Duration) {
	slices.Sort(successes)
	slices.Sort(failures)
	for _, at := range successes {
		failuresInGap, _ := slices.BinarySearch(failures, at+1)
		failures = failures[failuresInGap:]
		if gap := at - last; failuresInGap > 0 || gap >= stall+l.interval {
			longest = max(longest, gap)
		}
		last = at
	}
	return longest
}

// series cuts the run into at most mostSamples intervals. Each has the same number of requests, or a
// steady rate would be drawn as a comb.
func (l *ledger) series(start time.Time, stopped time.Duration) []report.Sample {
	width := l.due(l.dueBefore(sampleWidth))
	stopped = l.due(l.dueBefore(stopped)) // the last request has a whole turn too, or it would be drawn as a spike
	for stopped > width*mostSamples {
		width *= 2
	}
	var samples []report.Sample
	for at := time.Duration(0); at < stopped; at += width {
		if f := l.count(l.span(at, at+width)); f.Requests > 0 {
			samples = append(samples, report.Sample{
				At: start.Add(at), Width: min(width, stopped-at), Requests: f.Requests, Errors: f.Errors, Latency: f.Latency,
			})
		}
	}
	return samples
}
