package memsite

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func TestAPodThatWentBeforeItsDecisionIsNoFailure(t *testing.T) {
	client, err := kube.Connect(Serve(t), "")
	insist.OK(t, err)
	h := newHelper(t.Context(), client.Typed.CoreV1())
	pods := h.api.Pods("shop")
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "task"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}}
	_, err = pods.Create(t.Context(), pod, metav1.CreateOptions{})
	insist.OK(t, err, h.Mark("shop", nil))
	var start protocol.Start
	insist.OK(t, h.Next(protocol.None{}, &start), pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
	insist.OK(t, h.Decide(protocol.Decision{ContainerID: start.ContainerID}, nil))
}
