package load

import (
	"math"
	"slices"
	"time"
)

type status uint32

const (
	pending status = iota
	acknowledged
	failed
	timedOut
)

// An outcome is all that is kept of a request: its status in two bits, and its latency in
// microseconds in the rest. Its key, its value and when it was due all follow from its number.
type outcome uint32

const longestLatency = (1<<30 - 1) * time.Microsecond

func newOutcome(s status, latency time.Duration) outcome {
	return outcome(min(latency, longestLatency)/time.Microsecond)<<2 | outcome(s)
}

func (o outcome) status() status         { return status(o & 3) }
func (o outcome) latency() time.Duration { return time.Duration(o>>2) * time.Microsecond }

// ledger holds the outcome of every request, by number. Times are offsets from the run's start.
type ledger struct {
	interval time.Duration
	outcomes []outcome
	settled  int // no request below this number is pending
	causes   []cause
}

// cause is one error text, and the first and last requests that met it.
type cause struct {
	text        string
	first, last int
}

const keptCauses = 32

func (l *ledger) due(n int) time.Duration { return time.Duration(n) * l.interval }

func (l *ledger) ended(n int) time.Duration { return l.due(n) + l.outcomes[n].latency() }

// dueBefore counts the requests that are due before at, whether or not they have been made.
func (l *ledger) dueBefore(at time.Duration) int {
	return int(math.Ceil(float64(max(at, 0)) / float64(l.interval)))
}

func (l *ledger) record(n int, o outcome) {
	for len(l.outcomes) <= n {
		l.outcomes = append(l.outcomes, outcome(pending))
	}
	l.outcomes[n] = o
	for l.settled < len(l.outcomes) && l.outcomes[l.settled].status() != pending {
		l.settled++
	}
}

// blame notes why request n failed. Only the texts that were seen most recently are kept.
func (l *ledger) blame(n int, text string) {
	c := cause{text: text, first: n, last: n}
	if i := slices.IndexFunc(l.causes, func(c cause) bool { return c.text == text }); i >= 0 {
		c.first, c.last = min(n, l.causes[i].first), max(n, l.causes[i].last)
		l.causes = slices.Delete(l.causes, i, i+1)
	} else if len(l.causes) == keptCauses {
		l.causes = slices.Delete(l.causes, 0, 1)
	}
	l.causes = append(l.causes, c)
}

// span is the range of settled requests that were due in [from, to).
func (l *ledger) span(from, to time.Duration) (first, end int) {
	end = min(l.dueBefore(to), l.settled)
	return min(l.dueBefore(from), end), end
}
