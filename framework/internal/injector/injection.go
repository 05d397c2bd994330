package injector

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework/internal/choice"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Injection is a fault that has been injected. It is safe for concurrent use.
type Injection struct {
	injector *Injector
	id, name string
	draw     string // seeds its draws
	target   choice.Target
	start    time.Time

	changing sync.Mutex // keeps two versions of the fault from crossing on their way to the helpers

	mu        sync.Mutex
	fault     faults.Fault
	pins      map[string]pin // by the volume's key
	aims      aims
	earlier   []phase         // ended by updates
	harms     bool            // some version of it could crash a workload
	attached  map[string]bool // by container ID
	passed    error           // why a future target last passed over a pod
	released  bool
	spared    []pin     // came when a released hold had nothing left to do, so they owe no hit until an update
	end       time.Time // when its removal was first asked for
	removed   bool      // every helper has confirmed it
	abandoned bool      // Inject failed, so the test never had it
	final     []VolumeStats
	carried   []VolumeStats // from helpers that have gone with their nodes
}

// VolumeStats is what a fault did on one volume of one node.
type VolumeStats struct {
	Volume string // a claim's name, pod/volume for an emptyDir, or the path of a hostPath
	Node   string
	Cache  faults.Cache
	faults.Stats

	key string // the volume's
}

func (in *Injection) current() faults.Fault {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.fault
}

func (in *Injection) active() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.end.IsZero()
}

func (in *Injection) passOver(why error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.passed = why
}

// add puts the fault on the volumes that do not have it yet.
func (in *Injection) add(ctx context.Context, pins []pin) error {
	in.changing.Lock()
	defer in.changing.Unlock()
	in.mu.Lock()
	fresh := slices.DeleteFunc(slices.Clone(pins), func(p pin) bool { return in.pins[p.volume.key].volume.key != "" })
	fault, released := in.fault, in.released
	in.mu.Unlock()
	if fault.For > 0 && in.target.Future { // it counts from the injection, not from the volume's arrival
		if fault.For -= time.Since(in.start); fault.For <= fault.Lasting {
			return nil
		}
	}
	if err := in.put(ctx, fault, fresh); err != nil {
		return err
	}
	in.mu.Lock()
	switch {
	case !in.end.IsZero():
	case released && onlyHolds(fault):
		in.spared = append(in.spared, pins...)
	default:
		in.aims.add(pins)
	}
	in.mu.Unlock()
	if !released {
		return nil
	}
	return in.Release(ctx)
}

func onlyHolds(f faults.Fault) bool { return f.Hold && f.Delay == 0 && !harms(f) }

