// Package pulls keeps pods from pulling an image that has been loaded into their node. It asks nothing of a cluster.
package pulls

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kind/imagename"
	"github.com/treacle-test/treacle/internal/kube"
)

const policyField = "imagePullPolicy"

// Loaded is every spelling of the loaded images, sorted.
type Loaded []string

// Of takes the images by name.
func Of(images map[string]string) (loaded Loaded) {
	for ref := range maps.Keys(images) {
		loaded = append(loaded, imagename.Spellings(ref)...)
	}
	slices.Sort(loaded)
	return slices.Compact(loaded)
}

// Mend makes the pull policy IfNotPresent wherever an object would always pull a loaded image, and returns those images.
// In a custom resource it changes only a policy that is written beside the image, since the kind may have no such field.
func (l Loaded) Mend(o *unstructured.Unstructured) (mended []string) {
	builtIn := !deletion.Custom(o.GroupVersionKind().Group)
	var visit func(key string, value any)
	visit = func(key string, value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				visit(key, item)
			}
		case map[string]any:
			container := key == "containers" || key == "initContainers"
			if builtIn && (key == "data" || key == "stringData" || key == "metadata") {
				return
			}
			if image := l.imageOf(value); image != "" {
				policy, _ := value[policyField].(string)
				if policy == string(corev1.PullAlways) || policy == "" && builtIn && container && isLatest(image) {
					value[policyField] = string(corev1.PullIfNotPresent)
					mended = append(mended, image)
				}
			}
			for key, inner := range value {
				visit(key, inner)
			}
		}
	}
	visit("", o.Object)
	slices.Sort(mended)
	return slices.Compact(mended)
}

func (l Loaded) imageOf(fields map[string]any) string {
	for _, key := range []string{"image", "imageName"} {
		if image, _ := fields[key].(string); slices.Contains(l, image) {
			return image
		}
	}
	return ""
}

// isLatest reports whether Always is the image's default.
func isLatest(image string) bool {
	full, _ := imagename.Full(image)
	return strings.HasSuffix(full, ":latest")
}

// With lists the loaded images that a pod has under a policy.
func (l Loaded) With(pod *corev1.Pod, policy corev1.PullPolicy) (images []string) {
	for _, c := range kube.Containers(pod) {
		if c.ImagePullPolicy == policy && slices.Contains(l, c.Image) && !slices.Contains(images, c.Image) {
			images = append(images, c.Image)
		}
	}
	return images
}
