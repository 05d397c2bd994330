package faults

import (
	"fmt"
	"strings"
	"time"
)

// Stats is what one fault did on one volume.
type Stats struct {
	// Matched counts the calls that the fault's operations and path selected.
	Matched int64 `json:"matched"`
	// Hits counts the calls on which it fired, from the moment that each began to wait.
	Hits int64 `json:"hits"`
	// Held is the number of calls that Hold is blocking now.
	Held int64 `json:"held"`
	// Delay is the delay really added, over all the calls that have finished waiting.
	Delay Latency `json:"delay,omitzero"`
	// Calls splits the counts by operation and path, busiest first. Past 256 rows, further paths
	// share the row [OtherPaths].
	Calls []CallStats `json:"calls,omitempty"`
	// Seen lists calls that the fault did not select, busiest first and bounded as Calls is.
	Seen []Seen `json:"seen,omitempty"`
}

// OtherPaths stands for the paths that have no row of their own in [Stats].
const OtherPaths = "(other)"

// CallStats counts the calls of one operation on one path, which is relative to the volume's root.
type CallStats struct {
	Op      Op      `json:"op"`
	Path    string  `json:"path"`
	Matched int64   `json:"matched"`
	Hits    int64   `json:"hits"`
	Delay   Latency `json:"delay,omitzero"`
}

// Latency summarises added delays. The percentiles are within 2%.
type Latency struct {
	P50 time.Duration `json:"p50Ns"`
	P99 time.Duration `json:"p99Ns"`
	Max time.Duration `json:"maxNs"`
}

// Seen counts the calls of one operation on one path that a fault let pass.
type Seen struct {
	Op    Op     `json:"op"`
	Path  string `json:"path"`
	Calls int64  `json:"calls"`
}

// WhyNoHits explains a fault with no hits, in one or more lines: what it matched, or else what the
// workload did instead.
func (s Stats) WhyNoHits() string {
	const shown = 12
	if s.Matched > 0 {
		return fmt.Sprintf("it matched %d calls and fired on none; check percent, after, every, capacity and free", s.Matched)
	}
	if len(s.Seen) == 0 {
		return "the volume saw no calls while it was on"
	}
	var b strings.Builder
	b.WriteString("it matched no call; the volume saw:")
	for _, seen := range s.Seen[:min(shown, len(s.Seen))] {
		fmt.Fprintf(&b, "\n  %-9s %q (%d)", seen.Op, seen.Path, seen.Calls)
	}
	if len(s.Seen) > shown {
		fmt.Fprintf(&b, "\n  and %d more", len(s.Seen)-shown)
	}
	return b.String()
}
