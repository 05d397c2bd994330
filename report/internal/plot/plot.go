// Package plot places values in a drawing. Positions are percentages, from the left and from the top.
package plot

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treacle-test/treacle/report/internal/words"
)

// A Tick labels a place on an axis.
type Tick struct {
	At    Percent
	Label string
}

// A Line is an SVG path, with its style and its name in the key.
type Line struct{ Class, Name, Path string }

// Percent is a place or a length in a drawing.
type Percent float64

func (p Percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// Share is part over whole, kept within the drawing.
func Share(part, whole float64) Percent {
	if !(whole > 0) {
		return 0
	}
	return Percent(100 * min(max(part/whole, 0), 1))
}

// Scale places a value, and has the ticks that explain it.
type Scale struct {
	Place func(float64) Percent
	Ticks []Tick
}

// LatencyScale is logarithmic: a slow disk moves latency by orders of magnitude. It ignores zeros.
func LatencyScale(latencies []time.Duration) Scale {
	low, high := math.Inf(1), 0.0
	for _, l := range latencies {
		if l > 0 {
			low = min(low, float64(l))
			high = max(high, float64(l))
		}
	}
	if high == 0 {
		low, high = float64(time.Millisecond), float64(time.Second)
	}
	bottom := math.Floor(math.Log10(low))
	top := max(math.Ceil(math.Log10(high)), bottom+1)
	s := Scale{Place: func(v float64) Percent { return 100 - Share(math.Log10(max(v, 1))-bottom, top-bottom) }}
	for power := bottom; power <= top; power++ {
		v := math.Pow(10, power)
		label := fmt.Sprintf("%.0fs", v/float64(time.Second))
		if v < float64(time.Second) {
			label = words.Brief(time.Duration(v))
		}
		s.Ticks = append(s.Ticks, Tick{s.Place(v), label})
	}
	return s
}

// CountScale is linear from zero to a round number.
func CountScale(highest float64) Scale {
	highest = max(highest, 2)
	half := math.Pow(10, math.Floor(math.Log10(highest/2)))
	half *= math.Ceil(highest / 2 / half)
	s := Scale{Place: func(v float64) Percent { return 100 - Share(v, 2*half) }}
	for _, v := range []float64{0, half, 2 * half} {
		s.Ticks = append(s.Ticks, Tick{s.Place(v), humanize.Commaf(v)})
	}
	return s
}

// ClockTicks labels round times between two offsets from a test's start.
func ClockTicks(from, to time.Duration) (ticks []Tick) {
	const most = 6
	step := (to - from) / most
	for _, seconds := range []float64{0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600} {
		if round := time.Duration(seconds * float64(time.Second)); round >= step {
			step = round
			break
		}
	}
	for i := range time.Duration(most + 2) {
		if at := from.Truncate(step) + i*step; at >= from && at <= to {
			ticks = append(ticks, Tick{Share(float64(at-from), float64(to-from)), words.Brief(at)})
		}
	}
	return ticks
}

// Pen draws an SVG path. Lifting it leaves a gap.
type Pen struct {
	path strings.Builder
	down bool
}

// To moves the pen, and draws if it is down.
func (p *Pen) To(x, y Percent) {
	command := 'M'
	if p.down {
		command = 'L'
	}
	fmt.Fprintf(&p.path, "%c%.2f %.1f", command, float64(x), float64(y))
	p.down = true
}

// Lift ends a stroke.
func (p *Pen) Lift() { p.down = false }

// Line is what has been drawn.
func (p *Pen) Line(class, name string) Line { return Line{class, name, p.path.String()} }

// Box draws a bar.
func (p *Pen) Box(left, right, top, bottom Percent) {
	p.Lift()
	p.To(left, bottom)
	p.To(left, top)
	p.To(right, top)
	p.To(right, bottom)
}
