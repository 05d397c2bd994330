package tenancy

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/treacle-test/treacle/framework/internal/pulls"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// policyBudget is how long the API server gets to put an admission policy in force. It looks for new ones every second.
const policyBudget = 30 * time.Second

// pullPolicy is the tenant's admission policy for loaded images. Teardown deletes it like anything else that was deployed.
type pullPolicy struct {
	mu      sync.Mutex
	covers  []string // the images and the namespaces that it was last written for
	pending bool     // It has been written, and not yet seen to work.

	noted sync.Map // the pods that have been reported, by UID
}

func (t *Tenancy) loaded() pulls.Loaded {
	if t.config.Images == nil {
		return nil
	}
	return pulls.Of(t.config.Images())
}

// UseLoadedImages changes an object that is about to be written, so that its pods use the images that have been loaded
// and do not pull them. It also sees to the pods that an operator will make of it.
func (t *Tenancy) UseLoadedImages(ctx context.Context, o *unstructured.Unstructured) error {
	loaded := t.loaded()
	if len(loaded) == 0 {
		return nil
	}
	if images := loaded.Mend(o); len(images) > 0 {
		t.noteMended(kube.Object{Unstructured: o}.String(), images)
	}
	if err := t.CoverPulls(ctx); err != nil || !deletion.Custom(o.GroupVersionKind().Group) {
		return err
	}
	return t.awaitPullPolicy(ctx, loaded) // An operator that is running makes its pods at once.
}

func (t *Tenancy) noteMended(what string, images []string) {
	t.record.Event(report.EventDeploy, "%s uses the loaded image %s: its imagePullPolicy is IfNotPresent in place of Always", what, strings.Join(images, " and "))
}

// CoverPulls has the API server mend the pull policy of new pods in the tenant's namespaces, if it can.
func (t *Tenancy) CoverPulls(ctx context.Context) error {
	t.pulls.mu.Lock()
	defer t.pulls.mu.Unlock()
	loaded := t.loaded()
	namespaces := t.Owned()
	covers := slices.Concat([]string(loaded), namespaces)
	if len(loaded) == 0 || slices.Equal(covers, t.pulls.covers) {
		return nil
	}
	name := t.ID + "-loaded-images"
	err := t.writeAs(ctx, pulls.PolicyKind, loaded.Policy(name, namespaces))
	if err == nil {
		err = t.writeAs(ctx, pulls.BindingKind, pulls.Binding(name))
	}
	if err != nil && !meta.IsNoMatchError(err) { // Without the kind, notePulls reports the pods that needed it.
		return fmt.Errorf("writing the admission policy that has pods use the loaded images: %w", err)
	}
	t.pulls.covers = covers
	t.pulls.pending = err == nil
	return nil
}

// writeAs writes an object that has no namespace, in whichever version of its kind the cluster prefers.
func (t *Tenancy) writeAs(ctx context.Context, kind schema.GroupKind, object runtime.Object) error {
	mapping, err := t.Kube.Objects.RESTMapper().RESTMapping(kind)
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	o := kube.Object{Unstructured: &unstructured.Unstructured{Object: fields}, Resource: mapping.Resource}
	o.SetGroupVersionKind(mapping.GroupVersionKind)
	o.SetAnnotations(map[string]string{kube.OwnerKey: t.ID})
	return t.write(ctx, o, "")
}

func (t *Tenancy) awaitPullPolicy(ctx context.Context, loaded pulls.Loaded) error {
	t.pulls.mu.Lock()
	defer t.pulls.mu.Unlock()
	if !t.pulls.pending {
		return nil
	}
	err := t.record.Await(ctx, policyBudget, "the admission policy for loaded images to be in force", func(ctx context.Context) (string, error) {
		for _, namespace := range t.Owned() {
			pod, err := t.Kube.Typed.CoreV1().Pods(namespace).Create(ctx, loaded.Probe(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			switch {
			case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err): // The namespace has rules of its own.
			case err != nil:
				return err.Error(), nil
			case len(loaded.With(pod, corev1.PullAlways)) > 0:
				return "a new pod of " + namespace + " would still pull", nil
			}
		}
		return "", nil
	})
	if err != nil && t.record.Halted().Err() == nil {
		return verdict.Recast(report.Broken, err)
	}
	t.pulls.pending = false
	return err
}

// notePulls says, once for each pod, that the admission policy has changed it, or that nothing could.
func (t *Tenancy) notePulls(pod *corev1.Pod) {
	if _, noted := t.pulls.noted.LoadOrStore(pod.UID, true); noted || t.Foreign(pod.UID) {
		return
	}
	loaded := t.loaded()
	if images := loaded.With(pod, corev1.PullAlways); len(images) > 0 {
		t.record.WarnUnchecked("Pod %s pulls %s and does not use the loaded image, because it was made with imagePullPolicy: Always. "+
			"Treacle changes that in the test's own namespaces, on a cluster that serves MutatingAdmissionPolicy.", pod.Name, strings.Join(images, " and "))
	} else if images := loaded.With(pod, corev1.PullIfNotPresent); len(images) > 0 && pod.Annotations[pulls.MendedKey] != "" {
		t.noteMended("pod "+pod.Name, images)
	}
}
