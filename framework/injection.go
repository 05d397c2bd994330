package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/node"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Injection is a fault that has been injected. It is safe for concurrent use.
type Injection struct {
	fixture  *Fixture
	id, name string
	target   Target
	start    time.Time

	changing sync.Mutex // keeps two versions of the fault from crossing on their way to the helpers

	mu        sync.Mutex
	fault     faults.Fault
	pins      map[string]pin  // by the volume's key
	attached  map[string]bool // by container ID
	passed    error           // why a future target last passed over a pod
	released  bool
	end       time.Time // when its removal was first asked for
	removed   bool      // every helper has confirmed it
	abandoned bool      // Inject failed, so the test never had it
	final     []VolumeStats
}

// VolumeStats is what a fault did on one volume of one node.
type VolumeStats struct {
	Volume string // a claim's name, pod/volume for an emptyDir, or the path of a hostPath
	Node   string
	Cache  faults.Cache
	faults.Stats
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
	pins = slices.DeleteFunc(pins, func(p pin) bool { return in.pins[p.volume.key].volume.key != "" })
	fault, released := in.fault, in.released
	in.mu.Unlock()
	if fault.For > 0 && in.target.future { // it counts from the injection, not from the volume's arrival
		if fault.For -= time.Since(in.start); fault.For <= fault.Lasting {
			return nil
		}
	}
	if err := in.put(ctx, fault, pins); err != nil || !released {
		return err
	}
	return in.Release(ctx)
}

