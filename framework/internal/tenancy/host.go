package tenancy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
)

// host is the [manifest.Host] of one action on one release.
type host struct {
	*Tenancy
	release *manifest.Release

	awaited   []kube.Object       // what has been applied, and is to become ready
	survivors []deletion.Survivor // the custom resources that did not go
}

func (h *host) Config() *rest.Config { return rest.CopyConfig(h.Kube.Config) }

func (h *host) Mapper() meta.RESTMapper { return h.Kube.Objects.RESTMapper() }

func (h *host) Edit(object *unstructured.Unstructured) { h.release.Edit(object) }

func (h *host) Apply(ctx context.Context, m manifest.Object) error {
	if ctx.Err() != nil {
		return m.Blame(context.Cause(ctx))
	}
	m.Release = h.release.Name
	h.record.Secrets.Learn(m.Object)
	o, err := h.apply(ctx, m, nil)
	if err == nil && isDefinition(m) {
		err = h.awaitServed(ctx, o)
	}
	if err != nil {
		return m.Blame(err)
	}
	if m.Wait && !expires(o) {
		h.awaited = append(h.awaited, o)
	}
	return nil
}

// expires reports whether Kubernetes deletes a Job when it has ended, perhaps before anyone has looked.
func expires(o kube.Object) bool { return o.Has("spec", "ttlSecondsAfterFinished") }

// awaitServed waits until objects of a definition's kind can be applied.
func (h *host) awaitServed(ctx context.Context, definition kube.Object) error {
	kind := schema.GroupKind{Group: definition.Text("spec", "group"), Kind: definition.Text("spec", "names", "kind")}
	return h.await(ctx, kube.WriteBudget, "its kind to be served", func(ctx context.Context) (string, error) {
		now, err := h.Kube.Get(ctx, definition.Resource, "", definition.GetName())
		if err != nil {
			return "", err
		}
		if missing := lacks(now, "Established", "True"); missing != "" {
			return missing, nil
		}
		if _, err = h.Mapper().RESTMapping(kind); meta.IsNoMatchError(err) {
			return err.Error(), nil
		}
		return "", err
	})
}

// existing reads the object that has m's name. It reports false if there is none, or no such kind.
func (h *host) existing(ctx context.Context, m manifest.Object) (kube.Object, bool, error) {
	kind := m.GroupVersionKind()
	mapping, err := h.Mapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil || m.GetName() == "" { // It may have only a generateName.
		return kube.Object{}, false, err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(m.GetNamespace(), h.ID)
	}
	o, err := h.Kube.Get(ctx, mapping.Resource, namespace, m.GetName())
	return o, err == nil, kube.IgnoreGone(err)
}

// Define uses a definition that is the cluster's own, the suite's or already the tenant's, and leaves it as it is.
// Another test's would go in the middle of this one, and a dead run's has to be taken over, so those are applied.
func (h *host) Define(ctx context.Context, m manifest.Object) error {
	o, found, err := h.existing(ctx, m)
	if err != nil {
		return m.Blame(err)
	}
	if !found {
		return h.Apply(ctx, m)
	}
	if owner := o.GetAnnotations()[kube.OwnerKey]; owner != "" && owner != h.ID {
		theirs, err := h.Kube.Typed.CoreV1().Namespaces().Get(ctx, owner, metav1.GetOptions{})
		if kube.IgnoreGone(err) != nil {
			return m.Blame(err)
		}
		if isSuite := err == nil && beating(theirs) && theirs.Annotations[kube.AdopterKey] == ""; !isSuite {
			return h.Apply(ctx, m)
		}
	}
	return h.awaitServed(ctx, o)
}

func (h *host) AwaitHook(ctx context.Context, m manifest.Object) error {
	kind := m.GroupVersionKind().GroupKind().String()
	if kind != "Job.batch" && kind != "Pod" {
		return nil
	}
	name := fmt.Sprintf("its %s hook %s", m.GetAnnotations()["helm.sh/hook"], kube.Object{Unstructured: m.Unstructured})
	blocking := obstacles{client: h.Kube.Typed, passing: map[string]bool{}}
	var seen []kube.Object
	err := h.await(ctx, h.config.Ready, name, func(ctx context.Context) (string, error) {
		o, found, err := h.existing(ctx, m)
		switch {
		case err != nil:
			return "", err
		case !found && expires(kube.Object{Unstructured: m.Unstructured}):
			h.record.NotChecked("release %s: the outcome of %s, which ttlSecondsAfterFinished deleted as it ended", h.release.Name, name)
			return "", nil
		case !found:
			return "", verdict.Fail("it was deleted")
		}
		seen = []kube.Object{o}
		phase := corev1.PodPhase(o.Text("status", "phase"))
		switch {
		case phase == corev1.PodSucceeded, lacks(o, "Complete", "True") == "":
			return "", nil
		case phase == corev1.PodFailed, lacks(o, "Failed", "True") == "":
			return "", verdict.Fail("it has failed")
		}
		why, err := blocking.look(ctx, seen, time.Now())
		return strings.TrimSuffix("it has not ended; "+why, "; "), err
	})
	if err == nil || errors.Is(err, context.Cause(h.record.Halted())) {
		return err
	}
	return h.WithDiagnosis(ctx, err, seen)
}

// Remove leaves namespaces to [Tenancy.Leave], which knows whose they are.
func (h *host) Remove(ctx context.Context, m manifest.Object) error {
	err := wait.Bounded(ctx, kube.WriteBudget, func(ctx context.Context) error {
		o, found, err := h.existing(ctx, m)
		if !found || o.Is("namespaces") {
			return err
		}
		if err := cmp.Or(h.mayChange(ctx, o), h.mayTake(h.release.Name, o.GetUID())); err != nil {
			return err
		}
		err = h.Kube.For(o).Delete(ctx, o.GetName(), metav1.DeleteOptions{
			Preconditions:     metav1.NewUIDPreconditions(string(o.GetUID())),
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
		if apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
			return verdict.Fail("it cannot be deleted: %w", err)
		}
		return kube.IgnoreGone(err)
	})
	if err != nil {
		return m.Blame(err)
	}
	return nil
}

func (h *host) RemoveCustom(ctx context.Context) error {
	own := h.objectsOf(h.release.Name)
	var defined []string // A definition is named for its resource and group.
	var custom []kube.Object
	for _, o := range own {
		if o.GetKind() == "CustomResourceDefinition" {
			defined = append(defined, o.GetName())
		} else if deletion.Custom(o.Resource.Group) {
			custom = append(custom, o)
		}
	}
	if len(defined)+len(custom) == 0 {
		return nil
	}
	scope := h.Scope()
	all, err := scope.Objects(ctx)
	if err != nil {
		return err
	}
	chosen := slices.DeleteFunc(all, func(o kube.Object) bool {
		isRoot := slices.Contains(defined, o.Resource.GroupResource().String()) && len(o.GetOwnerReferences()) == 0
		return !isRoot && !slices.ContainsFunc(custom, func(c kube.Object) bool { return c.GetUID() == o.GetUID() })
	})
	if len(chosen) == 0 {
		return nil
	}
	if _, h.survivors, err = scope.These(ctx, chosen); len(h.survivors) > 0 {
		return fmt.Errorf("%s has not gone", h.survivors[0])
	}
	return err
}
