package tenancy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Read reads all the sources, and learns their secrets.
func (t *Tenancy) Read(ctx context.Context, sources []manifest.Source) ([]manifest.Batch, error) {
	for _, source := range sources {
		t.record.Secrets.AddVariables(source.Vars())
	}
	batches, err := manifest.Batches(t.record.Showing(ctx), sources, t.ID)
	for _, batch := range batches {
		if batch.Release != nil {
			t.record.Secrets.Learn(batch.Release.Values)
		}
		for _, m := range batch.Objects { // A chart's Secret may show that a value is one, and never be applied.
			t.record.Secrets.Learn(m.Object)
		}
	}
	return batches, verdict.With(report.Refused, err)
}

// Deploy reads everything before anything is applied, and then deploys each batch once the one before it is ready.
func (t *Tenancy) Deploy(ctx context.Context, sources []manifest.Source) error {
	if err := t.record.Open(); err != nil {
		return err
	}
	batches, err := t.Read(ctx, sources)
	if err != nil {
		return err
	}
	for _, batch := range batches {
		if batch.Release != nil {
			err = t.Install(ctx, batch.Release)
		} else {
			err = t.applyAll(ctx, batch.Objects)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// applyAll applies objects, and waits until those that ask for it are ready.
func (t *Tenancy) applyAll(ctx context.Context, manifests []manifest.Object) error {
	start := time.Now()
	slices.SortStableFunc(manifests, func(a, b manifest.Object) int { return cmp.Compare(rank(a), rank(b)) })
	var awaited []kube.Object
	var names []string
	for _, m := range manifests {
		for _, warning := range m.Warnings {
			t.record.Event(report.EventWarning, "%v: %s", warning.Position, warning.Message)
		}
		o, err := t.apply(ctx, m, manifests)
		if err != nil {
			return m.Blame(err)
		}
		if isDefinition(m) { // its objects cannot be applied before this
			if err := t.awaitReady(ctx, []kube.Object{o}); err != nil {
				return err
			}
		}
		if m.Wait {
			awaited = append(awaited, o)
		}
		names = append(names, o.String())
	}
	if err := t.awaitReady(ctx, awaited); err != nil {
		return err
	}
	t.record.Event(report.EventDeploy, "deployed %s in %s", suggest.Few(names), record.Since(start))
	return nil
}

func isDefinition(m manifest.Object) bool { return m.GetKind() == "CustomResourceDefinition" }

// rank puts first what other objects need in order to be accepted.
func rank(m manifest.Object) int {
	switch {
	case m.GetKind() == "Namespace":
		return 0
	case isDefinition(m), m.GetKind() == "ServiceAccount":
		return 1
	case deletion.Custom(m.GroupVersionKind().Group):
		return 3
	}
	return 2
}

func (t *Tenancy) apply(ctx context.Context, m manifest.Object, batch []manifest.Object) (kube.Object, error) {
	mapping, err := t.mapping(ctx, m, batch)
	if err != nil {
		return kube.Object{}, err
	}
	o := kube.Object{Unstructured: m.Unstructured, Resource: mapping.Resource}
	for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field) // from `kubectl get -o yaml`
	}
	delete(o.Object, "status")
	if err := t.place(ctx, o, mapping.Scope.Name() == meta.RESTScopeNameNamespace); err != nil {
		return o, err
	}
	if o.Is("namespaces") && !slices.Contains(t.held(created), o.GetName()) {
		return o, nil // someone else's, so it stays as it is
	}
	if err := t.UseLoadedImages(ctx, o.Unstructured); err != nil {
		return o, err
	}
	// An operator's webhook may still be starting.
	return o, t.await(ctx, t.config.Ready, "it to be accepted", func(ctx context.Context) (string, error) {
		err := t.write(ctx, o, m.Release)
		if errors.Is(err, errGoing) || apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook") {
			return err.Error(), nil
		}
		return "", inputError(err)
	})
}

// await gives up when the test can no longer pass, except in teardown, where a release's hooks still have to run.
func (t *Tenancy) await(ctx context.Context, budget time.Duration, what string, look func(context.Context) (string, error)) error {
	if t.record.Open() != nil {
		return wait.For(ctx, budget, what, look)
	}
	return t.record.Await(ctx, budget, what, look)
}

// mapping finds an object's resource. Discovery can lag behind a definition in the same batch.
func (t *Tenancy) mapping(ctx context.Context, m manifest.Object, batch []manifest.Object) (mapping *meta.RESTMapping, err error) {
	kind := m.GroupVersionKind()
	defined := slices.ContainsFunc(batch, func(d manifest.Object) bool {
		o := kube.Object{Unstructured: d.Unstructured}
		return isDefinition(d) && o.Text("spec", "group") == kind.Group && o.Text("spec", "names", "kind") == kind.Kind
	})
	failure := t.await(ctx, kube.WriteBudget, "its kind", func(context.Context) (string, error) {
		mapping, err = t.Kube.Objects.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		switch {
		case !meta.IsNoMatchError(err):
			return "", err
		case defined:
			return err.Error(), nil
		}
		return "", verdict.Refuse("the cluster does not serve %s in %s; check the spelling, or deploy its CustomResourceDefinition first", kind.Kind, kind.GroupVersion())
	})
	return mapping, failure
}

