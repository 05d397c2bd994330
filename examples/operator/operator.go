// Package operator is a small operator with something to get wrong. Its tests show how Treacle
// catches three mistakes that real operators have made with claims.
//
// It deletes the claims that a StatefulSet leaves behind when it scales down, except ordinal 0's.
// It also hands the volume of a claim annotated with [HandTo] over to a new claim of that name.
package operator

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// HandTo is the annotation that marks a temporary claim. Its value names the final one.
const HandTo = "example.com/hand-to"

// A Bug is a mistake that the operator can be told to make.
type Bug int

// The bugs.
const (
	None             Bug = iota
	DeletesLiveClaim     // counts ordinals from 1
	LeavesOrphans        // knows only of the first claim template
	HandsOverEarly       // deletes the temporary claim once the final one exists
)

// An Operator manages one namespace.
type Operator struct {
	Client    kubernetes.Interface
	Namespace string
	Bug       Bug
}

// Run reconciles until ctx ends, and passes each failure to log before it tries again.
func (o Operator) Run(ctx context.Context, log func(error)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := o.reconcile(ctx); err != nil && ctx.Err() == nil {
			log(err)
		}
	}, 300*time.Millisecond)
}

func (o Operator) claims() typedcorev1.PersistentVolumeClaimInterface {
	return o.Client.CoreV1().PersistentVolumeClaims(o.Namespace)
}

func (o Operator) reconcile(ctx context.Context) error {
	// Claims are listed first: one made by a scale-up must not be judged by the older size.
	claims, err := o.claims().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	sets, err := o.Client.AppsV1().StatefulSets(o.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, claim := range claims.Items {
		if claim.DeletionTimestamp != nil {
			continue
		}
		if claim.Annotations[HandTo] != "" {
			err = errors.Join(err, o.handOver(ctx, claim))
		}
		for _, set := range sets.Items {
			if o.surplus(set, claim.Name) {
				err = errors.Join(err, o.delete(ctx, claim))
			}
		}
	}
	return err
}

func (o Operator) surplus(set appsv1.StatefulSet, claim string) bool {
	templates, wanted := set.Spec.VolumeClaimTemplates, int(*set.Spec.Replicas)
	switch o.Bug {
	case LeavesOrphans:
		templates = templates[:min(1, len(templates))]
	case DeletesLiveClaim:
		wanted--
	}
	for _, template := range templates {
		suffix, ours := strings.CutPrefix(claim, template.Name+"-"+set.Name+"-")
		if ordinal, err := strconv.Atoi(suffix); ours && err == nil {
			return ordinal > 0 && ordinal >= wanted
		}
	}
	return false
}

// handOver takes one step each time: make the final claim, point the volume at it, and when it is
// bound delete the temporary one. Any sooner, the provisioner may take the volume for abandoned.
func (o Operator) handOver(ctx context.Context, temporary corev1.PersistentVolumeClaim) error {
	name := temporary.Annotations[HandTo]
	final, err := o.claims().Get(ctx, name, metav1.GetOptions{})
	switch {
	case temporary.Status.Phase == corev1.ClaimPending:
		return nil
	case apierrors.IsNotFound(err):
		final = &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: temporary.Spec}
		_, err = o.claims().Create(ctx, final, metav1.CreateOptions{})
		return err
	case err != nil:
		return err
	case final.Status.Phase == corev1.ClaimBound || o.Bug == HandsOverEarly:
		return o.delete(ctx, temporary)
	}
	volume, err := o.Client.CoreV1().PersistentVolumes().Get(ctx, temporary.Spec.VolumeName, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("handing %s over: %w", temporary.Name, err)
	}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Kind: "PersistentVolumeClaim", Namespace: o.Namespace, Name: name, UID: final.UID}
	_, err = o.Client.CoreV1().PersistentVolumes().Update(ctx, volume, metav1.UpdateOptions{})
	return err
}

func (o Operator) delete(ctx context.Context, claim corev1.PersistentVolumeClaim) error {
	return o.claims().Delete(ctx, claim.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(claim.UID))})
}
