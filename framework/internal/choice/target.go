// Package choice finds the pods that a target describes. It is the one way in which Treacle chooses pods.
package choice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/treacle-test/treacle/framework/internal/lineage"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/selection"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
)

// Target is some pods of a tenancy and, for a fault, some of their volumes. The methods of framework.Target
// explain each field.
type Target struct {
	Home *tenancy.Tenancy

	Set, Pod, Selector, Claim string   // at most one of these and Owner
	Owner                     string   // KIND/NAME
	Among                     []string // the names of pods that were given
	Ordinal                   *int
	Namespace                 string
	Filters                   []func(*corev1.Pod) bool

	// These need more than a look at one pod, so Matches does not know of them. See Fix.
	Commands []selection.Command
	Pick     selection.Pick
	Key      string

	Container, Volume, Path string
	AllVolumes, Future      bool
}

// Named reports whether the target is a set, an owner, a pod, a selector or a claim.
func (t Target) Named() bool { return t.Set+t.Owner+t.Pod+t.Selector+t.Claim != "" }

// String describes the target.
func (t Target) String() string {
	text := "every pod"
	switch {
	case t.Set != "" && t.Ordinal != nil:
		text = fmt.Sprintf("pod %s-%d", t.Set, *t.Ordinal)
	case t.Set != "":
		text = "statefulset " + t.Set
	case t.Owner != "" && t.Ordinal != nil:
		text = fmt.Sprintf("pod number %d of %s", *t.Ordinal, t.Owner)
	case t.Owner != "":
		text = "pods of " + t.Owner
	case len(t.Among) == 1:
		text = "pod " + t.Among[0]
	case t.Among != nil:
		text = "pods " + cmp.Or(suggest.Few(t.Among), "(none)")
	case t.Pod != "":
		text = "pod " + t.Pod
	case t.Claim != "":
		text = "claim " + t.Claim
	case t.Selector != "":
		text = "pods with " + t.Selector
	}
	for _, c := range t.Commands {
		text += fmt.Sprint(" in which ", c)
	}
	if t.Pick != (selection.Pick{}) {
		text += fmt.Sprintf(" (%v matches)", t.Pick)
	}
	for _, part := range [][2]string{{" in ", t.Namespace}, {", container ", t.Container}, {", volume ", t.Volume}, {", path ", t.Path}} {
		if part[1] != "" {
			text += part[0] + part[1]
		}
	}
	if t.Future {
		text += ", now or later"
	}
	return text
}

// Validate refuses a target that could match nothing, whatever the pods.
func (t Target) Validate() error {
	if t.Home == nil {
		return verdict.Refuse("the target is empty; get one from the fixture, such as f.StatefulSet(name)")
	}
	if _, err := labels.Parse(t.Selector); err != nil {
		return verdict.Refuse("the selector %q: %w", t.Selector, err)
	}
	switch {
	case t.Ordinal != nil && (t.Set+t.Owner == "" || *t.Ordinal < 0):
		return verdict.Refuse("%s has no ordinal %d; ordinals are a StatefulSet's or an owner's, from 0", t, *t.Ordinal)
	case t.Owner != "" && !lineage.Valid(t.Owner):
		return verdict.Refuse("%q names no owner; write kind/name, such as cluster/main, and choose a namespace with In", t.Owner)
	case t.Path != "" && t.Path[0] != '/':
		return verdict.Refuse("the target's path %q must be absolute, as the container sees it", t.Path)
	case t.Namespace != "" && !slices.Contains(t.Home.Visible(), t.Namespace):
		return verdict.Refuse("namespace %s is not the fixture's; adopt it with framework.Adopt", t.Namespace)
	}
	return t.validateNarrowing()
}

// Ref names the target's StatefulSet or owner, as [tenancy.Tenancy.Object] takes it.
func (t Target) Ref() string {
	ref := cmp.Or(t.Owner, "statefulset/"+t.Set)
	if t.Namespace != "" {
		return t.Namespace + "/" + ref
	}
	return ref
}

// Namespaces lists where its pods are looked for.
func (t Target) Namespaces() []string {
	if t.Namespace != "" {
		return []string{t.Namespace}
	}
	return t.Home.Visible()
}

// Matches reports whether a pod is one of the target's. For an Owner it may have to ask the cluster about the
// objects between the two.
func (t Target) Matches(pod *corev1.Pod) bool {
	return t.fits(pod) && (t.Owner == "" || t.Home.Descends(pod, t.Owner))
}

