// Package live finds the pods that a selector matches in a cluster.
package live

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/internal/selection"
)

// Pods returns every match that is not being deleted, by name, for [selection.Draw].
// resolve gives the real namespaces to look in for each that the selector names.
func Pods(ctx context.Context, client kubernetes.Interface, s selection.Selector, resolve func(namespace string) []string) ([]corev1.Pod, error) {
	nodeLabels := map[string]map[string]string{}
	if len(s.NodeLabels) > 0 {
		nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("listing nodes: %w", err)
		}
		for _, node := range nodes.Items {
			nodeLabels[node.Name] = node.Labels
		}
	}
	var pods []corev1.Pod
	for _, named := range s.Namespaces() {
		for _, namespace := range resolve(named) {
			list, err := client.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: s.Labels, FieldSelector: s.Fields})
			if err != nil {
				return nil, fmt.Errorf("listing pods in %s: %w", namespace, err)
			}
			for _, p := range list.Items {
				facts := selection.Pod{Name: p.Name, Node: p.Spec.NodeName, Phase: string(p.Status.Phase), Annotations: p.Annotations, NodeLabels: nodeLabels[p.Spec.NodeName]}
				if p.DeletionTimestamp == nil && s.Admits(named, facts) {
					pods = append(pods, p)
				}
			}
		}
	}
	// Names come first because a test's own namespace has another name in each run, and the draw must not.
	slices.SortFunc(pods, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	return slices.CompactFunc(pods, func(a, b corev1.Pod) bool { return a.Name == b.Name && a.Namespace == b.Namespace }), nil
}
