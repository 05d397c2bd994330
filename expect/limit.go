package expect

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Figure is what a bound can be put on: a time, a count, or a rate or share.
type Figure interface{ time.Duration | int | float64 }

// A Limit is one end of a [Bound]. It is a fixed value, or a multiple of the same figure in the baseline.
type Limit[T Figure] struct {
	value    T
	times    float64
	relative bool
}

// String is the limit as a scenario writes it, such as "250ms" or "3x".
func (l Limit[T]) String() string {
	if l.relative {
		return fmt.Sprintf("%vx", l.times)
	}
	return fmt.Sprint(l.value)
}

// MarshalText gives [Limit.String].
func (l Limit[T]) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText reads what [Limit.String] gives.
func (l *Limit[T]) UnmarshalText(written []byte) error {
	text := strings.TrimSpace(string(written))
	if factor, relative := strings.CutSuffix(text, "x"); relative {
		times, err := strconv.ParseFloat(factor, 64)
		if err != nil || !finite(times) {
			return fmt.Errorf("want a multiple of the baseline, such as 3x or 0.5x, not %.80q", text)
		}
		*l = Limit[T]{times: times, relative: true}
		return nil
	}
	var value T
	var err error
	var want string
	switch into := any(&value).(type) {
	case *time.Duration:
		want = "a duration with its unit, such as 20ms or 1.5s"
		*into, err = time.ParseDuration(text)
	case *int:
		want = "a whole number"
		var n int64
		n, err = strconv.ParseInt(text, 0, strconv.IntSize)
		*into = int(n)
	case *float64:
		want = "a plain number, such as 30 or 0.5"
		*into, err = strconv.ParseFloat(text, 64)
	}
	if err != nil || !finite(float64(value)) {
		return fmt.Errorf("want %s, or a multiple of the baseline, such as 3x, not %.80q", want, text)
	}
	*l = Limit[T]{value: value}
	return nil
}

func finite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// given is the limit's value when the baseline has that figure.
func (l *Limit[T]) given(baseline T) float64 {
	if l.relative {
		return l.times * float64(baseline)
	}
	return float64(l.value)
}

func (l *Limit[T]) isRelative() bool { return l != nil && l.relative }

// phrase is the limit in a sentence.
func (l *Limit[T]) phrase() string {
	if l.relative {
		return l.String() + " the baseline"
	}
	return l.String()
}

// show rounds a figure that was measured.
func show[T Figure](figure T) string {
	switch figure := any(figure).(type) {
	case time.Duration:
		return figure.Round(10 * time.Microsecond).String()
	case float64:
		return fmt.Sprintf("%.4g", figure)
	}
	return fmt.Sprint(figure)
}
