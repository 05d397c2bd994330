package framework

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/verdict"
)

// ErrNotFound matches the error for an object that was named, as for [Fixture.Get], and does not exist.
var ErrNotFound = tenancy.ErrNotFound

// Get reads an object. As with kubectl, ref is "statefulset/etcd", "pvc/data-etcd-0" or
// "cluster.example.com/main". It is looked for in the fixture's namespaces, unless it is written
// "namespace/kind/name".
func (f *Fixture) Get(ctx context.Context, ref string) (*unstructured.Unstructured, error) {
	o, err := f.home.Object(ctx, ref)
	return o.Unstructured, err
}

// Patch changes an object by a patch in YAML or JSON, and waits for nothing. A list is a JSON patch. A map
// is merged: strategically for a built-in kind, as by `kubectl patch`. Teardown does not undo a patch.
func (f *Fixture) Patch(ctx context.Context, ref, patch string) error {
	return f.home.Patch(ctx, ref, patch)
}

// Scale sets the replicas of a StatefulSet or of an owner, and waits until that many are ready and no others are left.
// An owner is a Deployment, or a custom resource that has a scale subresource.
func (f *Fixture) Scale(ctx context.Context, set Target, replicas int) error {
	t := set.choice
	if t.Set+t.Owner == "" || t.Ordinal != nil || t.Narrowed() {
		return verdict.Refuse("only a whole StatefulSet or owner can be scaled, not %s; patch anything else", set)
	}
	if err := f.home.Scale(ctx, t.Ref(), replicas); err != nil || t.Owner == "" || replicas == 0 {
		return err
	}
	return t.WaitReady(ctx, f.settings.ready) // An operator may count a member before it has a pod.
}

// Delete deletes the fixture's objects while any faults are still on. It waits for them, for what they
// own, and for the volumes and directories of claims among those. If that takes longer than within, the
// error is dirty and says what holds each survivor.
func (f *Fixture) Delete(ctx context.Context, within time.Duration, refs ...string) error {
	return f.teardown.Delete(ctx, within, refs...)
}

// WaitFor waits until an object exists and has a condition, written "Ready" or "Degraded=False".
// See [Fixture.Get] for how to name the object.
func (f *Fixture) WaitFor(ctx context.Context, ref, condition string, within time.Duration) error {
	return f.home.WaitFor(ctx, ref, condition, within)
}

// WaitField waits until an object exists and a field of it, written as a JSONPath such as ".status.phase", has a value.
func (f *Fixture) WaitField(ctx context.Context, ref, field, value string, within time.Duration) error {
	return f.home.WaitField(ctx, ref, field, value, within)
}

// WaitReady waits until objects are ready by the rules of [Fixture.Deploy], whoever made them. They must exist.
func (f *Fixture) WaitReady(ctx context.Context, refs ...string) error {
	return f.home.WaitReady(ctx, refs...)
}

// WaitGone waits until an object does not exist. See [Fixture.Get] for how to name it.
//
// It fails if there is no sign that the object ever existed. The fixture knows of its pods and their claims,
// of what it has deployed or read, and of whatever has an event.
func (f *Fixture) WaitGone(ctx context.Context, ref string, within time.Duration) error {
	return f.home.WaitGone(ctx, ref, within)
}
