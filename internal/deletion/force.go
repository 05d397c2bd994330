package deletion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/wait"
)

// Abandon asks what is left after a verdict to go, within a budget, and returns what stays. It deletes no
// provisioned volume and removes no finalizer: the object may be the only sign of a disk that still exists.
func (s Scope) Abandon(ctx context.Context, budget time.Duration) ([]kube.Object, error) {
	ctx, cancel := wait.Within(ctx, budget)
	defer cancel()
	whole := s
	whole.Blamed = nil
	objects, err := whole.Objects(ctx)
	if err != nil && !errors.Is(err, errUnlisted) {
		return nil, err
	}
	// A pod that outstays its grace period would hold its claim. Cutting that short takes no controller's turn.
	err = parallel.Each(pick(objects, s.Blamed), func(o kube.Object) error {
		if !o.Is("pods") {
			return nil
		}
		return s.delete(ctx, o, new(int64(0)))
	})
	// What was stuck gets the first third, with its controllers still there. The rest then goes without it.
	for _, scope := range []Scope{whole, s} {
		orderly, stop := wait.Within(ctx, budget/3)
		_, _ = scope.All(orderly) // the listing below says what came of it
		stop()
	}
	objects, listErr := whole.Objects(ctx)
	return objects, errors.Join(err, listErr)
}

// Force is [Scope.Abandon] for a cluster whose disks end with it, and leaves nothing. It frees the objects
// that were stuck, so that the rest can go in order and provisioners can do their work; what still remains
// loses its finalizers and its grace period.
func (s Scope) Force(ctx context.Context, budget time.Duration) error {
	ctx, cancel := wait.Within(ctx, budget)
	defer cancel()
	stuck := s.Blamed
	s.Blamed = nil
	objects, err := s.Objects(ctx)
	if err != nil && !errors.Is(err, errUnlisted) {
		return err
	}
	_ = s.strip(ctx, slices.DeleteFunc(objects, func(o kube.Object) bool {
		return waveOf(o) != webhooks && !stuck[o.GetUID()]
	})) // what this misses is tried again below
	orderly, stop := wait.Within(ctx, budget*2/3)
	defer stop()
	if survivors, err := s.All(orderly); len(survivors) == 0 && err == nil {
		return nil
	}
	objects, err = s.Objects(ctx)
	return errors.Join(err, s.strip(ctx, objects))
}

// strip takes webhooks first, since a dead one would refuse the rest.
func (s Scope) strip(ctx context.Context, objects []kube.Object) error {
	for _, o := range objects {
		if waveOf(o) == webhooks {
			_ = s.delete(ctx, o, nil) // tried again with the others
		}
	}
	return parallel.Each(objects, func(o kube.Object) error {
		err := s.delete(ctx, o, new(int64(0)))
		if err == nil && len(o.GetFinalizers()) > 0 {
			err = dropFinalizers(ctx, s.Client, o, metav1.PatchOptions{})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", o, err)
		}
		return nil
	})
}

func dropFinalizers(ctx context.Context, c *kube.Client, o kube.Object, options metav1.PatchOptions) error {
	patch := fmt.Sprintf(`{"metadata":{"uid":%q,"finalizers":null}}`, o.GetUID())
	_, err := c.For(o).Patch(ctx, o.GetName(), types.MergePatchType, []byte(patch), options)
	return kube.IgnoreGone(err)
}
