package existing

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/treacle-test/treacle/internal/kube"
)

func TestAFullNodeTakesTheHelperAndEvictsNobody(t *testing.T) {
	for _, c := range []struct{ full, class, offers, complaint string }{
		{"", "", "[50m 64Mi]", ""},
		{"cpu", "", "[50m 64Mi 0 64Mi]", ""},
		{"memory cpu", "", "[50m 64Mi 50m 0 0 0]", ""},
		{"pods", "", "[50m 64Mi]", "--helper-priority-class"},
		{"", "important", "[50m 64Mi]", ""},
	} {
		api := fake.NewClientset()
		var offers []string
		api.PrependReactor("create", "pods", func(a clienttesting.Action) (bool, runtime.Object, error) {
			pod := a.(clienttesting.CreateAction).GetObject().(*corev1.Pod)
			requests := pod.Spec.Containers[0].Resources.Requests
			offers = append(offers, requests.Cpu().String(), requests.Memory().String())
			if pod.Spec.PriorityClassName != c.class {
				t.Errorf("%+v: the pod has the class %q", c, pod.Spec.PriorityClassName)
			}
			pod.Name = fmt.Sprint("helper-", len(offers))
			pod.Status = admit(requests, c.full)
			return false, nil, nil
		})
		cluster := &Cluster{Kube: &kube.Client{Typed: api}, Config: Config{PriorityClass: c.class}, namespace: "helpers"}
		_, err := cluster.startPod(t.Context(), "worker")
		if fmt.Sprint(offers) != c.offers || (err != nil) != (c.complaint != "") || !strings.Contains(fmt.Sprint(err), c.complaint) {
			t.Errorf("%+v: offered %v: %v", c, offers, err)
		}
	}
}

// admit is a kubelet that has none left of some resources.
func admit(requests corev1.ResourceList, full string) corev1.PodStatus {
	for name := range strings.FieldsSeq(full) {
		if asked := requests[corev1.ResourceName(name)]; name == "pods" || !asked.IsZero() {
			return corev1.PodStatus{Phase: corev1.PodFailed, Reason: "OutOf" + name}
		}
	}
	return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: container, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}}
}
