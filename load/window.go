package load

import (
	"slices"

	"github.com/treacle-test/treacle/report"
)

// mostWindows bounds the plain windows in a record, since a test may poll with Observe.
const mostWindows = 200

// Keep adds a window to the load's record; a fixture calls it for each window that it observes. [Run.Finish] fills in
// the figures of its requests, so Keep does not wait for them. Once there are 200, it keeps only those with a name or a miss.
func (r *Run) Keep(w report.Window) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.windows) < mostWindows || w.Name != "" || len(w.Missed) > 0 {
		r.windows = append(r.windows, w)
	}
}

// measuredWindows needs the lock, and a run whose requests have ended.
func (r *Run) measuredWindows() []report.Window {
	windows := slices.Clone(r.windows)
	slices.SortStableFunc(windows, func(a, b report.Window) int { return a.Start.Compare(b.Start) })
	for i := range windows {
		w := &windows[i]
		f := r.ledger.figures(r.offsets(w.Start, w.Start.Add(w.Took)))
		w.Requests = f.Requests
		w.Errors = f.Errors
		w.Latency = f.Latency
		w.Throughput = f.Throughput
		w.LongestOutage = f.LongestOutage
	}
	return windows
}
