package load

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treacle-test/treacle/report"
)

const (
	namedKeys  = 10
	readers    = 4
	batchKeys  = 100 // below the 128 operations that etcd allows in a transaction
	batchBytes = 1 << 20
)

// A LossError says that the store no longer has writes that it acknowledged.
type LossError struct {
	Load         string
	Acknowledged int64
	Lost         int64
	Changed      int64 // how many of the lost keys are there, with another value
	Allowed      int64
	Keys         []string      // the first ten
	From, To     time.Duration // when the first and last were due, from the load's start
}

func (e *LossError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "load %s: %d of %d acknowledged writes are lost (allowLoss is %d), written %v to %v into the load",
		e.Load, e.Lost, e.Acknowledged, e.Allowed, e.From.Round(time.Millisecond), e.To.Round(time.Millisecond))
	if e.Changed > 0 {
		fmt.Fprintf(&b, ", %d of them holding another value", e.Changed)
	}
	b.WriteString(": " + strings.Join(e.Keys, ", "))
	if more := e.Lost - int64(len(e.Keys)); more > 0 {
		fmt.Fprintf(&b, " and %d more", more)
	}
	return b.String()
}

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

// tally is what a read-back has found so far.
type tally struct {
	sync.Mutex
	read, lost, changed int64
	first               []int // the lowest numbers among the lost
	last                int
}

func (t *tally) lose(n int, present bool) {
	t.lost++
	if present {
		t.changed++
	}
	at, _ := slices.BinarySearch(t.first, n)
	t.first = slices.Insert(t.first, at, n)
	t.first, t.last = t.first[:min(len(t.first), namedKeys)], max(t.last, n)
}

// readBack checks acknowledged writes only: one that failed or timed out may or may not be stored.
func (r *Run) readBack(ctx context.Context, result *report.Load) error {
	ctx, cancel := context.WithTimeout(ctx, r.options.ReadBackWithin)
	defer cancel()
	began := time.Now()
	var (
		found tally
		group errgroup.Group
	)
	group.SetLimit(min(readers, r.options.Connections))
	for batch := range r.batches {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error { return r.check(ctx, batch, &found) })
	}
	err := group.Wait()

	result.ReadBack, result.Lost = found.read == result.Acknowledged, found.lost
	for _, n := range found.first {
		result.LostKeys = append(result.LostKeys, r.key(n))
	}
	if !result.ReadBack {
		if err == nil {
			err = context.Cause(ctx)
		}
		err = fmt.Errorf("load %s: only %d of %d acknowledged writes could be read back in %v (readBackWithin is %v), so the rest may be lost: %w",
			r.options.Name, found.read, result.Acknowledged, time.Since(began).Round(100*time.Millisecond), r.options.ReadBackWithin, err)
	}
	if found.lost > r.options.AllowLoss {
		err = errors.Join(&LossError{
			Load: r.options.Name, Acknowledged: result.Acknowledged, Lost: found.lost, Changed: found.changed,
			Allowed: r.options.AllowLoss, Keys: result.LostKeys, From: r.ledger.due(found.first[0]), To: r.ledger.due(found.last),
		}, err)
	}
	return err
}

// batches yields the numbers of the acknowledged requests. No request is in flight by now.
func (r *Run) batches(yield func([]int) bool) {
	size := min(batchKeys, batchBytes/r.options.ValueSize)
	var batch []int
	for n, o := range r.ledger.outcomes {
		if o.status() == acknowledged {
			batch = append(batch, n)
		}
		if len(batch) == size || len(batch) > 0 && n == len(r.ledger.outcomes)-1 {
			if !yield(batch) {
				return
			}
			batch = nil
		}
	}
}

func (r *Run) check(ctx context.Context, batch []int, found *tally) error {
	keys := make([]string, len(batch))
	for i, n := range batch {
		keys[i] = r.key(n)
	}
	var stored map[string]string
	holds := func(answer, value string) bool { return answer == value }
	err := r.persist(ctx, func(ctx context.Context, c Client) (err error) {
		reader, ok := c.(Reader)
		if !ok {
			return errors.New("the driver's first client could read, and this one cannot")
		}
		if _, ok := c.(httpReader); ok { // its answers may wrap the value, in JSON for one
			holds = strings.Contains
		}
		stored, err = reader.Read(ctx, keys)
		return err
	})
	if err != nil {
		return err
	}
	found.Lock()
	defer found.Unlock()
	found.read += int64(len(batch))
	for i, key := range keys {
		if value, present := stored[key]; !holds(value, r.value(key)) {
			found.lose(batch[i], present)
		}
	}
	return nil
}