// put tells every helper, since a claim's next pod may run on any node.
func (in *Injection) put(ctx context.Context, fault faults.Fault, pins []pin) error {
	err := parallel.Each(in.fixture.runningHelpers(), func(helper *node.Helper) error {
		for _, p := range pins {
			if err := node.Do(ctx, helper, "Put", in.rule(fault, p)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, p := range pins {
		in.pins[p.volume.key] = p
	}
	return nil
}

func (in *Injection) rule(fault faults.Fault, p pin) protocol.Rule {
	seed := fnv.New64a()
	fmt.Fprint(seed, in.fixture.settings.seed, in.id, p.volume.name)
	fault.Path = p.path
	return protocol.Rule{ID: in.id, Volume: p.volume.key, Fault: fault, Seed: int64(seed.Sum64())}
}

// Update changes the fault while it runs, on the same volumes. Its counts go on.
func (in *Injection) Update(ctx context.Context, fault faults.Fault) error {
	if err := fault.Validate(); err != nil {
		return verdict.Refuse("%s was not changed: %w", in.name, err)
	}
	if !in.active() {
		return verdict.Refuse("%s has been removed, so it cannot be changed", in.name)
	}
	in.changing.Lock()
	defer in.changing.Unlock()
	in.mu.Lock()
	pins, moved := slices.Collect(maps.Values(in.pins)), fault.Path != in.fault.Path
	in.mu.Unlock()
	for i := range pins {
		if moved {
			var err error
			if pins[i].path, err = in.repath(ctx, pins[i], fault.Path); err != nil {
				return fmt.Errorf("%s was not changed: %w", in.name, err)
			}
		}
	}
	if err := in.put(ctx, fault, pins); err != nil {
		return err
	}
	in.mu.Lock()
	in.fault, in.released = fault, false
	in.mu.Unlock()
	in.fixture.event(report.EventUpdate, "%s: now %s", in.name, fault)
	return nil
}

// repath translates a new path for a volume that is pinned already.
func (in *Injection) repath(ctx context.Context, p pin, pattern string) (string, error) {
	if in.target.path == "" && !path.IsAbs(pattern) {
		return pattern, nil
	}
	f := in.fixture
	users := f.Claim(p.volume.claim)
	if p.volume.claim == "" {
		users = f.Pod(p.pod.Name)
	}
	pods, err := users.somePods(ctx)
	if err != nil {
		return "", err
	}
	pins, err := parallel.Map(pods, func(pod *corev1.Pod) ([]pin, error) { return f.pinPod(ctx, in.target, pod, pattern) })
	for _, found := range slices.Concat(pins...) {
		if found.volume.key == p.volume.key {
			return found.path, nil
		}
	}
	return "", cmp.Or(parallel.First(err), verdict.Refuse("%s is not on %s, and a fault cannot move to another volume", pattern, p.volume.name))
}

// Release lets go the calls that Hold is blocking, and holds no more.
func (in *Injection) Release(ctx context.Context) error {
	in.mu.Lock()
	in.released = true
	in.mu.Unlock()
	return parallel.Each(in.fixture.runningHelpers(), func(h *node.Helper) error { return node.Do(ctx, h, "Release", in.id) })
}

// Remove ends the fault and wakes every call that it delays. It can be repeated, and its counts can
// still be read. Teardown removes whatever is left.
//
// With [Attach], the last fault on a volume also takes the mount away. The error is dirty for as long as
// the workload keeps a file that cannot be moved off it.
func (in *Injection) Remove(ctx context.Context) error {
	if err := in.clear(ctx); err != nil {
		return err
	}
	return in.detach(ctx)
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
	stats, err := in.ask(ctx, "Remove")
	in.mu.Lock()
	first := err == nil && !in.removed && !in.abandoned
	in.final, in.removed = stats, in.removed || err == nil
	in.mu.Unlock()
	if err != nil {
		return fmt.Errorf("removing %s: %w", in.name, err)
	}
	if first {
		in.fixture.event(report.EventRemove, "%s removed after %d hits", in.name, total(stats).Hits)
	}
	return nil
}

// abandon takes back a fault that Inject could not finish, even if that was because ctx ended.
func (in *Injection) abandon(ctx context.Context) error {
	in.mu.Lock()
	in.abandoned = true
	in.mu.Unlock()
	ctx, cancel := kube.Within(context.WithoutCancel(ctx), in.fixture.settings.budgets.Faults)
	defer cancel()
	return in.Remove(ctx)
}

func (in *Injection) ask(ctx context.Context, method string) ([]VolumeStats, error) {
	helpers := in.fixture.runningHelpers()
	counts, err := parallel.Map(helpers, func(h *node.Helper) ([]protocol.Count, error) {
		return node.Call[[]protocol.Count](ctx, h, method, in.id)
	})
	in.mu.Lock()
	defer in.mu.Unlock()
	var stats []VolumeStats
	for i, helper := range helpers {
		for _, c := range counts[i] {
			stats = append(stats, VolumeStats{Volume: in.pins[c.Volume].volume.name, Node: helper.Name(), Cache: c.Cache, Stats: c.Stats})
		}
	}
	slices.SortStableFunc(stats, func(a, b VolumeStats) int { return cmp.Compare(a.Volume, b.Volume) })
	return stats, err
}

// Stats says what the fault has done on each volume that has been mounted.
func (in *Injection) Stats(ctx context.Context) ([]VolumeStats, error) {
	in.mu.Lock()
	final, removed := in.final, in.removed
	in.mu.Unlock()
	if removed {
		return final, nil
	}
	return in.ask(ctx, "Counts")
}

func total(stats []VolumeStats) (sum faults.Stats) {
	for _, s := range stats {
		sum.Hits, sum.Held = sum.Hits+s.Hits, sum.Held+s.Held
	}
	return sum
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
	return in.fixture.await(ctx, within, in.name+" to hold a call", func(ctx context.Context) (string, error) {
		stats, err := in.Stats(ctx)
		if total(stats).Held > 0 {
			return "", err
		}
		return "none is held" + in.whyNoHits(stats), err
	})
}

func (in *Injection) whyNoHits(stats []VolumeStats) string {
	var b strings.Builder
	for _, s := range stats {
		fmt.Fprintf(&b, "\n  on %s: %s", s.Volume, strings.ReplaceAll(s.WhyNoHits(), "\n", "\n  "))
	}
	if len(stats) > 0 {
		return b.String()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.passed != nil {
		return "\n  " + in.passed.Error()
	}
	return "\n  no container of its target ever started"
}

// conclude removes the fault, and writes it into the test's record.
func (in *Injection) conclude(ctx context.Context) error {
	err := in.Remove(ctx)
	in.mu.Lock()
	fault, stats, abandoned, removed := in.fault, in.final, in.abandoned, in.removed
	entry := report.Fault{Name: in.name, Spec: fault.String(), Target: in.target.String(), MayMiss: fault.MayMiss, Start: in.start, End: in.end}
	in.mu.Unlock()
	if abandoned {
		return err
	}
	if expiry := in.start.Add(fault.For); fault.For > 0 && expiry.Before(entry.End) {
		entry.End = expiry
	}
	for _, s := range stats {
		claim := report.Claim{Name: s.Volume, Node: s.Node, Cache: string(s.Cache)}
		for _, c := range s.Calls {
			claim.Calls = append(claim.Calls, report.Calls{Op: c.Op.String(), Path: c.Path, Matched: c.Matched, Hits: c.Hits, Delay: report.Latency(c.Delay)})
		}
		entry.Claims = append(entry.Claims, claim)
	}
	record := in.fixture.record
	record.edit(func(t *report.Test) {
		t.Faults = append(t.Faults, entry)
		slices.SortFunc(t.Faults, func(a, b report.Fault) int { return a.Start.Compare(b.Start) })
	})
	if removed && total(stats).Hits == 0 && !fault.MayMiss {
		record.problem(Failure(errors.New(fmt.Sprintf("%s hit nothing: %s, on %s", in.name, fault, in.target) + in.whyNoHits(stats))))
	}
	return err
}
