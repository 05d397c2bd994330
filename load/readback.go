package load

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait/clock"
	"github.com/treacle-test/treacle/report"
)

// roundWait is the pause between two rounds of the read-back, each of which lists the members again.
const roundWait = 250 * time.Millisecond

func (r *Run) key(n int) string { return fmt.Sprintf("%s%08d", r.prefix, n) }

// value follows from the key, so that the read-back can check it without having kept it.
func (r *Run) value(key string) string {
	value := make([]byte, r.options.ValueSize)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(key))).Read(value) // never fails
	for i, b := range value {
		value[i] = "abcdefghijklmnopqrstuvwxyz234567"[b%32]
	}
	return string(value)
}

// A readBack compares each member's data with the acknowledged writes. A write that failed or timed out
// may or may not be stored, and is not checked.
type readBack struct {
	run       *Run
	written   []int
	outsiders map[string]string
	copies    []*memberCopy // of the members as they were last listed
	listing   error         // why the last listing failed
}

// readBack needs the run to have no request in flight. It returns what it did not check.
func (r *Run) readBack(ctx context.Context, result *report.Load) (unchecked []string, err error) {
	b := &readBack{run: r, outsiders: r.stillOutside(ctx)}
	for n, o := range r.ledger.outcomes {
		if o.status() == acknowledged {
			b.written = append(b.written, n)
		}
	}
	began := time.Now()
	b.rounds(ctx, r.options.ReadBackWithin, b.complete)
	if b.complete() && !b.agreed() && clock.Sleep(ctx, roundWait) == nil {
		b.rounds(ctx, r.options.CatchUpWithin, func() bool { return b.complete() && b.agreed() })
	}
	if errors.Is(b.listing, ErrGone) {
		return nil, verdict.Refuse("load %s: %w, so its %d acknowledged writes cannot be read back; "+
			"call run.Finish(ctx) before you remove it (in a scenario, add the step \"finish: %[1]s\")", r.options.Name, b.listing, len(b.written))
	}
	if result.ReadBack = b.complete(); !result.ReadBack {
		err = b.whyIncomplete(ctx, time.Since(began))
	}
	if loss := b.loss(); loss != nil {
		result.Lost = loss.Lost
		result.LostKeys = loss.Keys
		if loss.Lost > loss.Allowed {
			err = errors.Join(loss, err)
		}
	}
	return b.unchecked(), err
}

// rounds reads from all the members at once, again and again, until done or until the budget is spent.
func (b *readBack) rounds(ctx context.Context, budget time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	for {
		if b.list(ctx); errors.Is(b.listing, ErrGone) {
			return
		}
		var reads sync.WaitGroup
		for _, c := range b.copies {
			reads.Go(func() { c.read(ctx, b.run) })
		}
		reads.Wait()
		if done() || clock.Sleep(ctx, roundWait) != nil {
			return
		}
	}
}

// list follows members that come and go. A failed listing keeps the last one.
func (b *readBack) list(ctx context.Context) {
	replicas, err := b.run.pool.endpoint.replicas(ctx)
	if !expired(ctx) {
		b.listing = err
	}
	if err != nil {
		return
	}
	var copies []*memberCopy
	for _, replica := range replicas {
		c := &memberCopy{unread: b.written, wrong: map[int]bool{}, patience: max(b.run.options.Timeout, time.Second)}
		if i := slices.IndexFunc(b.copies, func(c *memberCopy) bool { return c.Name == replica.Name }); i >= 0 {
			c = b.copies[i]
		}
		c.Replica = replica
		if b.outsiders[replica.Name] == "" {
			copies = append(copies, c)
		}
	}
	b.copies = copies
}

func (c *memberCopy) whole() bool { return len(c.unread) == 0 }

// complete reports whether some member has been read to the end, and so has each one that must be up.
func (b *readBack) complete() bool {
	return slices.ContainsFunc(b.copies, (*memberCopy).whole) &&
		!slices.ContainsFunc(b.copies, func(c *memberCopy) bool { return !c.whole() && !c.MayBeDown })
}

// agreed reports whether the members lack the same writes, so that none has anything to get from another.
func (b *readBack) agreed() bool {
	whole := slices.DeleteFunc(slices.Clone(b.copies), func(c *memberCopy) bool { return !c.whole() })
	return !slices.ContainsFunc(whole, func(c *memberCopy) bool { return !maps.Equal(c.wrong, whole[0].wrong) })
}

func (b *readBack) whyIncomplete(ctx context.Context, took time.Duration) error {
	options := b.run.options
	spent := fmt.Sprintf("in %v (readBackWithin is %v)", took.Round(100*time.Millisecond), options.ReadBackWithin)
	switch {
	case len(b.copies) == 0 && b.listing != nil:
		return verdict.With(report.Broken, fmt.Errorf("load %s: nothing was read back %s: listing the members: %s", options.Name, spent, b.describe(b.listing)))
	case len(b.copies) == 0 && ctx.Err() != nil:
		return fmt.Errorf("load %s: nothing was read back: %w", options.Name, context.Cause(ctx))
	case len(b.copies) == 0:
		return fmt.Errorf("load %s: only 0 of %d acknowledged writes could be read back %s, so they may be lost: the store has no member", options.Name, len(b.written), spent)
	}
	var lines []string
	for _, c := range b.copies {
		if !c.whole() {
			lines = append(lines, fmt.Sprintf("load %s: only %d of %d acknowledged writes could be read back from %s %s, so the rest may be lost there: %s",
				options.Name, len(b.written)-len(c.unread), len(b.written), c.Name, spent, b.describe(c.err)))
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}

func (b *readBack) describe(err error) string { return b.run.pool.endpoint.Credentials.describe(err) }

func (b *readBack) unchecked() (sentences []string) {
	say := func(member, why string) {
		sentences = append(sentences, fmt.Sprintf("Load %s was not read back from %s: %s.", b.run.options.Name, member, why))
	}
	for _, name := range slices.Sorted(maps.Keys(b.outsiders)) {
		say(name, b.outsiders[name])
	}
	for _, c := range b.copies {
		if c.MayBeDown && !c.whole() {
			say(c.Name, "it is down, as the test allows")
		}
	}
	return sentences
}
