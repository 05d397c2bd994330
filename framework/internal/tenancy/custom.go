package tenancy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
)

// silenceBudget is how long a custom resource may stay unchanged with no sign of an operator. Some kinds have none.
// It covers an operator that has just replaced another, and must wait for a lease of the usual 15 seconds.
const silenceBudget = 20 * time.Second

func isCustom(o kube.Object) bool { return deletion.Custom(o.Resource.Group) }

// A customState is what can be known of a custom resource's progress.
type customState struct {
	kube.Object
	reports bool                       // Its kind has a status subresource.
	scale   *unstructured.Unstructured // nil if its kind has no scale subresource
	pods    []*corev1.Pod
}

func (t *Tenancy) customState(ctx context.Context, o kube.Object) (customState, error) {
	s := customState{Object: o}
	served, err := t.Kube.Typed.Discovery().ServerResourcesForGroupVersionWithContext(ctx, o.Resource.GroupVersion().String())
	if err != nil {
		return s, fmt.Errorf("asking what the cluster serves of %s: %w", o, err)
	}
	s.reports = slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == o.Resource.Resource+"/status" })
	if s.scale, err = t.scaleOf(ctx, o); err != nil {
		return s, err
	}
	s.pods, err = t.podsOwnedBy(ctx, o)
	return s, err
}

// scaleOf is nil for an object whose size cannot be read. The API server calls it an internal error if the size is not set.
func (t *Tenancy) scaleOf(ctx context.Context, o kube.Object) (*unstructured.Unstructured, error) {
	scale, err := t.Kube.For(o).Get(ctx, o.GetName(), metav1.GetOptions{}, "scale")
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInternalError(err) && strings.Contains(err.Error(), "does not exist") {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the scale of %s: %w", o, err)
	}
	return scale, nil
}

func (t *Tenancy) podsOwnedBy(ctx context.Context, o kube.Object) ([]*corev1.Pod, error) {
	namespaces := t.Visible()
	if o.GetNamespace() != "" {
		namespaces = []string{o.GetNamespace()}
	}
	pods, err := t.ListPods(ctx, namespaces, "")
	if err != nil {
		return nil, err
	}
	return t.Lineage.Of(ctx, pods, o.GroupVersionKind().GroupKind(), o.GetName())
}

// silent reports whether there is no sign that an operator has taken the object on. kstatus calls such an object ready.
func (s customState) silent() bool {
	return len(s.pods) == 0 && len(s.Items("status", "conditions")) == 0 && !s.Has("status", "observedGeneration")
}

// missing says what the object still lacks. An error means never.
func (s customState) missing() (string, error) {
	result, err := status.Compute(s.Unstructured)
	switch {
	case err != nil: // Its status does not follow the conventions, so the rest must do.
	case result.Status == status.FailedStatus:
		return "", verdict.Fail("%s has stalled: %s", s.Object, result.Message)
	case s.hasCondition("Ready") && lacks(s.Object, "Ready", "True") != "": // kstatus passes a condition that is about an earlier generation
		return lacks(s.Object, "Ready", "True"), nil
	case result.Status != status.CurrentStatus:
		return fmt.Sprintf("it is %s: %s", result.Status, result.Message), nil
	}
	if s.scale != nil && s.Has("status") && !s.silent() {
		scale := kube.Object{Unstructured: s.scale}
		if have, want := scale.Number("status", "replicas"), scale.Number("spec", "replicas"); have != want {
			return fmt.Sprintf("it has %d replicas, and wants %d", have, want), nil
		}
	}
	for _, pod := range s.pods {
		switch {
		case pod.DeletionTimestamp != nil:
			return fmt.Sprintf("its pod %s is being deleted", pod.Name), nil
		case !kube.Ready(pod) && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed:
			return fmt.Sprintf("its pod %s is not ready", pod.Name), nil
		}
	}
	return "", nil
}

func (s customState) hasCondition(name string) bool {
	return slices.ContainsFunc(s.Items("status", "conditions"), func(c kube.Object) bool { return c.Text("type") == name })
}

// customWait judges the custom resources of one wait. They share one allowance for silence.
type customWait struct {
	home     *Tenancy
	versions map[string]string // as last seen, by UID
	changed  time.Time
}

func (w *customWait) missing(ctx context.Context, o kube.Object) (string, error) {
	s, err := w.home.customState(ctx, o)
	if err != nil {
		return "", err
	}
	if !s.reports || !s.silent() {
		return s.missing()
	}
	if w.quietFor(o, time.Now()) < min(silenceBudget, w.home.config.Ready/2) {
		return "no operator has given it a condition or a pod", nil
	}
	w.home.record.WarnUnchecked("Whether %s is ready was not checked, because no operator gave it a condition or a pod. Deploy it with NoWait if none will.", o)
	return "", nil
}

// quietFor is the time since an object was first looked at in this wait, or since one of them last changed.
func (w *customWait) quietFor(o kube.Object, now time.Time) time.Duration {
	last, seen := w.versions[string(o.GetUID())]
	if w.versions == nil || seen && last != o.GetResourceVersion() {
		w.versions = map[string]string{}
		w.changed = now
	}
	w.versions[string(o.GetUID())] = o.GetResourceVersion()
	return now.Sub(w.changed)
}

// OwnerWants returns how many pods an object wants, or 0 if it does not say. For a custom resource it also says what
// keeps that from being ready.
func (t *Tenancy) OwnerWants(ctx context.Context, ref string) (replicas int, missing string, err error) {
	o, err := t.Object(ctx, ref)
	if err != nil {
		return 0, "", err
	}
	if !isCustom(o) {
		return int(o.Number("spec", "replicas")), "", nil
	}
	s, err := t.customState(ctx, o)
	if err != nil {
		return 0, "", err
	}
	if s.scale != nil {
		replicas = int(kube.Object{Unstructured: s.scale}.Number("spec", "replicas"))
	}
	if missing, err = s.missing(); missing != "" {
		missing = fmt.Sprintf("%s: %s", o, missing)
	}
	return replicas, missing, err
}

// Descends reports whether the object KIND/NAME owns a pod. It is for callers that cannot fail, so it breaks the test
// if the cluster does not say.
func (t *Tenancy) Descends(pod *corev1.Pod, ref string) bool {
	ctx, cancel := wait.Within(context.WithoutCancel(t.work.Life), kube.ExplainBudget)
	defer cancel()
	owned, err := t.Lineage.Keep(ctx, []*corev1.Pod{pod}, ref)
	t.record.Problem(err)
	return len(owned) > 0
}
