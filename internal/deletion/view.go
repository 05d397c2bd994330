package deletion

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/wait"
)

// patience is how long a deletion stands still for a kind that cannot be listed. Going on at once could delete
// a controller before the objects that it must finalize.
const patience = 5 * time.Second

// view is what one deletion knows of the cluster. It goes on without a kind that cannot be listed.
type view struct {
	scope    Scope
	seen     listing
	server   serverHealth
	volumes  *volumeWatch
	unlisted failures // the kinds that it has gone on without
}

// start takes the scope's first listing if that is whole, and otherwise makes one.
func (v *view) start(ctx context.Context) error {
	if first := v.scope.first; first != nil && len(first.unlisted) == 0 {
		v.seen = *first
		return nil
	}
	return v.readAll(ctx)
}

func (v *view) readAll(ctx context.Context) error {
	var kinds []schema.GroupVersionResource
	err := v.server.time(ctx, func() (err error) {
		v.seen, kinds, err = v.scope.discover(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return v.read(ctx, kinds, v.scope.list)
}

// readAwaited brings the kinds of some objects up to date. Volumes are the whole cluster's, so they are not listed.
func (v *view) readAwaited(ctx context.Context, waiting []kube.Object) error {
	return v.read(ctx, kindsOf(waiting), func(listing context.Context, kind schema.GroupVersionResource) ([]kube.Object, error) {
		if kind == volumeResource {
			return v.volumes.current(listing, waiting)
		}
		return v.scope.list(listing, kind)
	})
}

func (v *view) read(ctx context.Context, kinds []schema.GroupVersionResource, list lister) error {
	kinds = slices.DeleteFunc(kinds, func(kind schema.GroupVersionResource) bool { return v.unlisted[kind] != nil })
	limit := patience
	if deadline, bounded := ctx.Deadline(); bounded {
		limit = min(limit, time.Until(deadline)/4)
	}
	start := time.Now()
	for tries := 1; ; tries++ {
		if err := v.seen.fill(ctx, kinds, v.timed(ctx, list)); err != nil || len(v.seen.unlisted) == 0 {
			return err
		}
		if tries > 1 && time.Since(start) >= limit {
			break
		}
		kinds = slices.Collect(maps.Keys(v.seen.unlisted))
		if !wait.Pause(ctx) {
			return context.Cause(ctx)
		}
	}
	for kind, err := range v.seen.unlisted {
		v.unlisted[kind] = err
		delete(v.seen.byKind, kind)
	}
	clear(v.seen.unlisted)
	return nil
}

// timed keeps a kind that never answers from using up the deletion's budget.
func (v *view) timed(deletion context.Context, list lister) lister {
	return func(ctx context.Context, kind schema.GroupVersionResource) (objects []kube.Object, err error) {
		ctx, cancel := wait.Within(ctx, answerWithin)
		defer cancel()
		err = v.server.time(deletion, func() error {
			objects, err = list(ctx, kind)
			return err
		})
		return objects, err
	}
}

// blindness says which kinds could not be listed when they were last tried, if any.
func (v *view) blindness() error { return cmp.Or(v.unlisted.err(), v.seen.unlisted.err()) }

// awaitSight waits until every API group answers and every kind can be listed. One that fails may be only restarting.
func (v *view) awaitSight(ctx context.Context) error {
	if err := v.scope.Client.AwaitEveryGroup(ctx); err != nil {
		return cmp.Or(v.blindness(), err)
	}
	show := wait.Showing(ctx, "every kind to be listed")
	v.seen.unlisted = v.unlisted
	for len(v.unlisted) > 0 {
		show(v.blindness().Error())
		if !wait.Pause(ctx) || v.seen.fill(ctx, slices.Collect(maps.Keys(v.unlisted)), v.timed(ctx, v.scope.list)) != nil {
			return v.blindness()
		}
	}
	return nil
}