// place gives an object its namespace, and makes sure that the fixture may write there.
func (t *Tenancy) place(ctx context.Context, o kube.Object, namespaced bool) error {
	if o.Is("namespaces") {
		return t.see(ctx, o.GetName())
	}
	if namespaced {
		o.SetNamespace(cmp.Or(o.GetNamespace(), t.ID))
		if err := t.see(ctx, o.GetNamespace()); err != nil {
			return err
		}
	} else {
		o.SetNamespace("")
	}
	if o.GetKind() == "ClusterRoleBinding" {
		subjects, _ := o.Object["subjects"].([]any)
		for _, subject := range subjects {
			if fields, ok := subject.(map[string]any); ok && fields["kind"] == "ServiceAccount" && fields["namespace"] == nil {
				fields["namespace"] = t.ID
			}
		}
	}
	if !slices.Contains(t.Owned(), o.GetNamespace()) {
		annotations := metav1.ObjectMeta{Annotations: o.GetAnnotations()}
		metav1.SetMetaDataAnnotation(&annotations, kube.OwnerKey, t.ID)
		o.SetAnnotations(annotations.Annotations)
	}
	return nil
}

// see adopts a namespace that a manifest names. Kubernetes' own are left alone: wrapping them would make
// the whole cluster depend on one test.
func (t *Tenancy) see(ctx context.Context, name string) error {
	if strings.HasPrefix(name, "kube-") {
		return nil
	}
	return t.Adopt(ctx, []string{name})
}

// write creates an object or, if it is the fixture's already, changes it. It is not cut short: an object
// that was made but not noted might never be deleted.
func (t *Tenancy) write(ctx context.Context, o kube.Object, release string) error {
	ctx, cancel := wait.Within(context.WithoutCancel(ctx), kube.WriteBudget)
	defer cancel()
	manager := client.FieldOwner("treacle")
	if release != "" {
		manager = helmManager
	}
	wanted := o.DeepCopy()
	err := t.Kube.Objects.Create(ctx, wanted, manager, client.FieldValidation(metav1.FieldValidationStrict))
	if apierrors.IsAlreadyExists(err) {
		if err = t.prepareChange(ctx, o, release); err == nil {
			wanted = o.DeepCopy()
			err = t.Kube.Objects.Apply(ctx, client.ApplyConfigurationFromUnstructured(wanted), manager, client.ForceOwnership)
		}
	}
	if err != nil {
		return err
	}
	o.Object = wanted.Object
	t.family.Add(o)
	t.Seen.noteObject(o)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !o.Is("namespaces") && !slices.ContainsFunc(t.deployed, func(d kube.Object) bool { return d.GetUID() == o.GetUID() }) {
		t.deployed = append(t.deployed, o)
	}
	if release != "" {
		t.releaseOf[o.GetUID()] = release
	}
	return nil
}

// helmManager is the name under which the helm command writes, so that it can take a release over with no conflict.
const helmManager = "helm"

// errGoing says that a write has to be tried again. A hook, for one, is deleted just before it is made.
var errGoing = errors.New("an earlier one of that name is still going or changing")

// prepareChange makes sure that an object which exists may be applied again.
func (t *Tenancy) prepareChange(ctx context.Context, o kube.Object, release string) error {
	existing, err := t.Kube.Get(ctx, o.Resource, o.GetNamespace(), o.GetName())
	if apierrors.IsNotFound(err) {
		return errGoing
	}
	if err == nil {
		err = t.mayChange(ctx, existing)
	}
	if err != nil || release == "" {
		return err
	}
	if err := t.mayTake(release, existing.GetUID()); err != nil {
		return err
	}
	if existing.GetDeletionTimestamp() != nil {
		return errGoing
	}
	// An upgrade removes the fields that the chart no longer has. Applying does that only for fields that were
	// applied, so those that came with the creation have to be handed over first.
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(existing.Unstructured, sets.New(helmManager), helmManager)
	if patch != nil {
		_, err = t.Kube.For(existing).Patch(ctx, existing.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{})
	}
	if apierrors.IsConflict(err) {
		return errGoing
	}
	return err
}

func (t *Tenancy) mayChange(ctx context.Context, existing kube.Object) error {
	if ours, err := t.Owns(ctx, existing); ours || err != nil {
		return err
	}
	owner := existing.GetAnnotations()[kube.OwnerKey]
	if owner == "" {
		return verdict.Refuse("it exists and is not this test's, so Treacle will not change or delete it; give yours another name")
	}
	if alive, err := t.alive(ctx, owner); err != nil || !alive {
		return err // a dead run's leftover can be taken over
	}
	return verdict.Refuse("it belongs to %s, which is still running; deploy it once for the suite, or give it a name of its own", owner)
}

// inputError marks the API server's objections to an object as refusals.
func inputError(err error) error {
	status, fromServer := errors.AsType[*apierrors.StatusError](err)
	// Server-side apply reports an unknown field as an internal error.
	unknownField := fromServer && strings.Contains(status.Error(), "field not declared in schema")
	if unknownField || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err) {
		return verdict.With(report.Refused, err)
	}
	return err
}