// put tells every helper, since a claim's next pod may run on any node.
func (in *Injection) put(ctx context.Context, fault faults.Fault, pins []pin) error {
	err := parallel.Each(in.injector.Fleet.Running(), func(helper *node.Helper) error {
		for _, p := range pins {
			if err := node.Do(ctx, helper, protocol.Put, in.rule(fault, p)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		in.keep(pins)
	}
	return err
}

func (in *Injection) keep(pins []pin) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range pins {
		in.pins[p.volume.key] = p
	}
}

func (in *Injection) rule(fault faults.Fault, p pin) protocol.Rule {
	seed := fnv.New64a()
	fmt.Fprint(seed, in.injector.Record.Seed(), in.draw, p.volume.name)
	fault.Path = p.path
	return protocol.Rule{ID: in.id, Volume: p.volume.key, Fault: fault, Seed: int64(seed.Sum64())}
}

// Release lets go the calls that Hold is blocking, and holds no more.
func (in *Injection) Release(ctx context.Context) error {
	in.mu.Lock()
	in.released = true
	in.mu.Unlock()
	return parallel.Each(in.injector.Fleet.Running(), func(h *node.Helper) error { return node.Do(ctx, h, protocol.Release, in.id) })
}

// Remove ends the fault and wakes every call that it delays. It can be repeated.
func (in *Injection) Remove(ctx context.Context) error {
	if err := in.clear(ctx); err != nil {
		return err
	}
	return in.injector.way.takeOff(ctx, in)
}

func (in *Injection) clear(ctx context.Context) error {
	in.mu.Lock()
	if in.end.IsZero() {
		in.end = time.Now()
	}
	done := in.removed
	in.mu.Unlock()
	if done {
		return nil
	}
	stats, err := in.ask(ctx, protocol.Remove)
	if err == nil {
		err = in.settle(ctx)
	}
	in.mu.Lock()
	first := err == nil && !in.removed && !in.abandoned
	in.final = stats
	in.removed = in.removed || err == nil
	harmed := in.harms && (total(stats).Hits > 0 || len(in.earlier) > 0)
	in.mu.Unlock()
	if err != nil {
		return fmt.Errorf("removing %s: %w", in.name, err)
	}
	if first {
		in.injector.Health.Calmed(time.Now())
		if harmed {
			in.injector.Health.Harmed(time.Now())
		}
		in.injector.Record.Event(report.EventRemove, "%s removed after %s", in.name, english.Plural(int(total(stats).Hits), "hit", ""))
	}
	return nil
}

// settle waits for the power cuts that the fault has begun.
func (in *Injection) settle(ctx context.Context) error {
	if in.injector.supply == nil {
		return nil
	}
	return in.injector.supply.settle(ctx)
}

// harms reports whether a fault gives its workload errors or wrong data, and does not only slow it.
func harms(f faults.Fault) bool {
	return f.Errno != 0 || f.Capacity != 0 || f.Free != nil || f.Corrupt != nil || f.Attr != nil
}

// abandon takes back a fault that Inject could not finish, even if that was because ctx ended.
func (in *Injection) abandon(ctx context.Context) error {
	in.mu.Lock()
	in.abandoned = true
	in.mu.Unlock()
	ctx, cancel := wait.Within(context.WithoutCancel(ctx), in.injector.config.Removal)
	defer cancel()
	return in.Remove(ctx)
}

func (in *Injection) ask(ctx context.Context, call protocol.Call[string, []protocol.Count]) ([]VolumeStats, error) {
	return in.gather(func(h *node.Helper) ([]protocol.Count, error) {
		return node.Call(ctx, h, call, in.id)
	})
}

// gather collects counts from every helper, and records what the fault could not reach.
func (in *Injection) gather(call func(*node.Helper) ([]protocol.Count, error)) ([]VolumeStats, error) {
	helpers := in.injector.Fleet.Running()
	counts, err := parallel.Map(helpers, call)
	in.mu.Lock()
	defer in.mu.Unlock()
	stats := slices.Clone(in.carried)
	for i, helper := range helpers {
		stats = append(stats, in.statsOf(helper, counts[i])...)
	}
	slices.SortStableFunc(stats, func(a, b VolumeStats) int { return cmp.Compare(a.Volume, b.Volume) })
	return stats, err
}

// statsOf needs the lock.
func (in *Injection) statsOf(helper *node.Helper, counts []protocol.Count) (stats []VolumeStats) {
	for _, c := range counts {
		name := in.pins[c.Volume].volume.name
		stats = append(stats, VolumeStats{Volume: name, Node: helper.Name(), Cache: c.Cache, Stats: c.Stats, key: c.Volume})
		for _, text := range c.Unreached {
			in.injector.Record.NotChecked("on %s: %s", name, text)
		}
	}
	return stats
}

// Stats says what the fault has done on each volume that has been mounted. Like the count of hits, it starts
// again after an update that selects other calls.
func (in *Injection) Stats(ctx context.Context) ([]VolumeStats, error) {
	in.mu.Lock()
	final, removed := in.final, in.removed
	in.mu.Unlock()
	if removed {
		return final, nil
	}
	return in.ask(ctx, protocol.Counts)
}

// Hits counts the calls on which the fault has fired.
func (in *Injection) Hits(ctx context.Context) (int64, error) {
	stats, err := in.Stats(ctx)
	return total(stats).Hits, err
}

// Held counts the calls that Hold is blocking now.
func (in *Injection) Held(ctx context.Context) (int64, error) {
	stats, err := in.Stats(ctx)
	return total(stats).Held, err
}

// WaitHeld waits until Hold is blocking a call.
func (in *Injection) WaitHeld(ctx context.Context, within time.Duration) error {
	return in.injector.Record.Await(ctx, within, in.name+" to hold a call", func(ctx context.Context) (string, error) {
		stats, err := in.Stats(ctx)
		if total(stats).Held > 0 {
			return "", err
		}
		return "none is held" + in.whyNoHits(stats), err
	})
}