// fits is Matches without the Owner.
func (t Target) fits(pod *corev1.Pod) bool {
	selector, err := labels.Parse(t.Selector)
	owner := metav1.GetControllerOf(pod)
	switch {
	case err != nil, !selector.Matches(labels.Set(pod.Labels)),
		t.Namespace != "" && pod.Namespace != t.Namespace,
		t.Set != "" && (owner == nil || owner.Kind != "StatefulSet" || owner.Name != t.Set),
		t.Ordinal != nil && !strings.HasSuffix(pod.Name, t.Set+"-"+strconv.Itoa(*t.Ordinal)),
		t.Pod != "" && pod.Name != t.Pod,
		t.Claim != "" && !slices.Contains(kube.Claims(pod), t.Claim):
		return false
	}
	return !slices.ContainsFunc(t.Filters, func(keep func(*corev1.Pod) bool) bool { return !keep(pod) })
}

// Pods lists the target's pods as they are now, in order of name and ordinal. There may be none.
func (t Target) Pods(ctx context.Context) ([]*corev1.Pod, error) {
	pods, _, err := t.passing(ctx)
	return t.draw(pods), err
}

// matching is the pods before commands and a pick narrow them.
func (t Target) matching(ctx context.Context) ([]*corev1.Pod, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	pods, err := t.Home.ListPods(ctx, t.Namespaces(), t.Selector)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !t.fits(pod) })
	if t.Owner != "" && err == nil {
		pods, err = t.Home.Lineage.Keep(ctx, pods, t.Owner)
	}
	if t.Named() || len(t.Filters) > 0 { // listing every pod aims at none
		t.Home.Targeted.Add(pods)
	}
	return pods, err
}

// SomePods is Pods for a use that needs at least one. It waits for a pod to pass the target's commands.
func (t Target) SomePods(ctx context.Context) ([]*corev1.Pod, error) {
	pods, err := t.matching(ctx)
	if err == nil && len(pods) > 0 && len(t.Commands) > 0 {
		pods, err = t.awaitPassing(ctx)
	}
	if err != nil || len(pods) > 0 {
		pods = t.draw(pods)
		t.Home.Targeted.Add(pods)
		return pods, err
	}
	if t.Owner != "" {
		if _, err := t.Home.Object(ctx, t.Ref()); err != nil {
			return nil, err
		}
	}
	all, _ := t.Home.ListPods(ctx, t.Namespaces(), "") // only for the hint
	if len(all) == 0 {
		return nil, verdict.Refuse("%s matches no pod: the fixture has none", t)
	}
	names := make([]string, len(all))
	for i, pod := range all {
		names[i] = pod.Name
		if t.Selector != "" {
			names[i] += " (" + labels.Set(pod.Labels).String() + ")"
		}
	}
	return nil, verdict.Refuse("%s matches no pod; the fixture has %s", t, suggest.Few(names))
}

// OnePod picks the target's first ready pod, or else its first running one, and the container to use.
func (t Target) OnePod(ctx context.Context) (*corev1.Pod, string, error) {
	pods, err := t.SomePods(ctx)
	if err != nil {
		return nil, "", err
	}
	i := slices.IndexFunc(pods, kube.Ready)
	if i < 0 {
		i = max(0, slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return len(kube.Running(pod)) > 0 }))
	}
	pod := pods[i]
	return pod, t.ContainerOf(pod), t.RequireContainer(pod)
}

// RequireContainer refuses a pod that lacks the target's container.
func (t Target) RequireContainer(pod *corev1.Pod) error {
	var names []string
	for _, c := range kube.Containers(pod) {
		names = append(names, c.Name)
	}
	if container := t.ContainerOf(pod); !slices.Contains(names, container) {
		return fmt.Errorf("pod %s: %w", pod.Name, verdict.NoSuch("container", container, names))
	}
	return nil
}

// RequireHome refuses a target that is not a fixture's own, which is all that it may disturb.
func (t Target) RequireHome(home *tenancy.Tenancy) error {
	if t.Home != home {
		return verdict.Refuse("%s belongs to another fixture, or to the suite, whose volumes are not wrapped and whose pods are not followed", t)
	}
	return nil
}

// ContainerOf names the container in which commands run.
func (t Target) ContainerOf(pod *corev1.Pod) string {
	return cmp.Or(t.Container, pod.Annotations["kubectl.kubernetes.io/default-container"], pod.Spec.Containers[0].Name)
}
