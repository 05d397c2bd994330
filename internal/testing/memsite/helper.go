package memsite

import (
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/wait"
)

// helper serves the calls of the protocol to one fixture. It is also the kubelet of the namespaces that the
// fixture has marked: a pod's first container runs once the fixture has decided on its volumes.
type helper struct {
	life context.Context
	api  core.CoreV1Interface

	mu      sync.Mutex
	marked  []string
	starts  map[string]protocol.Start // by container
	volumes map[string]protocol.Start // by key, with the container that uses each
	rules   map[ruleKey]*rule
}

type ruleKey struct{ id, volume string }

type rule struct {
	holds, released bool
	hits            int64
}

func newHelper(life context.Context, api core.CoreV1Interface) *helper {
	return &helper{life: life, api: api, starts: map[string]protocol.Start{}, volumes: map[string]protocol.Start{}, rules: map[ruleKey]*rule{}}
}

func (*helper) Greet(protocol.None, *protocol.Hello) error { return nil }

func (*helper) Failures(_ protocol.None, failures *[]string) error {
	*failures = []string{}
	return nil
}

func (h *helper) Mark(namespace string, _ *protocol.None) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.marked = append(h.marked, namespace)
	return nil
}

func (h *helper) Unmark(protocol.None, *protocol.None) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.marked = nil
	return nil
}

func (h *helper) Next(_ protocol.None, start *protocol.Start) error {
	for wait.Pause(h.life) {
		if found, err := h.findNewPod(start); found || err != nil {
			return err
		}
	}
	return h.life.Err()
}

func (h *helper) findNewPod(start *protocol.Start) (bool, error) {
	pods, err := h.api.Pods("").List(h.life, metav1.ListOptions{})
	if err != nil {
		return false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, pod := range pods.Items {
		id := string(pod.UID)
		if _, met := h.starts[id]; !met && slices.Contains(h.marked, pod.Namespace) {
			*start = protocol.Start{ContainerID: id, Namespace: pod.Namespace, Pod: pod.Name, PodUID: id, Container: pod.Spec.Containers[0].Name}
			h.starts[id] = *start
			return true, nil
		}
	}
	return false, nil
}

func (h *helper) Decide(decision protocol.Decision, _ *protocol.None) error {
	if decision.Refusal != "" {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	start := h.starts[decision.ContainerID]
	for _, wrap := range decision.Wraps {
		h.volumes[wrap.Volume] = start
	}
	running := fmt.Appendf(nil, `{"spec": {"nodeName": %q}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}],
		"containerStatuses": [{"name": %q, "containerID": "memory://%s", "ready": true, "state": {"running": {}}}]}}`, nodeName, start.Container, start.ContainerID)
	_, err := h.api.Pods(start.Namespace).Patch(h.life, start.Pod, types.MergePatchType, running, metav1.PatchOptions{})
	return kube.IgnoreGone(err) // As on a real node, a container that has gone needs no answer.
}

func (h *helper) Put(r protocol.Rule, _ *protocol.None) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rules[ruleKey{r.ID, r.Volume}] = &rule{holds: r.Fault.Hold}
	return nil
}

func (h *helper) Release(id string, _ *protocol.None) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, r := range h.rules {
		r.released = r.released || key.id == id
	}
	return nil
}

// Counts has each busy pod make one more call.
func (h *helper) Counts(id string, counts *[]protocol.Count) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	*counts = []protocol.Count{}
	for key, r := range h.rules {
		if key.id != id {
			continue
		}
		count := protocol.Count{Volume: key.volume}
		if !r.released && h.busy(h.volumes[key.volume]) {
			r.hits++
			if r.holds {
				count.Stats.Held = 1
			}
		}
		count.Stats.Matched = r.hits
		count.Stats.Hits = r.hits
		*counts = append(*counts, count)
	}
	return nil
}

func (h *helper) busy(user protocol.Start) bool {
	pod, err := h.api.Pods(user.Namespace).Get(h.life, user.Pod, metav1.GetOptions{})
	return err == nil && metav1.HasAnnotation(pod.ObjectMeta, Busy)
}

func (h *helper) Remove(id string, counts *[]protocol.Count) error {
	if err := h.Release(id, nil); err != nil {
		return err
	}
	return h.Counts(id, counts)
}
