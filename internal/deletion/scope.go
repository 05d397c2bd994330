// Package deletion deletes what a test owns against a budget, and explains whatever outlives it.
package deletion

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
)

var volumeResource = corev1.SchemeGroupVersion.WithResource("persistentvolumes")

// Scope is the objects that belong to one test.
type Scope struct {
	Client *kube.Client
	// Namespaces are those in which everything is the test's, except what is Foreign or descends from it.
	Namespaces []string
	// Foreign objects were there before the test.
	Foreign map[types.UID]bool
	// Deployed are the test's objects outside those namespaces.
	Deployed []kube.Object
	// Blamed objects have been reported, and are not waited for again.
	Blamed map[types.UID]bool

	first listing // from Listed
}

// Listed returns the scope with its first listing done, so that one deletion's budget need not pay for that.
func (s Scope) Listed(ctx context.Context) (Scope, error) {
	var err error
	s.first, err = s.listAll(ctx)
	return s, err
}

// OwnsClaim reports whether a volume's claim is, or was, the test's.
func (s Scope) OwnsClaim(claim corev1.ObjectReference) bool {
	return slices.Contains(s.Namespaces, claim.Namespace) && !s.Foreign[claim.UID] || s.deployed(claim.UID)
}

// AwaitsClaim is OwnsClaim for a claim that has not been blamed. The volume of one that has is no news.
func (s Scope) AwaitsClaim(claim corev1.ObjectReference) bool {
	return s.OwnsClaim(claim) && !s.Blamed[claim.UID]
}

func (s Scope) deployed(uid types.UID) bool {
	return slices.ContainsFunc(s.Deployed, func(o kube.Object) bool { return o.GetUID() == uid })
}

// listing is the last seen objects, by kind.
type listing map[schema.GroupVersionResource][]kube.Object

// Objects lists everything in the scope, the volumes that its claims should take with them included.
func (s Scope) Objects(ctx context.Context) ([]kube.Object, error) {
	seen, err := s.listAll(ctx)
	return s.own(seen), err
}

func (s Scope) listAll(ctx context.Context) (listing, error) {
	catalogue, err := s.Client.Discover(ctx)
	if err != nil {
		return nil, err
	}
	kinds := map[schema.GroupVersionResource]bool{volumeResource: true}
	for _, k := range catalogue.Kinds {
		if k.Namespaced && k.Resource.Resource != "events" {
			kinds[k.Resource] = true
		}
	}
	for _, o := range s.Deployed {
		kinds[o.Resource] = true
	}
	seen := listing{}
	return seen, s.refresh(ctx, seen, slices.Collect(maps.Keys(kinds)))
}

func (s Scope) refresh(ctx context.Context, seen listing, kinds []schema.GroupVersionResource) error {
	lists, err := parallel.Map(kinds, func(kind schema.GroupVersionResource) ([]kube.Object, error) { return s.list(ctx, kind) })
	if err != nil {
		return parallel.First(err)
	}
	for i, kind := range kinds {
		seen[kind] = lists[i]
	}
	return nil
}

func (s Scope) list(ctx context.Context, kind schema.GroupVersionResource) ([]kube.Object, error) {
	if kind == volumeResource {
		all, err := s.Client.List(ctx, kind, "")
		return slices.DeleteFunc(all, func(v kube.Object) bool {
			goesWithClaim := s.AwaitsClaim(ClaimOf(v)) && v.Text("spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimDelete)
			return !goesWithClaim && !s.deployed(v.GetUID())
		}), err
	}
	var found []kube.Object
	for _, o := range s.Deployed {
		if o.Resource != kind {
			continue
		}
		now, err := s.Client.Get(ctx, kind, o.GetNamespace(), o.GetName())
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if err == nil && now.GetUID() == o.GetUID() {
			found = append(found, now)
		}
	}
	if slices.ContainsFunc(s.Deployed, func(o kube.Object) bool { return o.Resource == kind && o.GetNamespace() == "" }) {
		return found, nil
	}
	for _, namespace := range s.Namespaces {
		objects, err := s.Client.List(ctx, kind, namespace)
		if err != nil {
			return nil, err
		}
		found = append(found, objects...)
	}
	return found, nil
}

// ClaimOf is the claim that a volume is, or was, bound to.
func ClaimOf(volume kube.Object) corev1.ObjectReference {
	return corev1.ObjectReference{
		Namespace: volume.Text("spec", "claimRef", "namespace"),
		Name:      volume.Text("spec", "claimRef", "name"),
		UID:       types.UID(volume.Text("spec", "claimRef", "uid")),
	}
}

// own picks the test's objects out of a listing, in a stable order.
func (s Scope) own(seen listing) []kube.Object {
	all := slices.Concat(slices.Collect(maps.Values(seen))...)
	foreign := maps.Clone(s.Foreign)
	addDescendants(foreign, all)
	all = slices.DeleteFunc(all, func(o kube.Object) bool { return foreign[o.GetUID()] || s.Blamed[o.GetUID()] || furniture(o) })
	slices.SortFunc(all, func(a, b kube.Object) int { return slices.Compare(sortKey(a), sortKey(b)) })
	return all
}

func sortKey(o kube.Object) []string { return []string{o.GetKind(), o.GetNamespace(), o.GetName()} }

// furniture is what Kubernetes puts in every namespace, and puts back.
func furniture(o kube.Object) bool {
	return o.Is("serviceaccounts") && o.GetName() == "default" || o.Is("configmaps") && o.GetName() == "kube-root-ca.crt"
}

// addDescendants adds to family everything that its members own, at any depth.
func addDescendants(family map[types.UID]bool, objects []kube.Object) {
	for grew := true; grew; {
		grew = false
		for _, o := range objects {
			for _, owner := range o.GetOwnerReferences() {
				if family[owner.UID] && !family[o.GetUID()] {
					family[o.GetUID()], grew = true, true
				}
			}
		}
	}
}
