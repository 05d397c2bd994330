// Package inject is `treacle inject`: it puts faults on something that is already running, shows their
// hits, takes them off and judges what is left.
package inject

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/report"
)

// Count is what one fault has done so far.
type Count struct {
	Fault faults.Fault `json:"fault"`
	Stats faults.Stats `json:"stats"`
}

// Outcome collects the reasons why a run did not pass, and what it did not check.
type Outcome struct{ report.Test }

// Add records a problem, if err is one.
func (o *Outcome) Add(v report.Verdict, err error) {
	if err != nil {
		o.Problems = append(o.Problems, report.Problem{Verdict: v, Message: err.Error()})
	}
}

// Summarise prints each fault's final counts.
func Summarise(out io.Writer, counts []Count) {
	for _, c := range counts {
		fmt.Fprintf(out, "%s: %s of %s", c.Fault, english.Plural(int(c.Stats.Hits), "hit", ""), english.Plural(int(c.Stats.Matched), "matching call", ""))
		if d := c.Stats.Delay; d.Max > 0 {
			fmt.Fprintf(out, ", delayed by %s (median), at most %s", d.P50.Round(10*time.Microsecond), d.Max.Round(10*time.Microsecond))
		}
		fmt.Fprintln(out)
	}
}

// Conclude prints the caveats, the problems and the verdict, and returns that.
func (o *Outcome) Conclude(out io.Writer) report.Verdict {
	for _, caveat := range o.Caveats() {
		fmt.Fprintln(out, caveat)
	}
	for _, p := range o.Problems {
		fmt.Fprintf(out, "%s: %s\n", p.Verdict, strings.TrimSpace(p.Message))
	}
	if len(o.Problems) == 0 {
		line := "passed: removed, and nothing is left"
		if counts := o.CaveatCounts(); counts != "" {
			line += " (" + counts + ")"
		}
		fmt.Fprintln(out, line)
	}
	return o.Verdict()
}

// Watch prints the hits each second in which they change, until lasts has passed (0 is never), ctx
// ends or poll fails.
func Watch(ctx context.Context, out io.Writer, lasts time.Duration, poll func() ([]Count, error)) error {
	var end <-chan time.Time
	if lasts > 0 {
		end = time.After(lasts)
		fmt.Fprintf(out, "on for %s; Ctrl-C ends it sooner\n", lasts)
	} else {
		fmt.Fprintln(out, "on until Ctrl-C")
	}
	start, shown := time.Now(), map[int]int64{}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-end:
			return nil
		case <-tick:
		}
		counts, err := poll()
		if err != nil {
			return err
		}
		for i, c := range counts {
			if hits := c.Stats.Hits; hits != shown[i] {
				fmt.Fprintf(out, "%6s %8d hits (+%d)  %s\n", time.Since(start).Round(time.Second), hits, hits-shown[i], c.Fault)
				shown[i] = hits
			}
		}
	}
}

// Longest is how long it takes for all of some lengths to pass. It is 0 if any has no end.
func Longest(lengths []time.Duration) (longest time.Duration) {
	for _, length := range lengths {
		if length == 0 {
			return 0
		}
		longest = max(longest, length)
	}
	return longest
}

// Local names a directory of a process on this machine, and its faults.
type Local struct {
	PID    int            `json:"pid"`
	Dir    string         `json:"dir"`
	Faults []faults.Fault `json:"faults"`
	Seed   int64          `json:"seed"`
}
