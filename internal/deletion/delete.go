package deletion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/wait"
)

// Survivor is an object that outlived its budget.
type Survivor struct {
	kube.Object
	Refusal error // why the request to delete it failed, if it did
	Returns bool  // A controller makes it again whenever it is deleted.
}

// All deletes everything in the scope, wave by wave, until ctx ends. Only the wave that is stuck then
// counts as surviving: the later ones were never asked to go.
func (s Scope) All(ctx context.Context) ([]Survivor, error) {
	back := newReturns(s.Temporary)
	survivors, err := s.run(ctx, func(objects []kube.Object) []kube.Object { return firstWave(back.due(objects)) })
	for i := range survivors {
		survivors[i].Returns = back.life[survivors[i].GetUID()] > livesInWave
	}
	return survivors, err
}

// Experiments deletes other tools' experiments, until ctx ends.
func (s Scope) Experiments(ctx context.Context) ([]Survivor, error) {
	return s.run(ctx, func(objects []kube.Object) []kube.Object {
		return slices.DeleteFunc(objects, func(o kube.Object) bool { return !IsExperiment(o) })
	})
}

// These deletes some objects, and waits for what they own and for their volumes too, until ctx ends.
// It returns the UIDs of all those.
func (s Scope) These(ctx context.Context, chosen []kube.Object) (map[types.UID]bool, []Survivor, error) {
	family, explicit := uids(chosen), uids(chosen)
	survivors, err := s.run(ctx, func(objects []kube.Object) []kube.Object {
		addDescendants(family, objects)
		return slices.DeleteFunc(objects, func(o kube.Object) bool {
			if o.Is("persistentvolumes") && family[ClaimOf(o).UID] || explicit[o.GetUID()] {
				return false
			}
			kept := slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return !family[owner.UID] })
			return kept || !family[o.GetUID()]
		})
	}, chosen...)
	return family, survivors, err
}

// run deletes the roots of what due picks, until it picks nothing. Listing every kind is slow, so
// between the first look and the last it reads only the kinds that it is waiting for.
func (s Scope) run(ctx context.Context, due func([]kube.Object) []kube.Object, chosen ...kube.Object) ([]Survivor, error) {
	v := &view{scope: s, volumes: newVolumeWatch(ctx, s.Client), unlisted: failures{}}
	defer v.volumes.stop()
	var waiting []kube.Object
	refusals := map[types.UID]error{}
	tried := map[identity]bool{}
	show := wait.Showing(ctx, "the deletion")
	err := v.start(ctx)
	for complete := true; err == nil; {
		before := uids(waiting)
		now := due(s.own(v.seen))
		if !complete && !slices.ContainsFunc(now, func(o kube.Object) bool { return before[o.GetUID()] }) {
			err = v.readAll(ctx)
			complete = true
			continue
		}
		if waiting = now; len(waiting) == 0 {
			return s.runOnceAllAnswer(ctx, v, due, chosen)
		}
		show(fmt.Sprintf("%s has not gone", waiting[0]))
		asked := s.askable(waiting, uids(chosen))
		results, _ := parallel.Map(asked, func(o kube.Object) (error, error) {
			return v.server.time(ctx, func() error { return s.delete(ctx, o, nil) }), nil
		})
		// Most objects have gone by the time that the request returns, so a first request needs no pause.
		first := slices.ContainsFunc(asked, func(o kube.Object) bool { return !tried[identify(o)] })
		if ctx.Err() != nil {
			break
		}
		for i, o := range asked {
			refusals[o.GetUID()] = results[i]
			tried[identify(o)] = true
		}
		if !first && !v.volumes.pause(ctx) {
			break
		}
		err = v.readAwaited(ctx, waiting)
		complete = false
	}
	if ctx.Err() == nil {
		return nil, err
	}
	return v.overrun(ctx, waiting, refusals)
}

// overrun judges a deletion whose ctx has ended.
func (v *view) overrun(ctx context.Context, waiting []kube.Object, refusals map[types.UID]error) ([]Survivor, error) {
	if !errors.Is(context.Cause(ctx), wait.ErrBudget) || len(waiting) == 0 {
		return nil, errors.Join(fmt.Errorf("watching the deletion: %w", context.Cause(ctx)), v.blindness())
	}
	if trouble := v.server.trouble(ctx, v.scope.Client, waiting[0]); trouble != nil {
		return nil, fmt.Errorf("%w before %s had gone, but the API server is to blame: %w", context.Cause(ctx), waiting[0], trouble)
	}
	var survivors []Survivor
	stuck := uids(waiting)
	for _, o := range waiting {
		// A volume whose claim is stuck has no cause of its own.
		if !stuck[ClaimOf(o).UID] && v.seen.unlisted[o.Resource] == nil {
			survivors = append(survivors, Survivor{Object: o, Refusal: refusals[o.GetUID()]})
		}
	}
	return survivors, v.blindness()
}

// runOnceAllAnswer ends a deletion. Objects that could not be seen are deleted when they can be.
func (s Scope) runOnceAllAnswer(ctx context.Context, v *view, due func([]kube.Object) []kube.Object, chosen []kube.Object) ([]Survivor, error) {
	if v.seen.silent == nil && len(v.unlisted) == 0 {
		return nil, nil
	}
	if err := v.awaitSight(ctx); err != nil {
		return nil, err
	}
	s.first = nil
	return s.run(ctx, due, chosen...)
}

// askable picks the objects that must be asked to go. The others go with them, or have been asked already.
func (s Scope) askable(waiting []kube.Object, explicit map[types.UID]bool) []kube.Object {
	return slices.DeleteFunc(append(roots(waiting), pick(waiting, explicit)...), func(o kube.Object) bool {
		// A volume is its provisioner's to delete, and that is what is under test.
		provisioned := o.Is("persistentvolumes") && !s.deployed(o.GetUID()) && !explicit[o.GetUID()]
		return provisioned || o.GetDeletionTimestamp() != nil
	})
}

func pick(objects []kube.Object, wanted map[types.UID]bool) []kube.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return !wanted[o.GetUID()] })
}

func kindsOf(objects []kube.Object) []schema.GroupVersionResource {
	kinds := map[schema.GroupVersionResource]bool{}
	for _, o := range objects {
		kinds[o.Resource] = true
	}
	return slices.Collect(maps.Keys(kinds))
}

// delete asks for this very object to go, and never a successor of the same name.
func (s Scope) delete(ctx context.Context, o kube.Object, grace *int64) error {
	return kube.IgnoreGone(s.Client.For(o).Delete(ctx, o.GetName(), metav1.DeleteOptions{
		Preconditions:      metav1.NewUIDPreconditions(string(o.GetUID())),
		PropagationPolicy:  new(metav1.DeletePropagationBackground),
		GracePeriodSeconds: grace,
	}))
}
