package rules

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// mortal is a caller that can be killed with no interrupt, and that counts how often it is asked.
type mortal struct {
	patient
	signalled chan struct{}
	killed    atomic.Bool
	asked     atomic.Int64
}

func (m *mortal) Interrupted() <-chan struct{} { return m.signalled }

func (m *mortal) Leaving() bool {
	m.asked.Add(1)
	return m.killed.Load()
}

func TestACrowdSharesItsChecksForKilledCallers(t *testing.T) {
	const crowd = 1000
	closed := make(chan struct{})
	close(closed)
	for name, c := range map[string]struct {
		signalled chan struct{}
		perSecond float64
		atOnce    int64 // a signal is looked into when it comes
	}{"quiet": {nil, 1000, 0}, "signalled": {closed, 2000, crowd}} {
		t.Run(name, func(t *testing.T) {
			s := setOf(t, faults.Fault{Hold: true})
			defer s.Clear()
			var left atomic.Int64
			wait := func(caller Caller) {
				if s.Apply(write, caller).Left {
					left.Add(1)
				}
			}
			start := time.Now()
			many := &mortal{signalled: c.signalled}
			for range crowd {
				go wait(many)
			}
			insist.Eventually(t, "the crowd to wait", func() bool { return s.Stats("").Held == crowd })
			last := &mortal{signalled: c.signalled}
			go wait(last)
			insist.Eventually(t, "the last caller to wait", func() bool { return s.Stats("").Held == crowd+1 })
			last.killed.Store(true)
			insist.Eventually(t, "the last caller to leave", func() bool { return left.Load() == 1 })
			insist.Eventually(t, "some checks", func() bool { return many.asked.Load() >= c.atOnce+crowd/2 })

			// A slow machine allows more checks, never fewer. The margin is a round that was already due.
			asked := many.asked.Load() - c.atOnce
			if most := 101 + int64(c.perSecond*time.Since(start).Seconds()); asked > most {
				t.Errorf("the crowd was checked %d times, want at most %d", asked, most)
			}
			many.killed.Store(true)
			insist.Eventually(t, "the crowd to leave", func() bool { return left.Load() == crowd+1 })
		})
	}
}

func TestSleepersWakeInAnyOrderAndNeverEarly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var sleepers sync.WaitGroup
	for range 1000 {
		length := time.Duration(random.Int64N(int64(5 * time.Millisecond)))
		sleepers.Go(func() {
			until := time.Now().Add(length)
			sleepUntil(until)
			if early := time.Until(until); early > 0 {
				t.Errorf("a sleep of %v ended %v early", length, early)
			}
		})
	}
	sleepers.Wait()
}
