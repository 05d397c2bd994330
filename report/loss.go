package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treacle-test/treacle/report/internal/words"
)

// Loss is what one power cut took from one volume.
type Loss struct {
	Volume  string    `json:"volume"`
	Node    string    `json:"node"`
	At      time.Time `json:"at"`
	Moment  string    `json:"moment,omitempty"` // such as "just before rename a to b", if a fault chose the call
	Files   int       `json:"files"`            // that lost data
	Bytes   int64     `json:"bytes"`
	Names   int       `json:"names"`             // creations, renames and removals that were undone
	Details []string  `json:"details,omitempty"` // the first few of both, a line each
	Caveats []string  `json:"caveats,omitempty"` // how a real disk may have differed
}

// String says how much the volume lost, on one line.
func (l Loss) String() string {
	var data, names string
	if l.Files > 0 {
		data = humanize.IBytes(uint64(l.Bytes)) + " in " + words.Plural(l.Files, "file")
	}
	if l.Names > 0 {
		names = words.Plural(l.Names, "change") + " of names"
	}
	return words.Line(l.Volume + " lost " + cmp.Or(words.JoinSet(" and ", data, names), "nothing"))
}

// explainLosses says what the test's power cuts took, which is most likely why it failed.
func (t Test) explainLosses() string {
	var lines, caveats []string
	for _, f := range t.Faults {
		for _, l := range f.Losses {
			lines = append(lines, words.Line(f.Name)+": "+l.String()+"\n")
			for _, text := range l.Caveats {
				caveats = append(caveats, "  "+words.Line(text)+"\n")
			}
		}
	}
	slices.Sort(caveats)
	return strings.Join(append(lines, slices.Compact(caveats)...), "")
}
