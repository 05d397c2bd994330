package tenancy

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// reference is a parsed "kind/name".
type reference struct {
	kind       kube.Kind
	namespaces []string // where to look
	name       string
}

func (t *Tenancy) parseRef(ctx context.Context, ref string) (reference, error) {
	parts := strings.Split(strings.TrimSpace(ref), "/")
	r := reference{namespaces: t.Visible(), name: parts[len(parts)-1]}
	if len(parts) == 3 {
		r.namespaces = parts[:1]
		parts = parts[1:]
	}
	if len(parts) != 2 || r.name == "" {
		return r, verdict.Refuse("%q names no object; write kind/name, such as statefulset/etcd", ref)
	}
	catalogue, err := t.Kube.Discover(ctx)
	if err != nil {
		return r, err
	}
	if r.kind, err = catalogue.Find(parts[0]); !r.kind.Namespaced {
		r.namespaces = []string{""}
	}
	return r, err
}

func (t *Tenancy) find(ctx context.Context, r reference) (kube.Object, bool, error) {
	for _, namespace := range r.namespaces {
		if o, err := t.Kube.Get(ctx, r.kind.Resource, namespace, r.name); !apierrors.IsNotFound(err) {
			if err == nil {
				t.Seen.noteObject(o)
			}
			return o, err == nil, err
		}
	}
	return kube.Object{}, false, nil
}

// Object reads the object that ref names.
func (t *Tenancy) Object(ctx context.Context, ref string) (kube.Object, error) {
	r, err := t.parseRef(ctx, ref)
	if err != nil {
		return kube.Object{}, err
	}
	o, found, err := t.find(ctx, r)
	if found || err != nil {
		return o, err
	}
	var names []string
	for _, namespace := range r.namespaces {
		others, _ := t.Kube.List(ctx, r.kind.Resource, namespace) // only for the hint
		for _, other := range others {
			names = append(names, other.GetName())
		}
	}
	kind, _, _ := strings.Cut(ref, "/"+r.name)
	return o, notFound{verdict.NoSuch(kind, r.name, names)}
}

// ErrNotFound matches the error for an object that was named, and does not exist.
var ErrNotFound = errors.New("the object does not exist")

type notFound struct{ error }

func (e notFound) Unwrap() error        { return e.error }
func (e notFound) Is(target error) bool { return target == ErrNotFound }

// Objects reads several.
func (t *Tenancy) Objects(ctx context.Context, refs []string) ([]kube.Object, error) {
	objects := make([]kube.Object, len(refs))
	for i, ref := range refs {
		var err error
		if objects[i], err = t.Object(ctx, ref); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// Patch changes an object by a patch in YAML or JSON.
func (t *Tenancy) Patch(ctx context.Context, ref, patch string) error {
	data, err := yaml.YAMLToJSONStrict([]byte(patch))
	if err != nil {
		return verdict.Refuse("the patch for %s: %w", ref, err)
	}
	o, err := t.Object(ctx, ref)
	if err != nil {
		return err
	}
	style := types.StrategicMergePatchType
	if data[0] == '[' {
		style = types.JSONPatchType
	} else if deletion.Custom(o.Resource.Group) {
		style = types.MergePatchType
	}
	if _, err := t.Kube.For(o).Patch(ctx, o.GetName(), style, data, metav1.PatchOptions{FieldValidation: metav1.FieldValidationStrict}); err != nil {
		return fmt.Errorf("patching %s: %w", o, inputError(err))
	}
	t.record.Event(report.EventStep, "patched %s", o)
	return nil
}

// Scale sets the replicas of a StatefulSet, a Deployment or a custom resource, and waits until it is ready at that size.
func (t *Tenancy) Scale(ctx context.Context, ref string, replicas int) error {
	o, err := t.Object(ctx, ref)
	if err != nil {
		return err
	}
	before := o
	var subresource []string
	if isCustom(o) {
		subresource = []string{"scale"}
		if before.Unstructured, err = t.scaleOf(ctx, o); err != nil {
			return err
		}
	}
	if before.Unstructured == nil || !isCustom(o) && (!hasRule(o) || !o.Has("spec", "replicas")) {
		return verdict.Refuse("%s cannot be scaled: it is no StatefulSet, Deployment or custom resource with a scale subresource; patch it", o)
	}
	patch := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
	if _, err := t.Kube.For(o).Patch(ctx, o.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...); err != nil {
		return fmt.Errorf("scaling %s: %w", o, inputError(err))
	}
	t.record.Event(report.EventScale, "scaling %s from %d to %d", o, before.Number("spec", "replicas"), replicas)
	return t.awaitReady(ctx, []kube.Object{o})
}

// WaitField waits until a JSONPath of an object has a value.
func (t *Tenancy) WaitField(ctx context.Context, ref, field, value string, within time.Duration) error {
	path, err := kube.FieldPath(field)
	if err != nil {
		return verdict.Refuse("%w", err)
	}
	return t.Await(ctx, within, fmt.Sprintf("%s of %s to be %q", field, ref, value), func(ctx context.Context) (string, error) {
		o, err := t.Object(ctx, ref)
		if errors.Is(err, ErrNotFound) {
			return "it does not exist", nil
		}
		if err != nil {
			return "", err
		}
		return kube.FieldDiffers(o.Object, path, value), nil
	})
}
