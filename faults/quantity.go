package faults

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Percent is a share above 0 and up to 100. Its zero value means unset, so a written 0 is refused.
type Percent float64

// MarshalText writes the number with no percent sign.
func (p Percent) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, float64(p), 'f', -1, 64), nil
}

// UnmarshalText reads a number, with or without a percent sign.
func (p *Percent) UnmarshalText(text []byte) error {
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(string(text)), "%")), 64)
	switch {
	case err != nil:
		return fmt.Errorf("%.64q is not a percentage; write a number such as 25 or 0.5", text)
	case n == 0:
		return errors.New("0 percent would never fire; leave it out to hit every call")
	}
	*p = Percent(n)
	return p.check()
}

func (p Percent) check() error {
	if p >= 0 && p <= 100 {
		return nil
	}
	return fmt.Errorf("%v is not a percentage; it must be above 0 and at most 100", float64(p))
}

// Limit is a whole number above 0. Its zero value means no limit, so a written 0 is refused.
type Limit int64

// MarshalText writes the number.
func (l Limit) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(l), 10), nil }

// UnmarshalText reads a whole number above 0.
func (l *Limit) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	if err != nil || n <= 0 {
		return fmt.Errorf("%.64q is not a whole number above 0; leave it out for no limit", text)
	}
	*l = Limit(n)
	return nil
}

// Size is a number of bytes. As text it takes a unit: 64Mi and 64MiB are powers of 1024, and 64M and
// 64MB powers of 1000.
type Size int64

// Units for a [Size] or a [Rate].
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

// String is the size in the largest unit that keeps it exact.
func (s Size) String() string {
	for _, u := range []struct {
		name string
		size Size
	}{{"GiB", GiB}, {"GB", 1e9}, {"MiB", MiB}, {"MB", 1e6}, {"KiB", KiB}, {"kB", 1e3}} {
		if s != 0 && s%u.size == 0 {
			return fmt.Sprintf("%d%s", s/u.size, u.name)
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}

// MarshalText writes the size as [Size.String] does.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// sizeSyntax has no comma, which some write for the decimal point and others between thousands.
var sizeSyntax = regexp.MustCompile(`^[0-9.]+ ?[A-Za-z]*$`)

// UnmarshalText reads a number of bytes with an optional unit.
func (s *Size) UnmarshalText(text []byte) error {
	word := strings.TrimSpace(string(text))
	n, err := humanize.ParseBytes(word)
	if err != nil || n > math.MaxInt64/2 || !sizeSyntax.MatchString(word) {
		return fmt.Errorf("%.64q is not a size; write one such as 4096, 64MiB or 1.5GB", word)
	}
	*s = Size(n)
	return nil
}

// Rate is a number of bytes per second. As text it is a [Size], with or without "/s".
type Rate int64

// String is the rate with its unit, such as "10MiB/s".
func (r Rate) String() string { return Size(r).String() + "/s" }

// MarshalText writes the rate as [Rate.String] does.
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a rate above 0.
func (r *Rate) UnmarshalText(text []byte) error {
	var s Size
	if err := s.UnmarshalText([]byte(strings.TrimSuffix(strings.TrimSpace(string(text)), "/s"))); err != nil || s == 0 {
		return fmt.Errorf("%.64q is not a rate; write bytes per second above 0, such as 10MiB/s", text)
	}
	*r = Rate(s)
	return nil
}
