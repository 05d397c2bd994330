package report

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/report/internal/words"
)

// Unfinished is a session that had not been closed when the report was made: it was still running, or had been killed.
type Unfinished struct {
	Suite   string    `json:"suite,omitempty"`
	Session string    `json:"session"`
	Start   time.Time `json:"start"`
}

// String names the suite and says what may have happened, on one line.
func (u Unfinished) String() string {
	return words.Line(words.JoinSet(" ", "the run", words.Prefixed("of ", u.Suite), "did not finish: it is still running, or was killed"))
}

// addUnfinished notes the sessions that have a marker in dir. A damaged marker still stands for one.
func (r *Run) addUnfinished(dir string) error {
	names, err := layout.MarkerNames(dir)
	for _, name := range names {
		m, err := layout.ReadMarker(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) { // it has just been closed
			continue
		}
		if r.ID == "" {
			r.ID = m.Run
		}
		r.noteUnfinished(Unfinished{Suite: m.Suite, Session: m.Session, Start: m.Start})
	}
	return err
}

func (r *Run) noteUnfinished(sessions ...Unfinished) {
	for _, u := range sessions {
		if !slices.ContainsFunc(r.Unfinished, func(known Unfinished) bool { return known.Session == u.Session }) {
			r.Unfinished = append(r.Unfinished, u)
		}
	}
}
