package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Ready reports whether a pod is ready and is not being deleted.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Containers lists a pod's containers: the ordinary ones first, then init and ephemeral ones.
func Containers(pod *corev1.Pod) []corev1.Container {
	all := slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers)
	for _, c := range pod.Spec.EphemeralContainers {
		all = append(all, corev1.Container(c.EphemeralContainerCommon))
	}
	return all
}

// Statuses lists the statuses of [Containers].
func Statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

// RuntimeID is a container's ID as its runtime knows it.
func RuntimeID(status corev1.ContainerStatus) string {
	_, id, _ := strings.Cut(status.ContainerID, "://")
	return id
}

// Running returns the runtime's IDs of a pod's running containers, by name.
func Running(pod *corev1.Pod) map[string]string {
	ids := map[string]string{}
	for _, status := range Statuses(pod) {
		if status.State.Running != nil {
			ids[status.Name] = RuntimeID(status)
		}
	}
	return ids
}

// ClaimName is the claim behind a pod's volume, or "".
func ClaimName(pod *corev1.Pod, v corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return pod.Name + "-" + v.Name
	}
	return ""
}

// Claims lists the names of a pod's claims.
func Claims(pod *corev1.Pod) []string {
	var names []string
	for _, v := range pod.Spec.Volumes {
		if name := ClaimName(pod, v); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// Phase is a pod's state in kubectl's words.
func Phase(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating"
	case pod.Status.Phase == corev1.PodSucceeded:
		return "Completed"
	}
	return string(pod.Status.Phase)
}

// Condition is [Phase], but gives the reason why a pod is not ready where there is one.
func Condition(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil || Ready(pod) || pod.Status.Phase == corev1.PodSucceeded {
		return Phase(pod)
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "not scheduled: " + c.Message
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil {
			return fmt.Sprintf("%s, with container %s in %s", Phase(pod), status.Name, waiting.Reason)
		}
		if exit := status.State.Terminated; exit != nil && exit.ExitCode != 0 {
			return fmt.Sprintf("%s, and container %s has exited with %d", Phase(pod), status.Name, exit.ExitCode)
		}
	}
	return Phase(pod) + ", and not ready"
}

// ContainerNamed is a test for the functions of package slices.
func ContainerNamed(name string) func(corev1.Container) bool {
	return func(c corev1.Container) bool { return c.Name == name }
}

// Log reads the log of one container.
func (c *Client) Log(ctx context.Context, pod *corev1.Pod, options *corev1.PodLogOptions) (string, error) {
	log, err := c.Typed.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(ctx)
	if err != nil {
		return "", fmt.Errorf("the log of pod %s, container %s: %w", pod.Name, options.Container, err)
	}
	return string(log), nil
}

// StartError is the reason of a container that the runtime could not start.
const StartError = "StartError"

// Started is [Running] with the containers that have run and ended.
func Started(pod *corev1.Pod) map[string]string {
	ids := Running(pod)
	for _, status := range Statuses(pod) {
		if exit := status.State.Terminated; exit != nil && exit.Reason != StartError && RuntimeID(status) != "" {
			ids[status.Name] = RuntimeID(status)
		}
	}
	return ids
}

// exitBudget is how long a kubelet may take to report that a container has died.
const exitBudget = time.Minute

// AwaitExit waits until a pod's status no longer has these containers running, so that a wait for ready pods cannot end on them.
func (c *Client) AwaitExit(ctx context.Context, namespace, name string, containers ...string) error {
	return verdict.Recast(report.Broken, wait.For(ctx, exitBudget, "the kubelet to report a container's end", func(ctx context.Context) (string, error) {
		pod, err := c.Typed.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return "", IgnoreGone(err)
		}
		for container, id := range Running(pod) {
			if slices.Contains(containers, id) {
				return fmt.Sprintf("container %s of pod %s still seems to run", container, name), nil
			}
		}
		return "", nil
	}))
}
