package cleanup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/treacle-test/treacle/internal/verdict"
)

// A Guard watches one claim until [Guard.Stop]. It sees every change in order, so a claim that is
// deleted and comes back under the same name does not escape it. A claim counts as deleted from
// the request on: Terminating cannot be undone.
type Guard struct {
	claims    Claims
	name      string
	successor string // the claim that must be bound first; empty if name may never be deleted

	uid            atomic.Pointer[types.UID] // of the first claim seen under name
	successorPhase corev1.PersistentVolumeClaimPhase

	cancel context.CancelFunc
	done   chan struct{}
	err    error

	stop  sync.Once
	final error
}

// NeverDeleted guards a claim, which may appear later, against deletion. ctx covers only the call.
func (c Claims) NeverDeleted(ctx context.Context, name string) (*Guard, error) {
	return c.guard(ctx, name, "")
}

// NotDeletedBeforeBound guards a claim against deletion while successor is not bound, as when a
// volume is handed from one to the other. Either may appear later. ctx covers only the call.
func (c Claims) NotDeletedBeforeBound(ctx context.Context, name, successor string) (*Guard, error) {
	if successor == "" || successor == name {
		return nil, verdict.Refuse("guarding claim %s: name another claim as its successor", name)
	}
	return c.guard(ctx, name, successor)
}

func (c Claims) guard(ctx context.Context, name, successor string) (*Guard, error) {
	api := c.Client.CoreV1().PersistentVolumeClaims(c.Namespace)
	now, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("guarding claim %s: %w", name, err)
	}
	watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
	changes, err := watchtools.NewRetryWatcherWithContext(watching, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: api.Watch})
	if err != nil {
		cancel()
		return nil, fmt.Errorf("guarding claim %s: %w", name, err)
	}
	g := &Guard{claims: c, name: name, successor: successor, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(g.done)
		defer cancel()
		g.err = g.follow(watching, now.Items, changes)
	}()
	return g, nil
}

func (g *Guard) follow(ctx context.Context, initial []corev1.PersistentVolumeClaim, changes watch.Interface) error {
	deleted := false
	for i := range initial {
		deleted = g.see(&initial[i], false) || deleted
	}
	for !deleted {
		event, open := <-changes.ResultChan()
		claim, ok := event.Object.(*corev1.PersistentVolumeClaim)
		switch {
		case ok:
			deleted = g.see(claim, event.Type == watch.Deleted)
		case ctx.Err() != nil:
			return nil
		case open:
			return fmt.Errorf("the guard on claim %s lost its watch, and may have missed a deletion: %w", g.name, apierrors.FromObject(event.Object))
		default:
			return fmt.Errorf("the guard on claim %s lost its watch, and may have missed a deletion", g.name)
		}
	}
	what := fmt.Sprintf("claim %s (uid %s) was deleted", g.name, *g.uid.Load())
	switch {
	case g.successor == "":
		return unmetError(what + ", and it must never be: a new claim of that name starts empty")
	case g.successorPhase == corev1.ClaimBound:
		return nil
	case g.successorPhase == "":
		return unmetError(fmt.Sprintf("%s before claim %s was bound: that one did not exist", what, g.successor))
	default:
		return unmetError(fmt.Sprintf("%s before claim %s was bound: that one was %s", what, g.successor, g.successorPhase))
	}
}

// see takes in one state of one claim, and reports whether it is the guarded claim's deletion.
func (g *Guard) see(claim *corev1.PersistentVolumeClaim, gone bool) bool {
	switch claim.Name {
	case g.name:
		g.uid.CompareAndSwap(nil, &claim.UID)
		return gone || claim.DeletionTimestamp != nil
	case g.successor:
		if g.successorPhase = claim.Status.Phase; gone {
			g.successorPhase = ""
		} else if claim.DeletionTimestamp != nil {
			g.successorPhase = "Terminating"
		}
	}
	return false
}

// Done is closed as soon as the guard has its verdict, and at the latest by [Guard.Stop].
func (g *Guard) Done() <-chan struct{} { return g.done }

// Err is nil until [Guard.Done] is closed. It wraps [ErrUnmet] if the claim was deleted when it
// must not be; any other error means that the guard could not watch.
func (g *Guard) Err() error {
	select {
	case <-g.done:
		return g.err
	default:
		return nil
	}
}

// Stop ends the guard and returns its verdict, which covers every deletion before the call.
// A guard whose claim never existed has guarded nothing, and that too wraps [ErrUnmet].
// Later calls return the same.
func (g *Guard) Stop(ctx context.Context) error {
	g.stop.Do(func() { g.final = g.catchUp(ctx) })
	return g.final
}

func (g *Guard) catchUp(ctx context.Context) error {
	select {
	case <-g.done:
		return g.err
	default:
	}
	defer g.cancel()
	ctx, cancel := context.WithTimeout(ctx, claimLookBudget)
	defer cancel()
	claim, err := g.claims.Client.CoreV1().PersistentVolumeClaims(g.claims.Namespace).Get(ctx, g.name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return errors.Join(g.Err(), fmt.Errorf("ending the guard on claim %s: %w", g.name, err))
	}
	alive := err == nil && claim.DeletionTimestamp == nil

	// The watch may lag behind what was just read. Whatever it has yet to say is on its way.
	const appearWithin = 2 * time.Second
	for began := time.Now(); ; {
		switch uid := g.uid.Load(); {
		case uid != nil && alive && *uid == claim.UID:
			return nil
		case uid == nil && err != nil && time.Since(began) > appearWithin:
			return unmetError(fmt.Sprintf("the guard on claim %s guarded nothing: namespace %s never had a claim of that name", g.name, g.claims.Namespace))
		}
		select {
		case <-g.done:
			return g.err
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for the guard on claim %s to catch up: %w", g.name, context.Cause(ctx))
		}
	}
}
