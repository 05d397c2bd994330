package load

import (
	"context"
	"slices"
	"time"

	"github.com/treacle-test/treacle/report"
)

// Recovery is how long clients took to be served again after the test changed something.
type Recovery struct {
	Took time.Duration
	// Unfinished is set if the clients had not yet had a second without trouble. They need at least Took.
	Unfinished bool
}

// mark is a moment at which something happened to the workload.
type mark struct {
	at      time.Duration
	recover bool // whether clients are expected to recover from here
	restart bool // whether it is a container's restart, which the test did not ask for
}

// Mark is [Run.MarkAt] for something that has just happened.
func (r *Run) Mark(kind report.EventKind) { r.MarkAt(time.Now(), kind) }

// MarkAt tells the run that the test has changed something; a fixture calls it for its events.
// The whole run's recovery is timed from a removal, a kill, a power loss or a restart, and errors that follow a later
// injection, update, scaling, deployment or deletion are not held against it. Other kinds of event are ignored.
func (r *Run) MarkAt(at time.Time, kind report.EventKind) {
	m := mark{at: max(at.Sub(r.start), 0), restart: kind == report.EventRestart}
	switch kind {
	case report.EventRemove, report.EventKill, report.EventPowerLoss, report.EventRestart:
		m.recover = true
	case report.EventInject, report.EventUpdate, report.EventScale, report.EventDeploy, report.EventDelete:
	default:
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marks = slices.Insert(r.marks, marksUpTo(r.marks, m.at), m)
}

// marksUpTo counts the marks that are no later than at.
func marksUpTo(marks []mark, at time.Duration) int {
	if i := slices.IndexFunc(marks, func(m mark) bool { return m.at > at }); i >= 0 {
		return i
	}
	return len(marks)
}

// Recovery times how long errors and outages went on after the test's last change before to. If the window from
// from until to has earlier removals, kills or power losses, the longest of all counts. If the test has changed
// nothing, the time counts from from.
//
// Clients have recovered once they have had a second with no error or outage. Recovery waits past to for that,
// and gives up when the time would be over patience.
func (r *Run) Recovery(ctx context.Context, from, to time.Time, patience time.Duration) (Recovery, error) {
	calm := max(stall, 2*r.ledger.interval)
	for until := to; ; until = time.Now().Add(sampleWidth) {
		if _, err := r.Window(ctx, until, until); err != nil {
			return Recovery{}, err
		}
		r.mu.Lock()
		changes := changesOf(r.marks, max(from.Sub(r.start), 0), to.Sub(r.start))
		last := changes[len(changes)-1].at
		end := min(until.Sub(r.start), r.stopped)
		stopped := end == r.stopped
		back := r.ledger.undisturbedFrom(last, end, end)
		took := back - last
		for i, m := range changes[:len(changes)-1] {
			if m.recover {
				took = max(took, r.ledger.undisturbedFrom(m.at, changes[i+1].at, end)-m.at)
			}
		}
		r.mu.Unlock()
		if recovered := end-back >= calm; recovered || stopped || back-last > patience && end-last > calm {
			return Recovery{Took: took, Unfinished: !recovered}, nil
		}
	}
}

// changesOf lists what the test changed in a window, or else its last change before that, or else the window's start.
func changesOf(marks []mark, from, to time.Duration) []mark {
	changes := slices.DeleteFunc(slices.Clone(marks[:marksUpTo(marks, to)]), func(m mark) bool { return m.restart })
	if len(changes) == 0 {
		return []mark{{at: from}}
	}
	return changes[min(marksUpTo(changes, from-1), len(changes)-1):]
}

// recovery is the longest time from a mark until clients were served again.
func (l *ledger) recovery(marks []mark, stopped time.Duration) (longest time.Duration) {
	for i, m := range marks {
		until := stopped
		if i+1 < len(marks) {
			until = marks[i+1].at
		}
		if m.recover {
			longest = max(longest, l.servedAgain(m.at, until, stopped)-m.at)
		}
	}
	return longest
}

// servedAgain is the moment of the first success that follows every failure from from until until, or stopped if there
// is none. Waiting out the failures matters: a killed pod often answers once more.
func (l *ledger) servedAgain(from, until, stopped time.Duration) time.Duration {
	first, end := l.span(from, until)
	if first == l.settled {
		return from
	}
	for n := first; n < end; n++ {
		if l.outcomes[n].status() != acknowledged {
			first = n
		}
	}
	if i := slices.IndexFunc(l.outcomes[first:l.settled], func(o outcome) bool { return o.status() == acknowledged }); i >= 0 {
		return l.ended(first + i)
	}
	return stopped
}

// undisturbedFrom is servedAgain, or the end of the last stall if that is later: requests can hang without failing.
func (l *ledger) undisturbedFrom(from, until, stopped time.Duration) time.Duration {
	back := l.servedAgain(from, until, stopped)
	var successes []time.Duration
	for n, end := l.span(from, until); n < end; n++ {
		if l.outcomes[n].status() == acknowledged {
			successes = append(successes, l.ended(n))
		}
	}
	slices.Sort(successes)
	for i := 1; i < len(successes); i++ {
		if successes[i]-successes[i-1] >= stall+l.interval {
			back = max(back, successes[i])
		}
	}
	return back
}
