package scenarios

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/treacle-test/treacle/internal/format/chaos/aim"
	"github.com/treacle-test/treacle/internal/format/scenario"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/kube"
)

// A namedVolume is one that a fault names, by its name in the pod or by a directory on it.
type namedVolume struct {
	name, dir string

	// The fault's pods. Each field that is set must match.
	labels, statefulSet string
	owner               string // by name, with which the names of the controllers that it makes begin
	pods                []string
}

type namedVolumes []namedVolume

func volumesNamedBy(plan *scenario.Scenario) (named namedVolumes) {
	for _, in := range step.Each[*step.Inject](plan.AllSteps()) {
		if in.Target.Claim == "" {
			t := in.Target
			v := namedVolume{name: t.Volume, labels: t.Pods.Selector.String(), statefulSet: t.Pods.StatefulSet}
			if t.Pods.OwnedBy != nil {
				v.owner = t.Pods.OwnedBy.Name
			}
			if t.Pods.Pod != "" {
				v.pods = []string{t.Pods.Pod}
			}
			if t.Path != "" {
				v.dir = path.Clean(t.Path)
			} else if t.Volume == "" {
				v.dir = aim.Directory(in.Fault.Path)
			}
			named = append(named, v)
		}
	}
	for _, c := range step.Each[*step.Chaos](plan.AllSteps()) {
		for _, s := range c.Experiment.Injections() {
			v := namedVolume{dir: cmp.Or(s.Inject.VolumePath, aim.Directory(s.Inject.Fault.Path)), labels: s.Inject.Pods.Labels}
			for _, names := range s.Inject.Pods.Names {
				v.pods = append(v.pods, names...)
			}
			named = append(named, v)
		}
	}
	return named
}

// injectsIO reports whether any step puts a fault on a volume.
func injectsIO(plan *scenario.Scenario) bool {
	for range step.Each[*step.Inject](plan.AllSteps()) {
		return true
	}
	return len(volumesNamedBy(plan)) > 0
}

// include is asked when a container starts, which may be before an operator has given the pod the label that a
// fault selects. An emptyDir is therefore wrapped in any pod. A hostPath is a part of the node, so it is wrapped
// only in a pod that matches already.
func (named namedVolumes) include(pod *corev1.Pod, volume corev1.Volume) bool {
	return slices.ContainsFunc(named, func(v namedVolume) bool {
		return (v.name == volume.Name || aim.Holds(pod, volume.Name, v.dir)) && (volume.EmptyDir != nil || v.mayBeIn(pod))
	})
}

func (v namedVolume) mayBeIn(pod *corev1.Pod) bool {
	selector, err := labels.Parse(v.labels)
	owner := kube.ControllerOf(pod)
	return err == nil && selector.Matches(labels.Set(pod.Labels)) &&
		(v.statefulSet == "" || owner.Is("StatefulSet") && owner.Name == v.statefulSet) &&
		strings.HasPrefix(owner.Name, v.owner) &&
		(len(v.pods) == 0 || slices.Contains(v.pods, pod.Name))
}
