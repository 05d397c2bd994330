package memsite

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
)

type object = *unstructured.Unstructured

// address names an object. With no name it names a collection, of all namespaces if it has none.
type address struct{ resource, namespace, name string }

func (a address) holds(b address) bool {
	return a.resource == b.resource && cmp.Or(a.namespace, b.namespace) == b.namespace && cmp.Or(a.name, b.name) == b.name
}

type change struct {
	at     address
	Type   watch.EventType `json:"type"`
	Object object          `json:"object"`
}

// store holds the objects and all their changes. An object is never changed in place. A resource version is
// a count of changes. The caller holds the lock.
type store struct {
	sync.Mutex
	objects map[address]object
	history []change
	changed chan struct{} // closed and replaced at each change
}

func (s *store) record(at address, how watch.EventType, o object) object {
	o.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	s.objects[at] = o
	if how == watch.Deleted {
		delete(s.objects, at)
	}
	s.history = append(s.history, change{at, how, o})
	close(s.changed)
	s.changed = make(chan struct{})
	return o
}

func (s *store) get(at address) (object, error) {
	if s.objects[at] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource(at.resource), at.name)
	}
	return s.objects[at], nil
}

func (s *store) list(in address) []object {
	var found []object
	for at, o := range s.objects {
		if in.holds(at) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, func(a, b object) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return found
}

func (s *store) create(at address, o object) (object, error) {
	at.name = o.GetName()
	if s.objects[at] != nil {
		return nil, apierrors.NewAlreadyExists(corev1.Resource(at.resource), at.name)
	}
	o.SetAPIVersion("v1")
	o.SetKind(kinds[at.resource].name)
	o.SetNamespace(at.namespace)
	o.SetUID(uuid.NewUUID())
	o.SetCreationTimestamp(metav1.Now())
	if at.resource == "namespaces" {
		if _, err := s.create(address{"serviceaccounts", at.name, ""}, named("default")); err != nil {
			return nil, err
		}
	}
	return s.record(at, watch.Added, o), nil
}

// update completes a deletion once no finalizer is left. A namespace may have some in its spec too.
func (s *store) update(at address, o object) object {
	inSpec, _, _ := unstructured.NestedStringSlice(o.Object, "spec", "finalizers")
	if o.GetDeletionTimestamp() == nil || len(o.GetFinalizers())+len(inSpec) > 0 {
		return s.record(at, watch.Modified, o)
	}
	for inner, content := range s.objects {
		if at.resource == "namespaces" && inner.namespace == at.name {
			s.delete(inner, content)
		}
	}
	return s.record(at, watch.Deleted, o)
}

func (s *store) delete(at address, o object) object {
	o = o.DeepCopy()
	o.SetDeletionTimestamp(new(metav1.Now()))
	return s.update(at, o)
}

func named(name string) object {
	o := &unstructured.Unstructured{}
	o.SetName(name)
	return o
}
