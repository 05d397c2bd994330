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
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/verdict"
)

// readiness says, for each kind that has a rule, what an object still lacks. An error means never.
var readiness = map[string]func(kube.Object) (string, error){
	"statefulsets.apps": func(o kube.Object) (string, error) {
		want := o.Number("spec", "replicas")
		updated := want - o.Number("spec", "updateStrategy", "rollingUpdate", "partition")
		if o.Text("spec", "updateStrategy", "type") == "OnDelete" {
			updated = 0
		}
		return rollout(o, want, updated, "replicas", "readyReplicas", "updatedReplicas"), nil
	},
	"deployments.apps": func(o kube.Object) (string, error) {
		want := o.Number("spec", "replicas")
		return rollout(o, want, want, "replicas", "availableReplicas", "updatedReplicas"), nil
	},
	"daemonsets.apps": func(o kube.Object) (string, error) {
		want := o.Number("status", "desiredNumberScheduled")
		return rollout(o, want, want, "currentNumberScheduled", "numberReady", "updatedNumberScheduled"), nil
	},
	"jobs.batch": func(o kube.Object) (string, error) {
		if lacks(o, "Failed", "True") == "" {
			return "", verdict.Fail("%s has failed", o)
		}
		return lacks(o, "Complete", "True"), nil
	},
	"pods": func(o kube.Object) (string, error) {
		switch corev1.PodPhase(o.Text("status", "phase")) {
		case corev1.PodSucceeded:
			return "", nil
		case corev1.PodFailed:
			return "", verdict.Fail("%s has failed", o)
		}
		return lacks(o, "Ready", "True"), nil
	},
	"persistentvolumeclaims": func(o kube.Object) (string, error) {
		if phase := o.Text("status", "phase"); phase != string(corev1.ClaimBound) {
			return phase + ", not Bound", nil
		}
		return "", nil
	},
	"customresourcedefinitions.apiextensions.k8s.io": func(o kube.Object) (string, error) {
		return lacks(o, "Established", "True"), nil
	},
}

func hasRule(o kube.Object) bool {
	return isCustom(o) || readiness[o.Resource.GroupResource().String()] != nil
}

func waitRank(o kube.Object) int {
	if isCustom(o) {
		return 1
	}
	return 0
}

// rollout reads a controller's status, given the names of its counts.
func rollout(o kube.Object, want, wantUpdated int64, existing, ready, updated string) string {
	count := func(field string) int64 { return o.Number("status", field) }
	switch {
	case count("observedGeneration") < o.GetGeneration():
		return "its controller has not seen it"
	case count(ready) < want:
		return fmt.Sprintf("%d of %d pods are ready", count(ready), want)
	case count(updated) < wantUpdated:
		return fmt.Sprintf("%d of %d pods are up to date", count(updated), wantUpdated)
	case count(existing) > want:
		return fmt.Sprintf("%d pods are left, of which it wants %d", count(existing), want)
	}
	return ""
}

// lacks says how an object's condition differs from a status, or "" if it does not.
func lacks(o kube.Object, condition, status string) string {
	var others []string
	for _, c := range o.Items("status", "conditions") {
		if !strings.EqualFold(c.Text("type"), condition) {
			others = append(others, c.Text("type"))
			continue
		}
		if seen := c.Number("observedGeneration"); seen != 0 && seen < o.GetGeneration() {
			return condition + " is about an earlier generation"
		}
		if strings.EqualFold(c.Text("status"), status) {
			return ""
		}
		return strings.TrimSpace(fmt.Sprintf("%s is %s %s %s", condition, c.Text("status"), c.Text("reason"), c.Text("message")))
	}
	if len(others) == 0 {
		return "it has no condition " + condition
	}
	return fmt.Sprintf("it has no condition %s, only %s", condition, strings.Join(others, ", "))
}

func (t *Tenancy) awaitReady(ctx context.Context, objects []kube.Object) error {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool {
		return !hasRule(o) || o.Is("persistentvolumeclaims") && t.bindsLate(ctx, o)
	})
	if len(objects) == 0 {
		return nil
	}
	// Custom resources come last, so that an operator of the same deployment is running by the time that they are judged.
	slices.SortStableFunc(objects, func(a, b kube.Object) int { return cmp.Compare(waitRank(a), waitRank(b)) })
	blocking := obstacles{client: t.Kube.Typed, passing: map[string]bool{}, owned: t.podsOwnedBy}
	custom := customWait{home: t}
	err := t.record.Await(ctx, t.config.Ready, "the deployment to be ready", func(ctx context.Context) (string, error) {
		for len(objects) > 0 {
			o, err := t.Kube.Get(ctx, objects[0].Resource, objects[0].GetNamespace(), objects[0].GetName())
			if apierrors.IsNotFound(err) {
				return "", verdict.Fail("%s was deleted", objects[0])
			}
			if err != nil {
				return "", err
			}
			var missing string
			if isCustom(o) {
				missing, err = custom.missing(ctx, o)
			} else {
				missing, err = readiness[o.Resource.GroupResource().String()](o)
			}
			if err != nil {
				return "", err
			}
			if missing != "" {
				why, err := blocking.look(ctx, objects, time.Now())
				return strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", o, missing, why), "; "), err
			}
			objects = objects[1:]
		}
		return "", nil
	})
	if err == nil || errors.Is(err, context.Cause(t.record.Halted())) {
		return err
	}
	return t.WithDiagnosis(ctx, err, objects)
}

// bindsLate reports whether a claim binds only when a pod uses it, so that the pod is what to wait for.
func (t *Tenancy) bindsLate(ctx context.Context, claim kube.Object) bool {
	class, err := t.Kube.Typed.StorageV1().StorageClasses().Get(ctx, claim.Text("spec", "storageClassName"), metav1.GetOptions{})
	return err == nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// WaitFor waits until an object exists and has a condition.
func (t *Tenancy) WaitFor(ctx context.Context, ref, condition string, within time.Duration) error {
	name, status, _ := strings.Cut(condition, "=")
	if status == "" {
		status = "True"
	}
	r, err := t.parseRef(ctx, ref)
	if err != nil {
		return err
	}
	return t.WithDiagnosis(ctx, t.record.Await(ctx, within, ref+" to be "+condition, func(ctx context.Context) (string, error) {
		o, found, err := t.find(ctx, r)
		if !found {
			return "it does not exist", err
		}
		return lacks(o, name, status), nil
	}), nil)
}

// WaitReady waits until objects that exist are ready.
func (t *Tenancy) WaitReady(ctx context.Context, refs ...string) error {
	objects, err := t.Objects(ctx, refs)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if !hasRule(o) {
			return verdict.Refuse("Treacle has no rule for when a %s is ready; wait for one of its conditions", o.GetKind())
		}
	}
	return t.awaitReady(ctx, objects)
}
