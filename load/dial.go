package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A connection is a port-forward, which is costly to open, and which the API server goes on opening when its client has
// given up. A dial therefore belongs to the pool, and outlives the request that asked for it. If each request dropped its dial and
// the next began another, a busy API server would never catch up, and a store that had recovered would seem to stay down.
const (
	// dialBudget is the least time that a dial gets. A longer timeout for requests raises it.
	dialBudget = 30 * time.Second
	// mostDials bounds the dials to a member that is up.
	mostDials = 2
	// silentDials is how many dials to a silent member start within one budget. The earlier ones may never be answered.
	silentDials = 10
)

// A dial is one attempt to connect. Its fields are guarded by the pool's lock.
type dial struct {
	began   time.Time
	awaited bool // by a request
	late    bool // It has lasted longer than a request may.
	ended   bool
	err     error
}

// take returns a connection to m: its own dial's, or another that comes free sooner.
func (p *pool) take(ctx context.Context, m *member) (Client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var own *dial
	defer func() {
		if own != nil {
			own.awaited = false
		}
	}()
	for len(m.idle) == 0 {
		switch {
		case m.gone:
			return nil, errors.New("it is no longer a member")
		case own != nil && own.err != nil:
			return nil, own.err
		case own == nil || own.ended: // Another request may have taken its connection.
			if own = p.claim(m); own == nil && m.down != nil {
				return nil, m.down
			}
		}
		if err := p.awaitChange(ctx); err != nil {
			return nil, fmt.Errorf("waiting for a connection: %w", err)
		}
	}
	c := m.idle[len(m.idle)-1]
	m.idle = m.idle[:len(m.idle)-1]
	return c, nil
}

// claim finds or starts a dial for one request to wait for, or returns nil. It needs the lock.
func (p *pool) claim(m *member) (d *dial) {
	if i := slices.IndexFunc(m.dials, func(d *dial) bool { return !d.awaited && !d.late }); i >= 0 {
		d = m.dials[i]
	} else if d = p.dialIfDue(m); d == nil {
		return nil
	}
	d.awaited = true
	return d
}

// dialIfDue starts a dial, unless m has had its share. It needs the lock.
func (p *pool) dialIfDue(m *member) *dial {
	budget := max(p.timeout, dialBudget)
	timely, recent := 0, false
	for _, d := range m.dials {
		if !d.late {
			timely++
		}
		recent = recent || time.Since(d.began) < budget/silentDials
	}
	if timely >= mostDials || m.down != nil && (recent || time.Since(m.failed) < retryWait) {
		return nil
	}
	d := &dial{began: time.Now()}
	m.used, m.dials = true, append(m.dials, d)
	p.dialing.Go(func() {
		ctx, cancel := context.WithTimeout(p.life, budget)
		defer cancel()
		defer time.AfterFunc(p.timeout, func() { p.noteLate(m, d) }).Stop()
		c, err := p.driver.Connect(ctx, p.endpoint.member(m.name))
		if err != nil && expired(ctx) {
			err = fmt.Errorf("no connection within %v: %w", budget, err)
		}
		closeAll(p.noteEnd(m, d, c, err))
	})
	return d
}

// noteLate sends requests to other members while d goes on.
func (p *pool) noteLate(m *member, d *dial) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.late = true; !d.ended {
		m.blame(d, fmt.Errorf("no connection within %v", p.timeout))
		p.changed.Announce()
	}
}

// noteEnd returns the connection if the pool has no use for it.
func (p *pool) noteEnd(m *member, d *dial, c Client, err error) (spare []Client) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Announce()
	d.ended, d.err = true, err
	m.dials = slices.DeleteFunc(m.dials, func(other *dial) bool { return other == d })
	if err != nil {
		m.blame(d, err)
		return nil
	}
	m.down, m.failed, m.opened = nil, time.Time{}, time.Now()
	if !slices.Contains(p.reached, m.name) {
		p.reached = append(p.reached, m.name)
	}
	return p.keep(m, c)
}

// blame marks m as down, unless it has accepted a connection since d began.
func (m *member) blame(d *dial, err error) {
	if !m.opened.After(d.began) {
		m.down, m.failed = err, time.Now()
	}
}

// probe dials the members that are down or unused, so that no request pays for finding out
// whether a member is back, or is a replica.
func (p *pool) probe() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		if m.down != nil || !m.used {
			p.dialIfDue(m)
		}
	}
}

// awaitDials waits for the dials that are under way, for at most lookBudget.
func (p *pool) awaitDials(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lookBudget)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	for slices.ContainsFunc(p.members, func(m *member) bool { return len(m.dials) > 0 }) {
		if p.awaitChange(ctx) != nil {
			return
		}
	}
}

// awaitChange needs the lock, and gives it up while it waits.
func (p *pool) awaitChange(ctx context.Context) error {
	changed := p.changed.Next()
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
	case <-ctx.Done():
	}
	return ctx.Err()
}
