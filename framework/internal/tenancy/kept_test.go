package tenancy

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/treacle-test/treacle/internal/kube"
)

func TestAStampShowsEditsAndNotAdditions(t *testing.T) {
	deployment := func(managers, available string) kube.Object {
		o := kube.Object{Unstructured: &unstructured.Unstructured{}, Resource: appsv1.SchemeGroupVersion.WithResource("deployments")}
		text := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator, managedFields: [` + managers + `]},
  spec: {replicas: 1}, status: {replicas: 1, updatedReplicas: 1, availableReplicas: ` + available + `}}`
		if err := yaml.Unmarshal([]byte(text), o.Unstructured); err != nil {
			t.Fatal(err)
		}
		return o
	}
	const ours = `{manager: treacle, operation: Update, fieldsV1: {"f:spec": {"f:replicas": {}, "f:paused": {}}}}`
	stamp := stampOf(deployment(ours, "1"))
	for want, now := range map[string]kube.Object{
		"":                                      deployment(ours+`, {manager: operator, operation: Update, fieldsV1: {"f:metadata": {}}}`, "1"),
		"deployments/operator has been edited":  deployment(`{manager: treacle, operation: Update, fieldsV1: {"f:spec": {"f:paused": {}}}}`, "1"),
		"deployments/operator is not ready":     deployment(ours, "0"),
		"deployments/operator has been deleted": {},
	} {
		if got := stamp.change(now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
