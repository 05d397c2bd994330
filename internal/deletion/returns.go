package deletion

import (
	"cmp"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
)

// livesInWave is how many objects of one name are deleted in their own wave. The second may be no more than
// a controller's last act before it sees its own object go.
const livesInWave = 2

// returns deals with objects that a controller makes again whenever they are deleted, as OpenShift does with
// the role bindings and pull secrets of every namespace. Such an object is put off until all else has gone,
// since its controller may be the test's own, and is then deleted once more. If it still returns, it is left
// to go with its namespace. Where the namespace stays, it is waited for like any other.
//
// Workloads, claims and volumes are never put off: their prompt deletion is what a teardown is meant to prove.
type returns struct {
	temporary []string           // the namespaces that go with the test
	lives     map[identity]int   // in how many looks a new object of this identity has appeared
	life      map[types.UID]int  // which of those each object belongs to
	lastRound map[types.UID]bool // nil until all else has gone
}

type identity struct{ kind, namespace, stem string }

// generated matches the suffix that Kubernetes gives a generated name. Some controllers add one themselves.
var generated = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz24-9]{5}$`)

func identify(o kube.Object) identity {
	return identity{o.Resource.GroupResource().String(), o.GetNamespace(), cmp.Or(o.GetGenerateName(), generated.ReplaceAllString(o.GetName(), "-"))}
}

func newReturns(temporary []string) *returns {
	return &returns{temporary: temporary, lives: map[identity]int{}, life: map[types.UID]int{}}
}

// due takes the objects that are put off, or left to their namespace, out of a look.
func (r *returns) due(objects []kube.Object) []kube.Object {
	r.count(objects)
	returned := uids(slices.DeleteFunc(roots(objects), func(o kube.Object) bool { return !r.keepsReturning(o) }))
	addDescendants(returned, objects)
	others := slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return returned[o.GetUID()] && !vital(o) })
	if len(others) > 0 || len(objects) == 0 {
		return others
	}
	if r.lastRound == nil {
		r.lastRound = returned
	}
	return slices.DeleteFunc(objects, func(o kube.Object) bool {
		return !r.lastRound[o.GetUID()] && slices.Contains(r.temporary, o.GetNamespace())
	})
}

func (r *returns) count(objects []kube.Object) {
	counted := map[identity]bool{}
	for _, o := range objects {
		if r.life[o.GetUID()] > 0 {
			continue
		}
		id := identify(o)
		if !counted[id] {
			counted[id] = true
			r.lives[id]++
		}
		r.life[o.GetUID()] = r.lives[id]
	}
}

func (r *returns) keepsReturning(o kube.Object) bool {
	return r.life[o.GetUID()] > livesInWave && !vital(o)
}

func vital(o kube.Object) bool {
	_, workload := podSpecs[o.Resource.GroupResource()]
	return workload || o.Is("persistentvolumeclaims") || o.Is("persistentvolumes")
}
