package health

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/report"
)

func TestRestartsAreCountedThoughTheWatchMissesSome(t *testing.T) {
	seen := restartCounts{}
	r := new(record.Run).New("test", record.Config{})
	see := func(uid types.UID, count int32, want ...report.Restart) {
		t.Helper()
		status := corev1.ContainerStatus{Name: "db", ContainerID: "id", RestartCount: count}
		if count > 0 {
			status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 3}
		}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-0", UID: uid}}
		pod.Spec.Containers = []corev1.Container{{Name: "db"}}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{status}
		for _, restart := range seen.since(pod) {
			r.Restarted(restart)
		}
		if !slices.Equal(r.Snapshot().Restarts, want) {
			t.Errorf("got %v, want %v", r.Snapshot().Restarts, want)
		}
	}
	crashes := report.Restart{Pod: "db-0", Container: "db", Count: 3, Reason: "Error, exit code 3"}
	see("first", 0)
	see("first", 3, crashes)
	see("first", 3, crashes)
	see("second", 0, report.Restart{Pod: "db-0", Container: "db", Count: 4, Reason: "its pod was replaced"})
}

func TestAContainerThatCouldNotStartKeepsTheRuntimesMessage(t *testing.T) {
	status := corev1.ContainerStatus{Name: "db", ContainerID: "id", RestartCount: 1}
	status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "StartError", ExitCode: 128, Message: "unable to freeze"}
	got := restartCounts{}.since(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}})
	if want := "StartError, exit code 128: unable to freeze"; len(got) != 1 || got[0].Reason != want {
		t.Errorf("got %v, want the reason %q", got, want)
	}
}

// The kubelet reads the last state from the dead container, which it may have collected already.
func TestARestartWithNoLastStateStillHasItsReason(t *testing.T) {
	exit := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 3}}
	for name, states := range map[string][]corev1.ContainerStatus{
		"it was seen to end": {{State: exit}, {RestartCount: 1}},
		"it was backing off": {{LastTerminationState: exit}, {RestartCount: 1}},
		"it has ended again": {{}, {RestartCount: 1, State: exit}},
	} {
		seen := restartCounts{}
		var got []report.Restart
		for _, status := range states {
			status.ContainerID = "id"
			got = seen.since(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}})
		}
		if len(got) != 1 || got[0].Reason != "Error, exit code 3" {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
