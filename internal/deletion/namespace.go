package deletion

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/treacle-test/treacle/internal/kube"
)

// AwaitsOnlyKubernetes reports whether an object is a deleted namespace that holds nothing, and that nothing holds.
// Kubernetes asks for every kind in turn before it removes one, which takes long on a starved control plane.
func AwaitsOnlyKubernetes(ctx context.Context, c *kube.Client, o kube.Object) bool {
	if !o.Is("namespaces") || o.GetDeletionTimestamp() == nil || len(o.GetFinalizers())+len(namespaceObstacles(o)) > 0 {
		return false
	}
	contents, err := Contents(ctx, c, o.GetName())
	return err == nil && len(contents) == 0
}

// namespaceObstacles gives what a namespace itself says about why it has not gone.
func namespaceObstacles(o kube.Object) (why []string) {
	finalizers, _, _ := unstructured.NestedStringSlice(o.Object, "spec", "finalizers")
	for _, name := range slices.DeleteFunc(finalizers, func(name string) bool { return name == string(corev1.FinalizerKubernetes) }) {
		why = append(why, "its spec has the finalizer "+name)
	}
	for _, condition := range o.Items("status", "conditions") {
		if condition.Text("status") == string(corev1.ConditionTrue) {
			why = append(why, condition.Text("message"))
		}
	}
	return why
}
