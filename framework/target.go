package framework

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/framework/internal/choice"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/selection"
)

// Target is some pods of a fixture and, for a fault, some of their volumes. It is a description: each
// method returns a narrower copy, and nothing is looked up until it is used.
type Target struct{ choice choice.Target }

// Pods is these pods, and whichever later take their names.
func (f *Fixture) Pods(pods ...*corev1.Pod) Target {
	return Target{choice.Target{Home: f.home}.Only(pods)}
}

// StatefulSet is the pods of a StatefulSet, whoever created it.
func (f *Fixture) StatefulSet(name string) Target {
	return Target{choice.Target{Home: f.home, Set: name}}
}

// OwnedBy is the pods that an object such as "cluster/main" owns, itself or through others such as a StatefulSet. The
// pods of its Jobs are left out, since they are meant to end. See [Fixture.Get] for the kind; [Target.In] gives a namespace.
func (f *Fixture) OwnedBy(ref string) Target { return (&Deployed{home: f.home}).OwnedBy(ref) }

// Pod is one pod, by name.
func (f *Fixture) Pod(name string) Target { return Target{choice.Target{Home: f.home, Pod: name}} }

// Selector is the pods that match a label selector such as "app=db,role!=backup". An empty one matches all.
func (f *Fixture) Selector(selector string) Target {
	return Target{choice.Target{Home: f.home, Selector: selector}}
}

// Claim is a PersistentVolumeClaim, and the pods that mount it.
func (f *Fixture) Claim(name string) Target { return Target{choice.Target{Home: f.home, Claim: name}} }

// Ordinal is one pod of a StatefulSet or, of an owner, the pod whose name ends in that number.
func (t Target) Ordinal(n int) Target {
	t.choice.Ordinal = &n
	return t
}

// In looks in one of the fixture's namespaces, and not in all of them.
func (t Target) In(namespace string) Target {
	t.choice.Namespace = namespace
	return t
}

// Where keeps the pods that keep accepts. It may be called from any goroutine.
func (t Target) Where(keep func(*corev1.Pod) bool) Target {
	t.choice.Filters = append(slices.Clip(t.choice.Filters), keep)
	return t
}

// Passing keeps the pods in which a command, run with no shell, exits with 0. It is how to find a leader. A use
// that needs a pod, such as [Target.Choose], tries for 30 seconds. A fault or a load keeps the pods that passed at its start.
func (t Target) Passing(command ...string) Target { return t.Printing(nil, command...) }

// Printing is [Target.Passing] for a command whose standard output must also contain a match of pattern.
func (t Target) Printing(pattern *regexp.Regexp, command ...string) Target {
	t.choice.Commands = append(slices.Clip(t.choice.Commands), selection.Command{Command: command, Prints: pattern})
	return t
}

// A Share is how many of a target's matches to draw. It is never none of them, and the zero value is all.
type Share struct {
	Count   int     // at most this many
	Percent float64 // at most this share, rounded up
	Nearest bool    // round Percent to the nearest pod instead
	UpTo    bool    // draw the share itself, from 0 to Percent
	// Key, if it is set, decides the draw in place of the target. Give each round of a loop its own.
	Key string
}

// Pick draws some of the pods that meet the target's other conditions, and replaces an earlier Pick.
// With the same seed and the same matches, the same target always draws the same pods.
func (t Target) Pick(share Share) Target {
	t.choice.Pick = selection.Pick{Count: share.Count, Percent: share.Percent, Nearest: share.Nearest, UpTo: share.UpTo}
	t.choice.Key = share.Key
	return t
}

// Container chooses the container in which paths are resolved and commands run. By default, paths are
// tried in every container, and commands run in the first.
func (t Target) Container(name string) Target {
	t.choice.Container = name
	return t
}

// Volume chooses a volume by its name in the pod, which for a StatefulSet is that of its claim template.
func (t Target) Volume(name string) Target {
	t.choice.Volume = name
	return t
}

// Path chooses the volume that holds an absolute path of a container, following symlinks there, and
// confines the fault to that path. A fault's relative Path then starts from it.
func (t Target) Path(path string) Target {
	t.choice.Path = strings.TrimSpace(path)
	return t
}

// AllVolumes chooses every wrapped volume of the pods. With no choice, a pod that has several is refused.
func (t Target) AllVolumes() Target {
	t.choice.AllVolumes = true
	return t
}

// Future also takes the pods and claims that appear after the fault is injected, from their first
// instruction. It may match nothing yet. Symlinks cannot be followed in a container that has not started.
func (t Target) Future() Target {
	t.choice.Future = true
	return t
}

// String describes the target.
func (t Target) String() string {
	return t.choice.String()
}

// Pods lists the target's pods as they are now, in order of name and ordinal. There may be none.
func (t Target) Pods(ctx context.Context) ([]*corev1.Pod, error) {
	return t.choice.Pods(ctx)
}

// Choose is [Target.Pods] for a use that needs at least one. Give the result to [Fixture.Pods] to stay with those pods.
func (t Target) Choose(ctx context.Context) ([]*corev1.Pod, error) { return t.choice.SomePods(ctx) }

// WaitReady waits until the target's pods are there, up to date and ready: for a StatefulSet or an owner all its replicas,
// or as many as [Target.Pick] says. An owner that is a custom resource must be ready too.
// A pod that has succeeded counts, and one that is about to be rolled does not.
func (t Target) WaitReady(ctx context.Context, within time.Duration) error {
	return t.choice.WaitReady(ctx, within)
}

// ReadyReplicas counts the target's pods that are ready and are not being deleted.
func (t Target) ReadyReplicas(ctx context.Context) (int, error) {
	pods, err := t.Pods(ctx)
	return len(slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !kube.Ready(pod) })), err
}
