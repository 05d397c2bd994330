package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/treacle-test/treacle/internal/wait/clock"
	"github.com/treacle-test/treacle/load/internal/history"
)

const (
	historyKeys    = 3
	longestHistory = 2_000_000
	reconnectWait  = 500 * time.Millisecond
	// leastPatience is for a login, and for a request. A history has no use for a short timeout: a slow answer still counts.
	leastPatience = 5 * time.Second
	// arrivalBudget is how long a run waits at its start for each member to answer a read.
	arrivalBudget = 15 * time.Second
)

// witnesses are the clients that make a run's history. Each member has two, which stay with it whatever happens.
// One only reads, since a client that also writes spends a partition waiting.
type witnesses struct {
	run     *Run
	numbers *regexp.Regexp // finds a value's number in an answer
	working sync.WaitGroup

	mu      sync.Mutex
	ops     []history.Op
	members []string // that have ever had clients
	values  int      // how many have been sent
	cause   string   // of the latest error
}

// startWitnesses has them make requests until pacing ends. running ends those that are in flight.
func (r *Run) startWitnesses(pacing, running context.Context) *witnesses {
	w := &witnesses{run: r, numbers: regexp.MustCompile(r.prefix + `value-(\d+)-`)}
	dismiss := map[string]context.CancelFunc{}
	follow := func(names []string) {
		for name, cancel := range dismiss {
			if !slices.Contains(names, name) {
				cancel()
				delete(dismiss, name)
			}
		}
		for _, name := range names {
			if dismiss[name] == nil {
				ctx, cancel := context.WithCancel(pacing)
				dismiss[name] = cancel
				w.attend(ctx, running, name)
			}
		}
	}
	follow(r.members)
	w.working.Go(func() {
		defer follow(nil)
		for clock.Sleep(pacing, listEvery) == nil {
			if names, err := r.listMembers(pacing); err == nil { // A failed listing keeps the last one.
				follow(names)
			}
		}
	})
	return w
}

// awaitArrival waits until a write has been acknowledged and the members have been read, so that a fault does not come first.
// What is still missing at the end is the verdict's business.
func (w *witnesses) awaitArrival(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, arrivalBudget)
	defer cancel()
	for clock.Sleep(ctx, retryWait) == nil {
		read := map[string]bool{}
		written := false
		for _, op := range w.recorded() {
			if op.Kind == history.Read {
				read[op.Member] = true
			}
			written = written || op.Kind != history.Read && !op.Unknown
		}
		if written && (len(read) >= len(w.run.members) || len(read) > 0 && w.run.options.PrimaryOnly) {
			return
		}
	}
}

func (w *witnesses) attend(pacing, running context.Context, member string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.members = append(w.members, member)
	reader := &witness{witnesses: w, id: 2*len(w.members) - 1, look: looker{run: w.run, member: member, writable: w.run.options.PrimaryOnly}}
	writer := &witness{witnesses: w, id: 2 * len(w.members), look: looker{run: w.run, member: member, writable: true}}
	w.working.Go(func() { reader.repeat(pacing, running, reader.read) })
	w.working.Go(func() { writer.repeat(pacing, running, writer.vary) })
}

func (w *witnesses) key(n int) string { return fmt.Sprint(w.run.prefix, "key-", n) }

func (w *witnesses) value(n int) string { return fmt.Sprint(w.run.prefix, "value-", n, "-") }

// recorded is the history so far, which the caller must not change.
func (w *witnesses) recorded() []history.Op {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.ops)
}

func (w *witnesses) record(op history.Op) {
	op.Return = time.Since(w.run.start)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ops = append(w.ops, op)
}

// A witness is one client.
type witness struct {
	*witnesses
	id   int
	look looker
	last [historyKeys]int // what it last saw in each key
}

// repeat makes at least one request. They come at random times, so that clients overlap in every way.
func (c *witness) repeat(pacing, running context.Context, request func(context.Context, int) error) {
	defer c.look.close()
	options := c.run.options
	for len(c.recorded()) < longestHistory {
		err := c.patiently(running, c.look.connect)
		if err == nil {
			err = c.patiently(running, func(ctx context.Context) error { return request(ctx, rand.IntN(historyKeys)) })
		}
		pause := time.Duration(rand.Float64() * 4 / options.Rate * float64(time.Second))
		if err != nil {
			c.look.close()
			pause = reconnectWait
			c.mu.Lock()
			c.cause = c.look.member + ": " + c.run.pool.endpoint.Credentials.describe(err)
			c.mu.Unlock()
		}
		if clock.Sleep(pacing, pause) != nil {
			return
		}
	}
}

func (c *witness) patiently(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, max(c.run.options.Timeout, leastPatience))
	defer cancel()
	return do(ctx)
}

func (c *witness) begin(kind history.Kind, key int) history.Op {
	op := history.Op{Member: c.look.member, Client: c.id, Key: key, Kind: kind, Call: time.Since(c.run.start)}
	if kind != history.Read {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.values++
		op.Value = c.values
	}
	return op
}

// vary writes, swaps or reads. It swaps only a value that it has seen.
func (c *witness) vary(ctx context.Context, key int) error {
	swapper, swaps := c.look.reader.(Swapper)
	choice := rand.IntN(3)
	switch {
	case c.last[key] <= history.Absent || choice == 0:
	case choice == 1 && swaps:
		op := c.begin(history.Swap, key)
		op.Old = c.last[key]
		swapped, err := swapper.Swap(ctx, c.key(key), c.value(op.Old), c.value(op.Value))
		if !swapped && err == nil {
			return c.read(ctx, key)
		}
		return c.stored(op, err)
	default:
		return c.read(ctx, key)
	}
	op := c.begin(history.Write, key)
	return c.stored(op, c.look.reader.Write(ctx, c.key(key), c.value(op.Value)))
}

func (c *witness) stored(op history.Op, err error) error {
	op.Unknown = err != nil
	c.record(op)
	if err == nil {
		c.last[op.Key] = op.Value
	}
	return err
}

func (c *witness) read(ctx context.Context, key int) error {
	op := c.begin(history.Read, key)
	answers, err := c.look.reader.Read(ctx, []string{c.key(key)})
	if err != nil {
		return err
	}
	if answer, present := answers[c.key(key)]; present {
		op.Value = history.Foreign
		if match := c.numbers.FindStringSubmatch(answer); match != nil {
			if n, _ := strconv.Atoi(match[1]); n > 0 && c.look.holds(answer, c.value(n)) {
				op.Value = n
			}
		}
	}
	c.record(op)
	c.last[key] = op.Value
	return nil
}
