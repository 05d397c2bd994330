package tenancy

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
)

const (
	obstaclesEvery = time.Second
	// hopelessAfter is how long an obstacle may last. An operator of the same deployment may yet make the class.
	hopelessAfter = 10 * time.Second
)

// passingPullError matches the failures of a pull that the kubelet's next attempt may well not meet.
var passingPullError = regexp.MustCompile(`(?i)too ?many ?requests|rate limit|qps|timeout|timed out|deadline|reset by peer|\bEOF\b|\b(429|50[0-4]) [a-z]`)

// obstacles looks for what keeps a deployment from becoming ready, and tells which of those waiting cannot mend.
type obstacles struct {
	client kubernetes.Interface
	owned  func(context.Context, kube.Object) ([]*corev1.Pod, error) // the pods of a custom resource

	looked  time.Time
	reason  string               // of the first pod that is not ready
	since   map[string]time.Time // when each lasting obstacle was first seen
	passing map[string]bool      // the images whose pull has failed in a way that may pass
}

// look returns why the objects' pods are not ready, and an error once they never will be.
func (b *obstacles) look(ctx context.Context, objects []kube.Object, now time.Time) (string, error) {
	if now.Sub(b.looked) < obstaclesEvery {
		return b.reason, nil
	}
	b.looked = now
	b.reason = ""
	lasting := map[string]string{}
	for _, o := range objects {
		if err := b.inspect(ctx, o, lasting); err != nil {
			return "", err
		}
	}
	since := map[string]time.Time{}
	for key, why := range lasting {
		if since[key] = b.since[key]; since[key].IsZero() {
			since[key] = now
		}
		if now.Sub(since[key]) >= hopelessAfter {
			return "", verdict.Fail("it cannot succeed: %s", why)
		}
		b.reason = why
	}
	b.since = since
	return b.reason, nil
}

func (b *obstacles) inspect(ctx context.Context, o kube.Object, lasting map[string]string) error {
	if o.Is("persistentvolumeclaims") {
		return b.inspectClaim(ctx, o.GetNamespace(), o.GetName(), lasting)
	}
	pods, err := b.podsOf(ctx, o)
	for _, pod := range pods {
		if kube.Ready(&pod) || pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded {
			continue
		}
		if b.reason == "" {
			b.reason = fmt.Sprintf("pod %s is %s", pod.Name, kube.Condition(&pod))
		}
		b.inspectImages(o, &pod, lasting)
		for _, claim := range kube.Claims(&pod) {
			if pod.Spec.NodeName == "" && err == nil {
				err = b.inspectClaim(ctx, pod.Namespace, claim, lasting)
			}
		}
	}
	return err
}

func (b *obstacles) podsOf(ctx context.Context, o kube.Object) ([]corev1.Pod, error) {
	if isCustom(o) {
		owned, err := b.owned(ctx, o)
		pods := make([]corev1.Pod, len(owned))
		for i, pod := range owned {
			pods[i] = *pod
		}
		return pods, err
	}
	if o.GetNamespace() == "" {
		return nil, nil
	}
	selector, _, _ := unstructured.NestedStringMap(o.Object, "spec", "selector", "matchLabels")
	list, err := b.client.CoreV1().Pods(o.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: labels.Set(selector).String()})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", o, err)
	}
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		c := kube.ControllerOf(&pod)
		return c.Kind.Kind != o.GetKind() || c.Name != o.GetName()
	}), nil
}

// inspectImages passes over an image that the object no longer names, since a roll is about to replace that pod.
func (b *obstacles) inspectImages(o kube.Object, pod *corev1.Pod, lasting map[string]string) {
	spec := []string{"spec", "template", "spec"}
	if o.Is("pods") {
		spec = spec[:1]
	}
	var images []string
	for _, list := range []string{"containers", "initContainers"} {
		for _, c := range o.Items(slices.Concat(spec, []string{list})...) {
			images = append(images, c.Text("image"))
		}
	}
	if isCustom(o) { // Only its spec counts, since its status may name an earlier image.
		images = manifest.Images([]manifest.Object{{Unstructured: &unstructured.Unstructured{Object: map[string]any{"spec": o.Object["spec"]}}}})
	}
	containers := kube.Containers(pod)
	for _, status := range kube.Statuses(pod) {
		waiting, i := status.State.Waiting, slices.IndexFunc(containers, kube.ContainerNamed(status.Name))
		if waiting == nil || i < 0 || !slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason) {
			continue
		}
		image := containers[i].Image
		if passingPullError.MatchString(strings.ReplaceAll(waiting.Message, image, "")) {
			b.passing[image] = true
		}
		if slices.Contains(images, image) && !b.passing[image] {
			lasting["image "+image] = fmt.Sprintf("pod %s cannot get the image %s (%s)", pod.Name, image, waiting.Reason)
		}
	}
}

// inspectClaim finds a claim whose class does not exist, unless a volume that was made by hand has that class.
func (b *obstacles) inspectClaim(ctx context.Context, namespace, name string, lasting map[string]string) error {
	claim, err := b.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return kube.IgnoreGone(err)
	}
	class := ptr.Deref(claim.Spec.StorageClassName, "")
	if class == "" || claim.Spec.VolumeName != "" {
		return nil
	}
	classes, err := b.client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the storage classes: %w", err)
	}
	var names []string
	for _, c := range classes.Items {
		names = append(names, c.Name)
	}
	if slices.Contains(names, class) {
		return nil
	}
	volumes, err := b.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the volumes: %w", err)
	}
	if !slices.ContainsFunc(volumes.Items, func(v corev1.PersistentVolume) bool { return v.Spec.StorageClassName == class }) {
		lasting["class "+class] = fmt.Sprintf("claim %s wants the storage class %q, and there is no such class%s", name, class, suggest.Among(class, names))
	}
	return nil
}
