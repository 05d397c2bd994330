package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/wait/clock"
)

const (
	listEvery  = time.Second            // how stale the list of members may be
	lookBudget = 3 * time.Second        // for listing the members, for probing them, and for filling the pool
	avoidFor   = time.Second            // how long a member that failed is passed over for others
	retryWait  = 100 * time.Millisecond // the least time between attempts on a member that is down
)

// pool spreads requests over the members that take writes, and reconnects when they change.
type pool struct {
	driver   Driver
	endpoint *Endpoint
	limit    int             // of idle connections
	timeout  time.Duration   // of a request
	life     context.Context // ends the dials
	dialing  sync.WaitGroup

	mu      sync.Mutex
	members []*member
	reached []string // the members that have ever accepted a connection
	listed  time.Time
	turn    int
	changed parallel.Change // when a dial is late or ends, or a connection comes back
}

// member's fields are guarded by the pool's lock.
type member struct {
	name   string
	idle   []Client
	used   bool    // whether a connection was ever tried
	dials  []*dial // under way
	gone   bool
	opened time.Time // when it last accepted a connection
	failed time.Time
	down   error // why the last attempt to connect failed
}

// use calls f with a connection. Finding one may take several members; f runs at most once.
func (p *pool) use(ctx context.Context, f func(Client) error) error {
	members, err := p.candidates(ctx)
	if err != nil {
		return err
	}
	var refusals []error
	for _, m := range members {
		c, err := p.take(ctx, m)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", m.name, err))
			if ctx.Err() != nil {
				break
			}
			continue
		}
		err = f(c)
		p.give(m, c, err)
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		return nil
	}
	return errors.Join(refusals...)
}

// candidates orders the members for one request: in turn, with those that are down or just failed last.
func (p *pool) candidates(ctx context.Context) ([]*member, error) {
	if err := p.refresh(ctx); err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.members) == 0 {
		return nil, errors.New("the store has no running member")
	}
	p.turn++
	var sound, suspect []*member
	for i := range p.members {
		m := p.members[(p.turn+i)%len(p.members)]
		if m.down != nil || time.Since(m.failed) < avoidFor {
			suspect = append(suspect, m)
		} else {
			sound = append(sound, m)
		}
	}
	return append(sound, suspect...), nil
}

// refresh lists the members inside a request only when none is known: otherwise a slow listing
// would pass for a slow store.
func (p *pool) refresh(ctx context.Context) error {
	p.mu.Lock()
	due := len(p.members) == 0 && time.Since(p.listed) >= retryWait
	p.mu.Unlock()
	if !due {
		return nil
	}
	return p.list(ctx)
}

// follow keeps the members current until ctx ends. A failed listing keeps the last one.
func (p *pool) follow(ctx context.Context) {
	for clock.Sleep(ctx, listEvery) == nil {
		listing, cancel := context.WithTimeout(ctx, lookBudget)
		_ = p.list(listing)
		cancel()
		p.probe()
	}
}

// openedOnDemand is a client of which the pool opens no spares.
type openedOnDemand interface{ openOnDemand() }

// fill opens connections until there are n, or one fails. Once a store is slow, so is logging in to it, and
// requests that had to wait for that would show the pool's growth as the store's latency.
func (p *pool) fill(ctx context.Context, n int) {
	if n == 0 || ctx.Err() != nil {
		return
	}
	_ = p.use(ctx, func(c Client) error { // requests open what is missing
		if _, onDemand := c.(openedOnDemand); !onDemand {
			p.fill(ctx, n-1)
		}
		return nil
	})
}

func (p *pool) list(ctx context.Context) error {
	names, err := p.endpoint.Members(ctx)
	if err != nil {
		return fmt.Errorf("listing the members: %w", err)
	}
	p.setMembers(names)
	return nil
}

func (p *pool) setMembers(names []string) {
	var stale []Client
	p.mu.Lock()
	p.listed = time.Now()
	p.members = slices.DeleteFunc(p.members, func(m *member) bool {
		if m.gone = !slices.Contains(names, m.name); m.gone {
			stale, m.idle = append(stale, m.idle...), nil
		}
		return m.gone
	})
	for _, name := range names {
		if !slices.ContainsFunc(p.members, func(m *member) bool { return m.name == name }) {
			p.members = append(p.members, &member{name: name})
		}
	}
	p.mu.Unlock()
	closeAll(stale)
}

func (p *pool) hasReached(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.reached, name)
}

func (p *pool) sendsTo(name string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.members, func(m *member) bool { return m.name == name })
}

// give takes c back. After an error the member's idle connections go too: if its server was
// replaced, each would cost one more request an error.
func (p *pool) give(m *member, c Client, err error) {
	var stale []Client
	p.mu.Lock()
	if err != nil {
		stale, m.idle, m.failed = append(m.idle, c), nil, time.Now()
	} else {
		stale = p.keep(m, c)
	}
	p.mu.Unlock()
	closeAll(stale)
}

// keep makes c idle, or returns it if there is no room. It needs the lock.
func (p *pool) keep(m *member, c Client) (spare []Client) {
	if m.gone || len(m.idle)*len(p.members) >= p.limit {
		return []Client{c}
	}
	m.idle = append(m.idle, c)
	p.changed.Announce()
	return nil
}

// close needs the pool's life to have ended, and no request to be in flight.
func (p *pool) close() {
	p.dialing.Wait()
	p.setMembers(nil)
}

func closeAll(clients []Client) {
	for _, c := range clients {
		_ = c.Close() // nothing is in flight on it
	}
}
