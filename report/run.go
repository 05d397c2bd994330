package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/treacle-test/treacle/report/internal/words"
)

// Format is the version of report.json that this package writes, and the newest that it reads.
// Adding a field does not change it.
const Format = 1

// maxReportSize bounds the memory that one file can take.
const maxReportSize = 256 << 20

// Run is the record of a run: the content of report.json.
type Run struct {
	Format     int           `json:"format"`
	ID         string        `json:"id,omitempty"` // TREACLE_RUN: the same in every shard of one run
	Start      time.Time     `json:"start"`
	Took       time.Duration `json:"tookNs"`
	Tests      []Test        `json:"tests"`                // in order of starting
	Unreadable []Unreadable  `json:"unreadable,omitempty"` // this run's records that could not be read
	Unfinished []Unfinished  `json:"unfinished,omitempty"` // the suites that were still running, or had been killed
	Trend      *Trend        `json:"trend,omitempty"`      // set by [Merge]
}

// Unreadable is a file that should have held a record and did not.
type Unreadable struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// String names the file and the cause, on one line.
func (u Unreadable) String() string { return words.Line(u.Path + ": " + u.Reason) }

// Verdict is the worst verdict among the run's tests, and is skipped only if they all were.
// A run that did not finish, or that has an unreadable record, is broken.
func (r Run) Verdict() Verdict {
	if len(r.Unreadable)+len(r.Unfinished) > 0 {
		return Broken
	}
	if len(r.Tests) == 0 {
		return Passed
	}
	worst := Skipped
	for _, t := range r.Tests {
		worst = together(worst, t.Verdict())
	}
	return worst
}

// String counts the run's tests by their worst verdict, as in "4 tests: 1 dirty, 3 passed".
func (r Run) String() string {
	var parts []string
	for _, c := range r.counts() {
		parts = append(parts, fmt.Sprintf("%d %s", c.Tests, c.Verdict))
	}
	var text string
	if len(parts) > 0 {
		text = words.Plural(len(r.Tests), "test") + ": " + strings.Join(parts, ", ")
	}
	if len(r.Unfinished) > 0 {
		text = words.JoinSet("; ", "the run did not finish", text)
	}
	text = cmp.Or(text, "no tests ran")
	if n := len(r.Unreadable); n > 0 {
		text += "; " + words.Plural(n, "unreadable record")
	}
	return text
}

type verdictCount struct {
	Verdict Verdict
	Tests   int
}

// counts lists the verdicts that occur, worst first.
func (r Run) counts() []verdictCount {
	var counts []verdictCount
	for _, t := range r.worstFirst() {
		if len(counts) == 0 || counts[len(counts)-1].Verdict != t.Verdict() {
			counts = append(counts, verdictCount{Verdict: t.Verdict()})
		}
		counts[len(counts)-1].Tests++
	}
	return counts
}

func (r Run) worstFirst() []Test {
	tests := slices.Clone(r.Tests)
	slices.SortStableFunc(tests, func(a, b Test) int { return b.Verdict().rank() - a.Verdict().rank() })
	return tests
}

// settle orders the tests and derives the run's span from them. A run with none keeps its start.
func (r *Run) settle() {
	r.Format = Format
	if r.Tests == nil {
		r.Tests = []Test{}
	}
	slices.SortStableFunc(r.Tests, func(a, b Test) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Suite, b.Suite), cmp.Compare(a.Name, b.Name))
	})
	r.Took = 0
	for _, t := range r.Tests {
		r.Start = r.Tests[0].Start
		r.Took = max(r.Took, t.Start.Add(t.Took).Sub(r.Start))
	}
}

// Read loads a report.json. It refuses a damaged file, one in a newer format and one over 256 MiB.
func Read(path string) (Run, error) {
	run, err := readRun(path)
	if err != nil {
		return Run{}, fmt.Errorf("%s: %w", words.Line(path), err)
	}
	return run, nil
}

func readRun(path string) (Run, error) {
	return readWith(path, func(data []byte, r *Run) error { return json.Unmarshal(data, r) })
}

func readWith(path string, unmarshal func([]byte, *Run) error) (Run, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Run{}, withoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return Run{}, errors.New("not a regular file")
	}
	if info.Size() > maxReportSize {
		return Run{}, fmt.Errorf("%d MiB is over the limit of %d MiB for a report", info.Size()>>20, maxReportSize>>20)
	}
	data, err := os.ReadFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return Run{}, withoutPath(err)
	}
	return decodeRun(data, unmarshal)
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func decodeRun(data []byte, unmarshal func([]byte, *Run) error) (Run, error) {
	var run Run
	err := unmarshal(data, &run)
	if err != nil {
		// A newer format may have changed a field's type, and must be named as newer, not as damaged.
		var header struct{ Format int }
		_ = json.Unmarshal(data, &header)
		run.Format = header.Format
	}
	if run.Format > Format {
		return Run{}, fmt.Errorf("format %d is newer than this Treacle reads (%d); upgrade Treacle", run.Format, Format)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(data[:syntax.Offset], []byte("\n"))
		return Run{}, fmt.Errorf("damaged at line %d: %w; restore or remove it", line, err)
	}
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Run{}, fmt.Errorf("damaged: %s cannot be a JSON %s; restore or remove it", cmp.Or(mistyped.Field, "a report"), mistyped.Value)
	}
	if err != nil {
		return Run{}, fmt.Errorf("damaged: %w; restore or remove it", err)
	}
	if run.Format < 1 || run.Tests == nil {
		return Run{}, errors.New(`not a Treacle report: it needs "format" and "tests"`)
	}
	for i, t := range run.Tests {
		if err := t.check(); err != nil {
			return Run{}, fmt.Errorf("damaged: test %d %w; restore or remove it", i+1, err)
		}
	}
	run.settle()
	return run, nil
}

// check refuses a record that could not be placed in a run or judged.
func (t Test) check() error {
	if t.Name == "" || t.Start.IsZero() {
		return errors.New(`needs "name" and "start"`)
	}
	for _, p := range t.Problems {
		if !slices.Contains(verdicts, p.Verdict) {
			return fmt.Errorf("has the unknown verdict %q", p.Verdict)
		}
	}
	return nil
}
