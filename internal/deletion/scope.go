// Package deletion deletes what a test owns against a budget, and explains whatever outlives it.
package deletion

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
)

var volumeResource = corev1.SchemeGroupVersion.WithResource("persistentvolumes")

// Scope is the objects that belong to one test.
type Scope struct {
	Client *kube.Client
	// Namespaces are those in which everything is the test's, except what is Foreign or descends from it.
	Namespaces []string
	// Temporary are those of Namespaces that are deleted after the test.
	Temporary []string
	// Shared namespaces are others' too. In them, only the members of Family are the test's.
	Shared []string
	Family *Family
	// Foreign objects were there before the test.
	Foreign map[types.UID]bool
	// Deployed are the test's objects outside Namespaces.
	Deployed []kube.Object
	// Blamed objects have been reported, and are not waited for again.
	Blamed map[types.UID]bool

	first *listing // from Listed
}

// Listed returns the scope with its first listing done, so that one deletion's budget need not pay for that.
func (s Scope) Listed(ctx context.Context) (Scope, error) {
	seen, err := s.listAll(ctx)
	s.first = &seen
	if errors.Is(err, errUnlisted) { // The deletion does what it can, and then reports this.
		return s, nil
	}
	return s, err
}

// OwnsClaim reports whether a volume's claim is, or was, the test's.
func (s Scope) OwnsClaim(claim corev1.ObjectReference) bool {
	if s.deployed(claim.UID) {
		return true
	}
	if slices.Contains(s.Shared, claim.Namespace) {
		return s.Family.hasClaim(claim)
	}
	return slices.Contains(s.Namespaces, claim.Namespace) && !s.Foreign[claim.UID]
}

// AwaitsClaim is OwnsClaim for a claim that has not been blamed. The volume of one that has is no news.
func (s Scope) AwaitsClaim(claim corev1.ObjectReference) bool {
	return s.OwnsClaim(claim) && !s.Blamed[claim.UID]
}

func (s Scope) deployed(uid types.UID) bool {
	return slices.ContainsFunc(s.Deployed, func(o kube.Object) bool { return o.GetUID() == uid })
}

// Objects lists what can be seen of the scope, the volumes that its claims should take with them included.
// If some kinds cannot be listed, it returns the objects of the others beside the error.
func (s Scope) Objects(ctx context.Context) ([]kube.Object, error) {
	seen, err := s.listAll(ctx)
	return s.own(seen), err
}

// Contents lists all that is in a namespace. It fails if any kind cannot be seen.
func Contents(ctx context.Context, c *kube.Client, namespace string) ([]kube.Object, error) {
	s := Scope{Client: c, Namespaces: []string{namespace}}
	seen, err := s.listAll(ctx)
	return s.own(seen), cmp.Or(err, seen.silent)
}

// Newcomers lists the objects that have appeared in the shared namespaces and have no owner, the test or any other.
func (s Scope) Newcomers(ctx context.Context) ([]kube.Object, error) {
	seen, err := s.listAll(ctx)
	ours := uids(s.own(seen))
	found := slices.DeleteFunc(seen.all(), func(o kube.Object) bool {
		uid := o.GetUID()
		// Endpoints follow their Service, though they do not name it as their owner.
		led := len(o.GetOwnerReferences()) > 0 || o.Is("endpoints") || furniture(o)
		return !slices.Contains(s.Shared, o.GetNamespace()) || ours[uid] || s.Foreign[uid] || s.Blamed[uid] || led
	})
	return sorted(found), err
}

func (s Scope) listAll(ctx context.Context) (listing, error) {
	seen, kinds, err := s.discover(ctx)
	if err == nil {
		err = seen.fill(ctx, kinds, s.list)
	}
	return seen, cmp.Or(err, seen.unlisted.err())
}

// discover returns an empty listing, and the kinds that a whole one has.
func (s Scope) discover(ctx context.Context) (listing, []schema.GroupVersionResource, error) {
	catalogue, err := s.Client.Discover(ctx)
	if err != nil {
		return listing{}, nil, err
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
	seen := listing{byKind: map[schema.GroupVersionResource][]kube.Object{}, silent: catalogue.Complete(), unlisted: failures{}}
	return seen, slices.Collect(maps.Keys(kinds)), nil
}

func (s Scope) list(ctx context.Context, kind schema.GroupVersionResource) ([]kube.Object, error) {
	if kind == volumeResource {
		return s.Client.List(ctx, kind, "")
	}
	namespaces := slices.Concat(s.Namespaces, s.Shared)
	var found []kube.Object
	for _, o := range s.Deployed {
		if o.Resource != kind || slices.Contains(namespaces, o.GetNamespace()) {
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
	for _, namespace := range namespaces {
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
	all := seen.all()
	foreign := map[types.UID]bool{}
	maps.Copy(foreign, s.Foreign)
	addDescendants(foreign, all)
	if len(s.Shared) > 0 {
		s.Family.learn(all)
	}
	ours := func(o kube.Object) bool {
		switch {
		case o.Is("persistentvolumes"):
			goesWithClaim := o.Text("spec", "persistentVolumeReclaimPolicy") == string(corev1.PersistentVolumeReclaimDelete)
			return s.deployed(o.GetUID()) || goesWithClaim && s.AwaitsClaim(ClaimOf(o))
		case slices.Contains(s.Shared, o.GetNamespace()):
			return s.Family.has(o.GetUID())
		}
		return !foreign[o.GetUID()]
	}
	return sorted(slices.DeleteFunc(all, func(o kube.Object) bool { return !ours(o) || s.Blamed[o.GetUID()] || furniture(o) }))
}

func sorted(objects []kube.Object) []kube.Object {
	slices.SortFunc(objects, func(a, b kube.Object) int { return slices.Compare(sortKey(a), sortKey(b)) })
	return objects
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
