package expect

import (
	"errors"
	"fmt"
	"strings"
)

// A Bound is a range that includes its ends. One of them may be nil.
type Bound[T Figure] struct {
	AtLeast *Limit[T] `yaml:"atLeast" doc:"The lowest value that passes, or a multiple of the baseline's, such as 0.5x."`
	AtMost  *Limit[T] `yaml:"atMost" doc:"The highest value that passes, or a multiple of the baseline's, such as 3x."`
}

// AtMost is met by limit and anything below it.
func AtMost[T Figure](limit T) *Bound[T] { return &Bound[T]{AtMost: &Limit[T]{value: limit}} }

// AtLeast is met by limit and anything above it.
func AtLeast[T Figure](limit T) *Bound[T] { return &Bound[T]{AtLeast: &Limit[T]{value: limit}} }

// Between is met from least to most.
func Between[T Figure](least, most T) *Bound[T] {
	return &Bound[T]{AtLeast: &Limit[T]{value: least}, AtMost: &Limit[T]{value: most}}
}

// AtMostTimes is met up to a multiple of the same figure in the last window named [Baseline].
//
//	expect.Window{P99: expect.AtMostTimes[time.Duration](3)}
func AtMostTimes[T Figure](times float64) *Bound[T] {
	return &Bound[T]{AtMost: &Limit[T]{times: times, relative: true}}
}

// AtLeastTimes is met from a multiple of the same figure in the last window named [Baseline].
//
//	expect.Window{Throughput: expect.AtLeastTimes[float64](0.5)}
func AtLeastTimes[T Figure](times float64) *Bound[T] {
	return &Bound[T]{AtLeast: &Limit[T]{times: times, relative: true}}
}

// Validate refuses a bound that is always or never met. A nil bound is valid.
func (b *Bound[T]) Validate() error {
	if b == nil {
		return nil
	}
	for _, end := range []*Limit[T]{b.AtLeast, b.AtMost} {
		switch {
		case end == nil:
		case !finite(end.given(1)):
			return fmt.Errorf("a bound needs a finite number, not %v", end)
		case end.given(1) < 0:
			return errors.New("no figure is below 0, so a bound cannot be")
		}
	}
	switch {
	case b.AtLeast == nil && b.AtMost == nil:
		return errors.New("an expectation needs atLeast or atMost")
	case b.AtLeast != nil && b.AtMost != nil && b.AtLeast.relative == b.AtMost.relative && b.AtLeast.given(1) > b.AtMost.given(1):
		return errors.New("atLeast is above atMost, so nothing could meet both")
	}
	return nil
}

func (b *Bound[T]) relative() bool {
	return b != nil && (b.AtLeast.isRelative() || b.AtMost.isRelative())
}

// String is a phrase such as "at most 1s".
func (b Bound[T]) String() string {
	switch {
	case b.AtMost == nil && b.AtLeast == nil:
		return "anything"
	case b.AtMost == nil:
		return "at least " + b.AtLeast.phrase()
	case b.AtLeast == nil:
		return "at most " + b.AtMost.phrase()
	}
	return fmt.Sprintf("from %s to %s", b.AtLeast.phrase(), b.AtMost.phrase())
}

// A Miss is an expectation that was not met. Expected is worded the same whatever was seen.
type Miss struct{ Expected, Seen string }

// String names the figure, its bound and its value.
func (m Miss) String() string { return fmt.Sprintf("expected %s, but %s", m.Expected, m.Seen) }

// MissError is the error of a window that did not meet its expectations.
type MissError struct{ Missed []Miss }

func (e *MissError) Error() string {
	lines := make([]string, len(e.Missed))
	for i, m := range e.Missed {
		lines[i] = m.String()
	}
	return strings.Join(lines, "\n")
}

// miss appends a miss if got is out of bounds. baseline matters only to a relative bound.
func (b *Bound[T]) miss(missed []Miss, figure string, got, baseline T) []Miss {
	if b == nil || (b.AtLeast == nil || float64(got) >= b.AtLeast.given(baseline)) && (b.AtMost == nil || float64(got) <= b.AtMost.given(baseline)) {
		return missed
	}
	seen := "it was " + show(got)
	if b.relative() && baseline == 0 {
		seen += ", and the baseline's was " + show(baseline)
	} else if b.relative() {
		seen += fmt.Sprintf(", %.4gx the baseline's %s", float64(got)/float64(baseline), show(baseline))
	}
	return append(missed, Miss{fmt.Sprintf("%s %v", figure, b), seen})
}

func (b *Bound[T]) say(words []string, figure string) []string {
	if b == nil {
		return words
	}
	return append(words, fmt.Sprintf("%s %v", figure, b))
}
