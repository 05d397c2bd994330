package kindconfig

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"

	"sigs.k8s.io/kind/pkg/log"
)

// progress reports steps, and remembers the latest for the message of a start that is cut short.
type progress struct {
	mu     sync.Mutex
	out    io.Writer
	began  time.Time
	latest string
}

func newProgress(out io.Writer) *progress {
	if out == nil {
		out = io.Discard
	}
	return &progress{out: out, began: time.Now()}
}

func (p *progress) step(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = fmt.Sprintf(format, args...)
	fmt.Fprintf(p.out, "kind %4.0fs  %s\n", time.Since(p.began).Seconds(), p.latest)
}

func (p *progress) current() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

// kindLogger passes on the beginning of each of kind's steps. Its errors come back from its calls.
type kindLogger struct {
	log.NoopLogger
	progress *progress
}

func (l kindLogger) V(level log.Level) log.InfoLogger {
	if level > 0 {
		return log.NoopInfoLogger{}
	}
	return l
}

func (l kindLogger) Enabled() bool { return true }

func (l kindLogger) Infof(format string, args ...any) { l.Info(fmt.Sprintf(format, args...)) }

func (l kindLogger) Info(message string) {
	// kind ends a step's first line with dots, and adorns it with pictographs.
	message, begins := strings.CutSuffix(strings.TrimSpace(message), "...")
	if begins {
		l.progress.step("%s", strings.TrimFunc(message, func(r rune) bool { return r == ' ' || r > unicode.MaxASCII }))
	}
}
