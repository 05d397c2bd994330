package nodes

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/treacle-test/treacle/internal/wait"
)

// A question to a node's old address is never answered, and one through a busy API server is answered late.
// Each that runs out of time therefore gives the next twice as long.
const (
	leastPatience = 2 * time.Second
	mostPatience  = 16 * time.Second
)

// awaitReady waits until a node is ready, and the API server reaches its kubelet.
func awaitReady(ctx context.Context, api typed.CoreV1Interface, name string, budget time.Duration) error {
	patience := leastPatience
	return wait.For(ctx, budget, "node "+name+" to be ready", func(ctx context.Context) (string, error) {
		n, err := api.Nodes().Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if !slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			return "it is not ready", nil
		}
		// The status may date from before the outage, and a node that has restarted may have another address.
		reach, cancel := wait.Within(ctx, patience)
		defer cancel()
		if err := api.RESTClient().Get().Resource("nodes").Name(name).SubResource("proxy", "healthz").Do(reach).Error(); err != nil {
			if reach.Err() != nil {
				patience = min(2*patience, mostPatience)
			}
			return "its kubelet does not answer: " + err.Error(), nil //nolint:nilerr // That is what is waited for.
		}
		return "", nil
	})
}
