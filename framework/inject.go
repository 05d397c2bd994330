package framework

import (
	"context"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework/internal/injector"
)

// Inject puts a fault on the target's volumes, and returns once it is in force.
//
// The fault stays with the claims that are matched now, through restarts and onto other nodes; it does
// not follow a label. Unless the target is a future one, it must match something. Teardown fails the test
// unless the fault has fired in every pod that it was put on, or is marked MayMiss. After an error, no fault is in force.
func (f *Fixture) Inject(ctx context.Context, target Target, fault faults.Fault) (*Injection, error) {
	fixed, err := target.choice.Fix(ctx)
	if err != nil {
		return nil, err
	}
	in, err := f.injector.Inject(ctx, fixed, fault)
	if err != nil {
		return nil, err
	}
	f.watcher.AddFault(fault.Name, in.Hits)
	return &Injection{in}, nil
}

// RequireIOFaults refuses if the fixture attaches its faults, as on an [Existing] cluster, and no node's kernel allows
// that. Call it before deploying, so that the test does not find out at [Fixture.Inject]. If only some nodes allow it,
// the timeline warns of the others. It tries one node of each kernel, and does nothing if the fixture wraps.
func (f *Fixture) RequireIOFaults(ctx context.Context) error {
	return f.injector.RequireNodes(ctx)
}

// Injection is a fault that has been injected. It is safe for concurrent use.
type Injection struct{ fault *injector.Injection }

// VolumeStats is what a fault did on one volume of one node.
type VolumeStats struct {
	Volume string // a claim's name, pod/volume for an emptyDir, or the path of a hostPath
	Node   string
	Cache  faults.Cache
	faults.Stats
}

// Update changes the fault while it runs, on the same volumes. If it selects the same calls as before, its counts
// go on. If Ops, Path, Percent, After or Count change, it starts new counts and must hit afresh.
func (in *Injection) Update(ctx context.Context, fault faults.Fault) error {
	return in.fault.Update(ctx, fault)
}

// Release lets go the calls that Hold is blocking, and holds no more.
func (in *Injection) Release(ctx context.Context) error {
	return in.fault.Release(ctx)
}

// Remove ends the fault and wakes every call that it delays. It can be repeated, and its counts can
// still be read. Teardown removes whatever is left.
//
// With [Attach], the last fault on a volume also takes the mount away. The error is dirty for as long as
// the workload keeps a file that cannot be moved off it.
func (in *Injection) Remove(ctx context.Context) error {
	return in.fault.Remove(ctx)
}

// Hits counts the calls on which the fault has fired.
func (in *Injection) Hits(ctx context.Context) (int64, error) {
	return in.fault.Hits(ctx)
}

// Held counts the calls that Hold is blocking now.
func (in *Injection) Held(ctx context.Context) (int64, error) {
	return in.fault.Held(ctx)
}

// Stats says what the fault has done on each volume that has been mounted. Like [Injection.Hits], it starts
// again after an update that selects other calls.
func (in *Injection) Stats(ctx context.Context) ([]VolumeStats, error) {
	found, err := in.fault.Stats(ctx)
	var stats []VolumeStats
	for _, s := range found {
		stats = append(stats, VolumeStats{Volume: s.Volume, Node: s.Node, Cache: s.Cache, Stats: s.Stats})
	}
	return stats, err
}

// WaitHeld waits until Hold is blocking a call.
func (in *Injection) WaitHeld(ctx context.Context, within time.Duration) error {
	return in.fault.WaitHeld(ctx, within)
}

// WaitHit waits until the fault has been felt by every pod that it was put on, which is what teardown requires.
// For a fault that is marked MayMiss, one hit is enough.
func (in *Injection) WaitHit(ctx context.Context, within time.Duration) error {
	return in.fault.WaitHit(ctx, within)
}
