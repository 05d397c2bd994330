// Package terminal shows a run's progress and its closing summary: redrawn in place on a terminal,
// and as plain lines in a pipe, under CI or with TERM=dumb. NO_COLOR turns colour off.
package terminal

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/treacle-test/treacle/report"
)

const (
	frameTime = 120 * time.Millisecond
	// The line is erased apart from the rest: tmux copies the screen to its scrollback when erased from the corner.
	eraseBelow = "\r\x1b[K\x1b[C\x1b[J\r"
	// The terminal clips long lines itself while wrapping is off; only it knows how wide a character is.
	wrapOff = "\x1b[?7l"
	wrapOn  = "\x1b[?7h"
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Progress shows what is running. It is safe for concurrent use. Until it is closed, other output to
// the same terminal must go through its Write.
type Progress struct {
	out   io.Writer
	total int
	start time.Time

	mu       sync.Mutex
	style    style
	running  []*Task
	finished int
	redraw   *time.Timer
	partial  []byte // written text that has no newline yet
}

// Task is a test, or a piece of set-up, that is running.
type Task struct {
	progress *Progress
	name     string
	start    time.Time
	step     string
}

// New starts showing progress on out. total is the number of tests, or 0 if unknown.
func New(out io.Writer, total int) *Progress {
	return &Progress{out: out, total: total, start: time.Now(), style: styleOf(out)}
}

// Start shows a task as running, until its Finish or Done.
func (p *Progress) Start(name string) *Task {
	task := &Task{progress: p, name: printable(name), start: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = append(p.running, task)
	p.note(label("start") + task.name)
	return task
}

// Step says what the task is doing now.
func (t *Task) Step(text string) {
	p := t.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	t.step = printable(text)
	p.note(fmt.Sprintf("%7s  %s: %s", clock(time.Since(t.start)), t.name, t.step))
}

// Finish ends a test and prints its verdict.
func (t *Task) Finish(test report.Test) {
	p := t.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished++
	t.end(p.style.verdictLine(test))
}

// Done ends a task that has no verdict.
func (t *Task) Done() {
	p := t.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	t.end(p.style.paint(faint, label("done")+t.name+" ("+clock(time.Since(t.start))+")"))
}

func (t *Task) end(line string) {
	p := t.progress
	p.running = slices.DeleteFunc(p.running, func(other *Task) bool { return other == t })
	p.print(line + "\n")
}

// Write prints whole lines above the running tasks.
func (p *Progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.partial = append(p.partial, text...)
	end := bytes.LastIndexByte(p.partial, '\n') + 1
	p.print(string(p.partial[:end]))
	p.partial = p.partial[end:]
	return len(text), nil
}

// Close erases the running tasks and stops redrawing. Anything printed later is a plain line.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = nil
	if len(p.partial) > 0 {
		p.partial = append(p.partial, '\n')
	}
	p.print(string(p.partial))
	p.partial, p.style.screen = nil, nil
}

// note prints a line only where the running tasks cannot be shown.
func (p *Progress) note(line string) {
	if p.style.screen != nil {
		p.print("")
		return
	}
	p.print(line + "\n")
}

// print writes text that stays, then the running tasks, and leaves the cursor on the first of them.
func (p *Progress) print(text string) {
	if p.redraw != nil {
		p.redraw.Stop()
	}
	if p.style.screen != nil {
		text = eraseBelow + text
	}
	if p.style.screen != nil && len(p.running) > 0 {
		rows := p.rows()
		text += fmt.Sprintf("%s%s%s\r\x1b[%dA", wrapOff, strings.Join(rows, "\n"), wrapOn, len(rows)-1)
		p.redraw = time.AfterFunc(frameTime, func() { _, _ = p.Write(nil) })
	}
	_, _ = io.WriteString(p.out, text)
}

// rows gives two lines for each task that fits on the screen, and one of totals.
func (p *Progress) rows() []string {
	shown := p.running
	if _, height, err := term.GetSize(int(p.style.screen.Fd())); err == nil && height > 0 {
		shown = shown[:min(len(shown), max(1, (height-2)/2))]
	}
	frame := spinner[int(time.Since(p.start)/frameTime)%len(spinner)]
	var rows []string
	for _, t := range shown {
		rows = append(rows, fmt.Sprintf("%c %-7s%s", frame, clock(time.Since(t.start)), p.style.paint(bold, t.name)))
		if t.step != "" {
			rows = append(rows, label("")+p.style.paint(faint, t.step))
		}
	}
	totals := fmt.Sprintf("%d finished", p.finished)
	if p.total > 0 {
		totals = fmt.Sprintf("%d of %d finished", p.finished, p.total)
	}
	return append(rows, p.style.paint(faint, fmt.Sprintf("%s, %d running, %s", totals, len(p.running), clock(time.Since(p.start)))))
}
