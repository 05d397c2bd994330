// Package lineage tells which pods an object owns, by following their owner references upwards.
package lineage

import (
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
)

var job = schema.GroupKind{Group: "batch", Kind: "Job"}

// Lineage remembers what it has read, so that it can be asked at every change of a pod. It is safe for concurrent use.
type Lineage struct {
	findKind func(ctx context.Context, name string) (schema.GroupKind, error)
	read     func(ctx context.Context, kind schema.GroupKind, namespace, name string) (kube.Object, bool, error)

	kinds  sync.Map // schema.GroupKind, by the name that was written
	owners sync.Map // []metav1.OwnerReference, by the UID of what they own
}

// New returns one that asks this cluster.
func New(client *kube.Client) *Lineage {
	return &Lineage{read: client.Owner, findKind: func(ctx context.Context, name string) (schema.GroupKind, error) {
		catalogue, err := client.Discover(ctx)
		if err != nil {
			return schema.GroupKind{}, err
		}
		found, err := catalogue.Find(name)
		if err != nil {
			return schema.GroupKind{}, err
		}
		kind, err := client.Objects.RESTMapper().KindFor(found.Resource)
		return kind.GroupKind(), err
	}}
}

// Valid reports whether ref has the form KIND/NAME.
func Valid(ref string) bool {
	kind, name, _ := strings.Cut(ref, "/")
	return kind != "" && name != "" && !strings.Contains(name, "/")
}

// Keep returns the pods that descend from the object KIND/NAME.
func (l *Lineage) Keep(ctx context.Context, pods []*corev1.Pod, ref string) ([]*corev1.Pod, error) {
	kindName, name, _ := strings.Cut(ref, "/")
	kind, known := l.kinds.Load(kindName)
	if !known {
		var err error
		if kind, err = l.findKind(ctx, kindName); err != nil {
			return nil, err
		}
		l.kinds.Store(kindName, kind)
	}
	return l.Of(ctx, pods, kind.(schema.GroupKind), name)
}

// Of returns the pods that descend from an object. It leaves out the pods of the object's Jobs.
func (l *Lineage) Of(ctx context.Context, pods []*corev1.Pod, kind schema.GroupKind, name string) ([]*corev1.Pod, error) {
	var owned []*corev1.Pod
	for _, pod := range pods {
		found, err := l.descends(ctx, pod, kind, name)
		if err != nil {
			return nil, fmt.Errorf("reading the owners of pod %s: %w", pod.Name, err)
		}
		if found {
			owned = append(owned, pod)
		}
	}
	return owned, nil
}

func (l *Lineage) descends(ctx context.Context, pod *corev1.Pod, kind schema.GroupKind, name string) (bool, error) {
	seen := map[types.UID]bool{}
	for queue := append([]metav1.OwnerReference(nil), pod.OwnerReferences...); len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		if kindOf(owner) == kind && owner.Name == name {
			return true, nil
		}
		if seen[owner.UID] || kindOf(owner) == job {
			continue
		}
		seen[owner.UID] = true
		above, err := l.ownersOf(ctx, pod.Namespace, owner)
		if err != nil {
			return false, err
		}
		queue = append(queue, above...)
	}
	return false, nil
}

func kindOf(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// ownersOf does not remember that an object has no owner, because an operator may yet adopt it.
func (l *Lineage) ownersOf(ctx context.Context, namespace string, ref metav1.OwnerReference) ([]metav1.OwnerReference, error) {
	if owners, known := l.owners.Load(ref.UID); known {
		return owners.([]metav1.OwnerReference), nil
	}
	o, found, err := l.read(ctx, kindOf(ref), namespace, ref.Name)
	if !found || len(o.GetOwnerReferences()) == 0 {
		return nil, err
	}
	l.owners.Store(ref.UID, o.GetOwnerReferences())
	return o.GetOwnerReferences(), nil
}
