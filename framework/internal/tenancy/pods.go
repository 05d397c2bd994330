package tenancy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	informers "k8s.io/client-go/informers/core/v1"

	"github.com/treacle-test/treacle/internal/kube"
)

// Neighbours reports whether a pod is someone else's, in a namespace that the fixture only shares. The fixture
// acts as if such a pod were not there.
func (t *Tenancy) Neighbours(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if !slices.Contains(t.held(shared), pod.Namespace) {
		return false, nil
	}
	ours, err := t.family.IncludesPod(ctx, pod)
	return !ours, err
}

// ListPods lists the pods that match a selector, without the neighbours', in order of name and ordinal.
func (t *Tenancy) ListPods(ctx context.Context, namespaces []string, selector string) ([]*corev1.Pod, error) {
	var pods []*corev1.Pod
	for _, namespace := range namespaces {
		list, err := t.Kube.Typed.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, fmt.Errorf("listing the pods of %s: %w", namespace, err)
		}
		for i := range list.Items {
			theirs, err := t.Neighbours(ctx, &list.Items[i])
			if err != nil {
				return nil, err
			}
			if !theirs {
				pods = append(pods, &list.Items[i])
			}
		}
	}
	stem := func(pod *corev1.Pod) string { return strings.TrimRight(pod.Name, "0123456789") }
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(stem(a), stem(b)), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return pods, nil
}

// followPods watches a namespace's pods for the rest of the fixture's life.
func (t *Tenancy) followPods(ctx context.Context, namespace string) error {
	stop, err := kube.Watch(ctx, informers.NewPodInformer(t.Kube.Typed, namespace, 0, nil), t.sawPod)
	if err != nil {
		return fmt.Errorf("watching the pods of %s: %w", namespace, err)
	}
	t.work.Go(func() {
		<-t.work.Life.Done()
		stop()
	})
	return nil
}

func (t *Tenancy) sawPod(pod *corev1.Pod) {
	if theirs, _ := t.Neighbours(t.work.Life, pod); theirs { // After an error, the pod's next change is tried afresh.
		return
	}
	t.Seen.notePod(pod)
	if !t.Visits(pod.Namespace) {
		t.trail.NoteOwn(pod)
		t.notePulls(pod)
	}
	for _, saw := range t.onPod {
		saw(pod)
	}
}

// PodNames is a set of pods, and of whichever later take their names. The zero value is empty, and it is safe
// for concurrent use.
type PodNames struct{ names sync.Map }

// Add puts pods into the set.
func (p *PodNames) Add(pods []*corev1.Pod) {
	for _, pod := range pods {
		p.names.Store(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}, true)
	}
}

// Has reports whether a pod is in the set.
func (p *PodNames) Has(pod *corev1.Pod) bool {
	_, found := p.names.Load(types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name})
	return found
}

// Seed is the seed of the tenant's draws.
func (t *Tenancy) Seed() int64 { return t.record.Seed() }

// Await is a wait that also ends when the tenant's test can no longer pass.
func (t *Tenancy) Await(ctx context.Context, budget time.Duration, what string, look func(context.Context) (missing string, err error)) error {
	return t.record.Await(ctx, budget, what, look)
}
