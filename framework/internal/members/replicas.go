package members

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/load"
)

// Replicas finds the pods that should hold a load's writes: those that it is aimed at, and the other pods
// of their controllers, since a Service or a label often points at the primary alone.
type Replicas struct {
	members *Members
	home    *tenancy.Tenancy
	excused func(*corev1.Pod) bool

	mu     sync.Mutex
	roots  map[kube.Controller]kube.Controller // the topmost owner of each, whose deletion ends the store for good
	others []string                            // pods that only look like members, as last listed
}

// NewReplicas learns the pods' owners while they are still there to be asked.
func NewReplicas(ctx context.Context, members *Members, excused func(*corev1.Pod) bool) *Replicas {
	r := &Replicas{members: members, home: members.target.Home, excused: excused, roots: map[kube.Controller]kube.Controller{}}
	_, _ = r.List(ctx) // The load lists them again, and reports what fails.
	return r
}

// List gives the members that should hold the data now.
func (r *Replicas) List(ctx context.Context) ([]load.Replica, error) {
	_, _ = r.members.List(ctx) // The pods that are known stay members, even if their Service has gone.
	r.mu.Lock()
	defer r.mu.Unlock()
	families := r.members.families()
	pods, err := r.home.ListPods(ctx, r.members.target.Namespaces(), "")
	if err != nil {
		return nil, err
	}
	found, others := r.members.sort(pods, families)
	r.others = others
	for owner, model := range families {
		r.learnRoot(ctx, owner)
		if deletion.Custom(owner.Kind.Group) {
			wanted, _, err := r.home.Kube.Wanted(ctx, owner)
			if err != nil {
				return nil, err
			}
			expectReplacements(found, r.members.known(), owner, wanted)
		}
		if !owner.Is("StatefulSet") {
			continue
		}
		set, err := r.home.Kube.Typed.AppsV1().StatefulSets(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		if kube.IgnoreGone(err) != nil {
			return nil, err
		}
		if err == nil && set.DeletionTimestamp == nil {
			expectOrdinals(found, set, model)
		}
	}
	if len(found) == 0 {
		return nil, r.whyGone(ctx)
	}
	r.members.remember(found)
	var replicas []load.Replica
	for _, name := range slices.Sorted(maps.Keys(found)) {
		replicas = append(replicas, load.Replica{Name: name, MayBeDown: r.excused(found[name].pod)})
	}
	return replicas, nil
}

// Lookalikes names the pods that run the same server under another controller.
func (r *Replicas) Lookalikes() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.others
}

// families has one member for each controller whose pods have been sent requests.
func (m *Members) families() map[kube.Controller]member {
	m.mu.Lock()
	defer m.mu.Unlock()
	families := map[kube.Controller]member{}
	for _, one := range m.byName {
		if one.served {
			families[kube.ControllerOf(one.pod)] = one
		}
	}
	return families
}

// sort returns the living pods that are members, by name, and the names of those that only run the same server.
func (m *Members) sort(pods []*corev1.Pod, families map[kube.Controller]member) (found map[string]member, others []string) {
	t := m.target
	aimed := m.service == "" || t.Named() || t.Among != nil
	models := slices.Collect(maps.Values(families))
	found = map[string]member{}
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		model, related := families[kube.ControllerOf(pod)]
		twin := slices.IndexFunc(models, func(model member) bool { return sameServer(model.pod, pod) })
		if !related && twin >= 0 {
			model = models[twin]
		}
		switch {
		case related || m.named(pod.Name).served || aimed && t.Matches(pod):
			found[pod.Name] = member{pod: pod, ports: model.ports}
		case twin >= 0:
			others = append(others, pod.Name)
		}
	}
	return found, others
}

func sameServer(a, b *corev1.Pod) bool {
	server := a.Spec.Containers[0]
	return a.Namespace == b.Namespace && slices.ContainsFunc(b.Spec.Containers, func(c corev1.Container) bool {
		return c.Image == server.Image && slices.Equal(c.Ports, server.Ports)
	})
}

// expectOrdinals makes a set's members those that it should have. A pod that is being replaced is then
// waited for, and one that is being scaled away is not.
func expectOrdinals(found map[string]member, set *appsv1.StatefulSet, model member) {
	living := maps.Clone(found)
	maps.DeleteFunc(found, func(_ string, m member) bool {
		return kube.ControllerOf(m.pod) == kube.ControllerOf(model.pod)
	})
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for n := range ptr.Deref(set.Spec.Replicas, 1) {
		pod := *model.pod
		pod.Name = fmt.Sprintf("%s-%d", set.Name, first+n)
		found[pod.Name] = member{pod: cmp.Or(living[pod.Name].pod, &pod), ports: model.ports}
	}
}

// expectReplacements adds earlier members of a custom resource that has fewer pods than it wants. One that is being
// replaced is then waited for, until it is back or another has taken its place.
func expectReplacements(found, earlier map[string]member, owner kube.Controller, wanted int) {
	for _, m := range found {
		if kube.ControllerOf(m.pod) == owner {
			wanted--
		}
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		if _, living := found[name]; !living && wanted > 0 && kube.ControllerOf(earlier[name].pod) == owner {
			found[name] = earlier[name]
			wanted--
		}
	}
}

// known is every pod that has been a member.
func (m *Members) known() map[string]member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.byName)
}

// remember lets the read-back reach the members that are sent no requests.
func (m *Members) remember(found map[string]member) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, member := range found {
		if !m.byName[name].served {
			m.byName[name] = member
		}
	}
}

// learnRoot follows controllers upwards. If one cannot be read, the root stays unknown, and the store is waited for.
func (r *Replicas) learnRoot(ctx context.Context, start kube.Controller) {
	if r.roots[start].Name != "" {
		return
	}
	r.roots[start] = kube.Controller{}
	for at, seen := start, map[kube.Controller]bool{}; !seen[at]; {
		seen[at] = true
		o, found, err := r.home.Kube.Owner(ctx, at.Kind, at.Namespace, at.Name)
		if err != nil {
			return
		}
		if !found || metav1.GetControllerOf(o) == nil {
			r.roots[start] = at
			return
		}
		owner := metav1.GetControllerOf(o)
		at.Kind = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		at.Name = owner.Name
	}
}

// whyGone is for a store that has no pod. It is nil as long as something may still bring one back.
func (r *Replicas) whyGone(ctx context.Context) error {
	var reasons []string
	for _, root := range r.roots {
		if root.Name == "" {
			return nil
		}
		now, found, err := r.home.Kube.Owner(ctx, root.Kind, root.Namespace, root.Name)
		if err != nil {
			return err
		}
		wanted, known, err := r.home.Kube.Wanted(ctx, root)
		switch {
		case err != nil:
			return err
		case !found || now.GetDeletionTimestamp() != nil:
			reasons = append(reasons, root.String()+" was deleted")
		case known && wanted == 0 && !root.Is("DaemonSet"):
			reasons = append(reasons, root.String()+" was scaled to 0")
		default:
			return nil
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("%w (%s)", load.ErrGone, strings.Join(slices.Compact(reasons), ", "))
}
