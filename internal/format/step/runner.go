package step

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

// A Runner takes steps on one fixture, and keeps what later steps need of earlier ones.
type Runner struct {
	f       *framework.Fixture
	sources func([]Deployable) []framework.Source
	claims  map[string]*cleanup.Claim // as they were after deployment
	sweep   string                    // the value that is being tried, as it ends faults' names

	mu      sync.Mutex
	loads   []*load.Run
	applied map[string]applied
	unseen  map[string]bool // the objects that a step will wait to be gone, until they have been seen
	outcome Outcome
}

// applied is a fault that a step has put on, and the pods that it went to.
type applied struct {
	injections []*framework.Injection   // one, unless an imported file names several volumes
	others     []*framework.Disturbance // in their place, if it is not an IO fault
	pods       []*corev1.Pod
}

// disturbance is what IO faults and the other disturbances have in common.
type disturbance interface {
	Remove(ctx context.Context) error
	WaitHit(ctx context.Context, within time.Duration) error
}

func (a applied) all() (all []disturbance) {
	for _, injection := range a.injections {
		all = append(all, injection)
	}
	for _, other := range a.others {
		all = append(all, other)
	}
	return all
}

// An Outcome is what steps have found that did not stop them.
type Outcome struct {
	Missed []Miss
	// Worst is the window of a sweep's value with the most errors, or else with the highest median.
	Worst load.Figures
}

// A Miss is an expectation that a step did not meet.
type Miss struct {
	Expected string
	Err      error
}

// NewRunner prepares for steps, which are all that may be taken, on a fixture that has its workload.
// sources gives the manifests that a step names.
func NewRunner(ctx context.Context, f *framework.Fixture, steps []Step, sources func([]Deployable) []framework.Source) (*Runner, error) {
	r := &Runner{f: f, sources: sources, claims: map[string]*cleanup.Claim{}, applied: map[string]applied{}, unseen: map[string]bool{}}
	for _, w := range Each[*Wait](steps) {
		if w.Gone != nil {
			r.unseen[w.Gone.String()] = true
		}
	}
	for range Each[*Expect](steps) {
		return r, r.rememberClaims(ctx)
	}
	return r, nil
}

// Start starts a load. Call it before any step is taken.
func (r *Runner) Start(ctx context.Context, driver load.Driver, t Traffic) error {
	target := t.pods().target(r)
	started, err := r.f.StartLoad(ctx, framework.Load{Driver: driver, Target: target, Service: t.Service, Secret: t.Secret, CA: t.CA, Options: t.Options})
	if err == nil {
		r.loads = append(r.loads, started)
	}
	return err
}

// Loads are those that have been started.
func (r *Runner) Loads() []*load.Run { return r.loads }

// Take takes steps in order. A missed expectation lets them go on, and any other error ends them.
// setting names the value of a sweep, as in "DELAY=1s", and is otherwise empty.
func (r *Runner) Take(ctx context.Context, steps []Step, setting string) (Outcome, error) {
	r.outcome = Outcome{}
	if r.sweep = ""; setting != "" {
		r.sweep = " at " + setting
	}
	err := r.take(ctx, steps)
	return r.outcome, err
}

// Reset removes the faults and waits for the loads to be served, which keeps one value of a sweep out of the
// next one's figures.
func (r *Runner) Reset(ctx context.Context, within time.Duration) error {
	for name := range r.applied {
		if err := r.remove(ctx, name); err != nil {
			return err
		}
	}
	if len(r.loads) == 0 {
		return nil
	}
	return r.f.WaitServed(ctx, budget(within))
}

func (r *Runner) take(ctx context.Context, steps []Step) error {
	for _, s := range steps {
		r.noticeDoomed(ctx)
		err := context.Cause(ctx)
		if err == nil {
			err = s.Action.run(ctx, turn{r, s.At})
		}
		// A branch's error has its own position.
		if _, branches := s.Action.(*Parallel); err != nil && !branches && s.At.File != "" {
			err = fmt.Errorf("%v: %w", s.At, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// noticeDoomed reads each object whose end a step will wait for, so that the fixture knows that it existed.
// The fixture follows pods by itself.
func (r *Runner) noticeDoomed(ctx context.Context) {
	r.mu.Lock()
	refs := slices.Collect(maps.Keys(r.unseen))
	r.mu.Unlock()
	for _, ref := range refs {
		if _, err := r.f.Get(ctx, ref); err == nil { // The wait itself reports any error.
			r.mu.Lock()
			delete(r.unseen, ref)
			r.mu.Unlock()
		}
	}
}

func (r *Runner) fault(name string) applied {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.applied[name]
}

// injection is a fault that a file's step has named.
func (r *Runner) injection(name string) *framework.Injection { return r.fault(name).injections[0] }

func (r *Runner) remove(ctx context.Context, name string) error {
	for _, d := range r.fault(name).all() {
		if err := d.Remove(ctx); err != nil {
			return err
		}
	}
	return nil
}

// A turn is the runner at one step.
type turn struct {
	*Runner
	at yamlfile.Position
}

// note puts a step on the timeline. The fixture does that itself for the calls that change something.
func (r turn) note(a Action) { r.f.Note(a.String()) }

func (r turn) miss(expected string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcome.Missed = append(r.outcome.Missed, Miss{expected, framework.Failure(fmt.Errorf("%v: %w", r.at, err))})
}

func isFailure(err error) bool { return framework.Verdict(err) == report.Failed }
