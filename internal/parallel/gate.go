package parallel

import (
	"io"
	"sync"
)

// A Gate lets several goroutines share a writer, until it is shut. Its writes never fail: an error means that the
// reader has left, so it shuts the gate.
type Gate struct {
	mu sync.Mutex
	to io.Writer
}

// NewGate returns an open gate.
func NewGate(to io.Writer) *Gate { return &Gate{to: to} }

func (g *Gate) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, err := g.to.Write(p); err != nil {
		g.to = io.Discard
	}
	return len(p), nil
}

// Shut waits for any write that has begun, and drops all later ones.
func (g *Gate) Shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.to = io.Discard
}
