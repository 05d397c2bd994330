package deletion

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
)

// Force removes what is left after a verdict, within a budget. It frees the objects that were stuck, so
// that the rest can go in order and provisioners can do their work; what still remains loses its
// finalizers and its grace period.
func (s Scope) Force(ctx context.Context, budget time.Duration) error {
	ctx, cancel := kube.Within(ctx, budget)
	defer cancel()
	stuck := s.Blamed
	s.Blamed = nil
	objects, err := s.Objects(ctx)
	if err != nil {
		return err
	}
	_ = s.strip(ctx, slices.DeleteFunc(objects, func(o kube.Object) bool {
		return waveOf(o) != webhooks && !stuck[o.GetUID()]
	})) // what this misses is tried again below
	orderly, stop := kube.Within(ctx, budget*2/3)
	defer stop()
	if survivors, err := s.All(orderly); len(survivors) == 0 && err == nil {
		return nil
	}
	if objects, err = s.Objects(ctx); err != nil {
		return err
	}
	return s.strip(ctx, objects)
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
