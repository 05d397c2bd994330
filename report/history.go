package report

import (
	"fmt"
	"time"

	"github.com/treacle-test/treacle/report/internal/plot"
	"github.com/treacle-test/treacle/report/internal/words"
)

// History is what a load's clients saw of a few keys.
type History struct {
	Operations   int64       `json:"operations"`
	Unknown      int64       `json:"unknown"`      // writes that had no answer
	Linearizable bool        `json:"linearizable"` // It was checked, and is.
	Staleness    []Staleness `json:"staleness,omitempty"`
	Violation    *Violation  `json:"violation,omitempty"`
}

// Staleness is how far behind one member's answers were at worst.
type Staleness struct {
	Member string        `json:"member"`
	Max    time.Duration `json:"maxNs"`
}

// Violation is a few operations on one key that no order explains.
type Violation struct {
	Key        string      `json:"key"`
	Summary    string      `json:"summary"`
	Operations []Operation `json:"operations"`
}

// Operation is one request of a history.
type Operation struct {
	Client int       `json:"client"`
	Text   string    `json:"text"` // such as "read 12 from etcd-2"
	Start  time.Time `json:"start"`
	End    time.Time `json:"end"`
}

// drawViolation gives a lane to each operation, and to each disturbance of that time.
func drawViolation(t Test, v Violation) (lanes []span) {
	if len(v.Operations) == 0 {
		return nil
	}
	from := v.Operations[0].Start
	var width time.Duration
	for _, op := range v.Operations {
		width = max(width, op.End.Sub(from))
	}
	margin := max(width/5, time.Second)
	from = from.Add(-margin)
	width += 2 * margin
	add := func(start, end time.Time, class, label string) {
		left := plot.Share(float64(start.Sub(from)), float64(width))
		lanes = append(lanes, span{left, max(plot.Share(float64(end.Sub(from)), float64(width))-left, 0.5), class, label})
	}
	for _, op := range v.Operations {
		add(op.Start, op.End, "operation", fmt.Sprintf("client %d %s", op.Client, op.Text))
	}
	for _, f := range t.Faults {
		if end := t.endOf(f); f.Start.Before(from.Add(width)) && end.After(from) {
			add(f.Start, end, "fault", words.JoinSet(": ", f.Name, f.Spec)+words.Prefixed(", on ", f.Target))
		}
	}
	return lanes
}
