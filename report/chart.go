package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/treacle-test/treacle/report/internal/words"
)

// chart is a drawing whose positions are percentages, from the left and from the top. The page stretches
// its lines to any width, and leaves its text at reading size.
type chart struct {
	Title  string
	Height int
	X, Y   []tick
	Bands  []span
	Marks  []mark
	Lines  []line
	Dots   []dot
}

type tick struct {
	At    percent
	Label string
}

type span struct {
	From, Width  percent
	Class, Label string
}

type mark struct {
	At           percent
	Class, Label string
}

type line struct{ Class, Name, Path string }

type dot struct {
	X, Y         percent
	Class, Label string
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

// share is part over whole, kept within the drawing.
func share(part, whole float64) percent {
	if !(whole > 0) {
		return 0
	}
	return percent(100 * min(max(part/whole, 0), 1))
}

// scale places a value, and has the ticks that explain it.
type scale struct {
	place func(float64) percent
	ticks []tick
}

// latencyScale is logarithmic: a slow disk moves latency by orders of magnitude.
func latencyScale(latencies []Latency) scale {
	low, high := math.Inf(1), 0.0
	for _, l := range latencies {
		if l.P50 > 0 {
			low, high = min(low, float64(l.P50)), max(high, float64(l.P50), float64(l.P99))
		}
	}
	if high == 0 {
		low, high = float64(time.Millisecond), float64(time.Second)
	}
	bottom := math.Floor(math.Log10(low))
	top := max(math.Ceil(math.Log10(high)), bottom+1)
	s := scale{place: func(v float64) percent { return 100 - share(math.Log10(max(v, 1))-bottom, top-bottom) }}
	for power := bottom; power <= top; power++ {
		v := math.Pow(10, power)
		label := fmt.Sprintf("%.0fs", v/float64(time.Second))
		if v < float64(time.Second) {
			label = words.Brief(time.Duration(v))
		}
		s.ticks = append(s.ticks, tick{s.place(v), label})
	}
	return s
}

// countScale is linear from zero to a round number.
func countScale(highest float64) scale {
	highest = max(highest, 2)
	half := math.Pow(10, math.Floor(math.Log10(highest/2)))
	half *= math.Ceil(highest / 2 / half)
	s := scale{place: func(v float64) percent { return 100 - share(v, 2*half) }}
	for _, v := range []float64{0, half, 2 * half} {
		s.ticks = append(s.ticks, tick{s.place(v), humanize.Commaf(v)})
	}
	return s
}

// clockTicks labels round times between two offsets from a test's start.
func clockTicks(from, to time.Duration) (ticks []tick) {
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
			ticks = append(ticks, tick{share(float64(at-from), float64(to-from)), words.Brief(at)})
		}
	}
	return ticks
}

// pen draws an SVG path. Lifting it leaves a gap.
type pen struct {
	path strings.Builder
	down bool
}

func (p *pen) to(x, y percent) {
	command := 'M'
	if p.down {
		command = 'L'
	}
	fmt.Fprintf(&p.path, "%c%.2f %.1f", command, float64(x), float64(y))
	p.down = true
}

func (p *pen) lift() { p.down = false }

func (p *pen) line(class, name string) line { return line{class, name, p.path.String()} }

func (p *pen) box(left, right, top, bottom percent) {
	p.lift()
	p.to(left, bottom)
	p.to(left, top)
	p.to(right, top)
	p.to(right, bottom)
}
