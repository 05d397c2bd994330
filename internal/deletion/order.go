package deletion

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/treacle-test/treacle/internal/kube"
)

// wave is an object's place in the order of deletion. A controller must outlive what it finalizes, and
// its permissions must outlive it. Nothing marks a pod as a controller, so any workload that has no
// claim is treated as one.
type wave int

const (
	customResources wave = iota
	stateful             // claims, volumes, what mounts them, and anything else with a finalizer
	webhooks
	controllers
	rest
)

// podSpecs is where each kind of workload keeps its pod's spec.
var podSpecs = map[schema.GroupResource][]string{
	{Resource: "pods"}:                        {"spec"},
	{Resource: "replicationcontrollers"}:      {"spec", "template", "spec"},
	{Group: "apps", Resource: "statefulsets"}: {"spec", "template", "spec"},
	{Group: "apps", Resource: "deployments"}:  {"spec", "template", "spec"},
	{Group: "apps", Resource: "replicasets"}:  {"spec", "template", "spec"},
	{Group: "apps", Resource: "daemonsets"}:   {"spec", "template", "spec"},
	{Group: "batch", Resource: "jobs"}:        {"spec", "template", "spec"},
	{Group: "batch", Resource: "cronjobs"}:    {"spec", "jobTemplate", "spec", "template", "spec"},
}

// Custom reports whether an API group is one that Kubernetes itself does not serve.
func Custom(group string) bool {
	return !scheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}

func waveOf(o kube.Object) wave {
	spec, workload := podSpecs[o.Resource.GroupResource()]
	switch {
	case Custom(o.Resource.Group):
		return customResources
	case o.Is("persistentvolumeclaims"), o.Is("persistentvolumes"), workload && hasClaims(o, spec):
		return stateful
	case workload:
		return controllers
	case len(o.GetFinalizers()) > 0 && o.GetNamespace() != "":
		return stateful
	case o.Resource.Group == "admissionregistration.k8s.io", o.Resource.Group == "apiregistration.k8s.io":
		return webhooks
	}
	return rest
}

func hasClaims(o kube.Object, spec []string) bool {
	return len(o.Items("spec", "volumeClaimTemplates")) > 0 ||
		slices.ContainsFunc(o.Items(slices.Concat(spec, []string{"volumes"})...), func(v kube.Object) bool {
			return v.Has("persistentVolumeClaim") || v.Has("ephemeral")
		})
}

// roots are the objects none of whose owners is among them. An object whose owner has gone is one too:
// the garbage collector can take half a minute to notice a new custom kind.
func roots(objects []kube.Object) []kube.Object {
	present := uids(objects)
	return slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool {
		for _, owner := range o.GetOwnerReferences() {
			if present[owner.UID] {
				return true
			}
		}
		return false
	})
}

func uids(objects []kube.Object) map[types.UID]bool {
	set := map[types.UID]bool{}
	for _, o := range objects {
		set[o.GetUID()] = true
	}
	return set
}

// firstWave is the roots of the earliest wave that has any, with what they own.
func firstWave(objects []kube.Object) []kube.Object {
	tops := roots(objects)
	if len(tops) == 0 { // nothing, or owners in a circle
		return objects
	}
	first := waveOf(slices.MinFunc(tops, func(a, b kube.Object) int { return int(waveOf(a) - waveOf(b)) }))
	family := uids(slices.DeleteFunc(tops, func(o kube.Object) bool { return waveOf(o) != first }))
	addDescendants(family, objects)
	return slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return !family[o.GetUID()] })
}
