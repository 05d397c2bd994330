package health

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/report"
)

// restartCounts holds what was last seen of each container, by namespace, pod and container.
type restartCounts map[[3]string]restartCount

type restartCount struct {
	pod   types.UID
	count int32
	exit  *corev1.ContainerStateTerminated // the latest that was seen
}

// since returns the restarts that a pod's state adds. It trusts the kubelet's count, because a watch can miss a
// container that crashes quickly. A pod that takes the name of an earlier one counts as a restart too.
func (seen restartCounts) since(pod *corev1.Pod) []report.Restart {
	var found []report.Restart
	for _, status := range kube.Statuses(pod) {
		if status.ContainerID == "" {
			continue
		}
		key := [3]string{pod.Namespace, pod.Name, status.Name}
		last, known := seen[key]
		restart := report.Restart{Pod: pod.Name, Container: status.Name, Count: int(status.RestartCount - last.count)}
		if known && last.pod != pod.UID {
			last.exit = nil
			restart.Count = int(status.RestartCount)
			if slices.ContainsFunc(pod.Spec.Containers, kube.ContainerNamed(status.Name)) {
				restart.Count++
				restart.Reason = "its pod was replaced"
			}
		}
		// The kubelet leaves out the last state if it has collected that container already.
		latest := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated, last.exit)
		seen[key] = restartCount{pod.UID, status.RestartCount, latest}
		if exit := cmp.Or(status.LastTerminationState.Terminated, latest); exit != nil && status.RestartCount > 0 {
			restart.Reason = fmt.Sprintf("%s, exit code %d", exit.Reason, exit.ExitCode)
			if exit.Reason == kube.StartError { // such a container has no log, so only the message says why
				restart.Reason += ": " + exit.Message
			}
		}
		if restart.Count > 0 {
			found = append(found, restart)
		}
	}
	return found
}
