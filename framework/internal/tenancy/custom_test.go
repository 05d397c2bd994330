package tenancy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/treacle-test/treacle/internal/kube"
)

func herd(t *testing.T, fields string) kube.Object {
	t.Helper()
	o := kube.Object{Unstructured: &unstructured.Unstructured{}}
	if err := yaml.Unmarshal([]byte("{apiVersion: a.example/v1, kind: Herd, metadata: {name: main, generation: 2}, "+fields+"}"), o.Unstructured); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestWhatACustomResourceLacks(t *testing.T) {
	const ready = `conditions: [{type: Ready, status: "True"}]`
	pending := []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "p"}}}
	leaving := []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "p", DeletionTimestamp: new(metav1.Now())}}}
	for _, c := range []struct {
		status, scale, want string
		pods                []*corev1.Pod
	}{
		{status: ready, want: "<> <nil>"},
		{status: "observedGeneration: 2", want: "<> <nil>"},
		{status: "conditions: odd, observedGeneration: 2", want: "<> <nil>"},
		{status: ready, scale: "spec: {replicas: 2}, status: {replicas: 2}", want: "<> <nil>"},
		{status: ready, scale: "spec: {replicas: 2}, status: {replicas: 3}", want: "has 3 replicas, and wants 2"},
		{status: ready + ", observedGeneration: 1", want: "observed generation is 1"},
		{status: `conditions: [{type: Ready, status: "True", observedGeneration: 1}]`, want: "earlier generation"},
		{status: `conditions: [{type: Ready, status: "False", message: no primary}]`, want: "no primary"},
		{status: `conditions: [{type: Reconciling, status: "True", message: busy}]`, want: "busy"},
		{status: `conditions: [{type: Stalled, status: "True", message: bad size}]`, want: "<> herd main has stalled: bad size"},
		{status: ready, pods: pending, want: "pod p is not ready"},
		{status: ready, pods: leaving, want: "pod p is being deleted"},
	} {
		s := customState{Object: herd(t, "status: {"+c.status+"}"), pods: c.pods}
		if c.scale != "" {
			s.scale = herd(t, c.scale).Unstructured
		}
		missing, err := s.missing()
		if got := fmt.Sprintf("<%s> %v", missing, err); !strings.Contains(got, c.want) || s.silent() {
			t.Errorf("%s: got %s, want %s; silent: %t", c.status, got, c.want, s.silent())
		}
	}
	if !(customState{Object: herd(t, "status: {phase: New}")}).silent() {
		t.Error("an object with no condition and no pod counts as taken on")
	}
}

func TestAChangeRenewsTheAllowanceForSilence(t *testing.T) {
	var w customWait
	o := herd(t, "")
	start := time.Now()
	w.quietFor(o, start)
	if got := w.quietFor(o, start.Add(time.Second)); got != time.Second {
		t.Errorf("quiet for %s of 1s", got)
	}
	o.SetResourceVersion("2")
	if got := w.quietFor(o, start.Add(2*time.Second)); got != 0 {
		t.Errorf("quiet for %s after a change", got)
	}
}
