package choice

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/selection"
)

// WaitReady waits until the target's pods are there, up to date and ready.
func (t Target) WaitReady(ctx context.Context, within time.Duration) error {
	if err := t.Validate(); err != nil {
		return err
	}
	return t.Home.Await(ctx, within, t.String()+" to be ready", t.notReady)
}

func (t Target) notReady(ctx context.Context) (string, error) {
	pods, whyNone, err := t.passing(ctx)
	if whyNone != "" || err != nil {
		return whyNone, err
	}
	rollouts, err := parallel.Map(pods, func(pod *corev1.Pod) (kube.Rollout, error) { return kube.RolloutOf(ctx, t.Home.Kube.Typed, pod) })
	if err != nil {
		return "", parallel.First(err)
	}
	want := len(pods)
	switch {
	case len(t.Commands) > 0: // Nobody knows how many will pass.
	case t.Among != nil && len(t.Filters) == 1:
		want = len(t.Among)
	case len(t.Filters) > 0:
	case t.Set != "" && t.Ordinal == nil:
		set, err := t.Home.Object(ctx, pods[0].Namespace+"/statefulset/"+t.Set)
		if err != nil {
			return "", err
		}
		want = int(set.Number("spec", "replicas"))
	case t.Owner != "" && t.Ordinal == nil:
		wanted, missing, err := t.Home.OwnerWants(ctx, pods[0].Namespace+"/"+t.Owner)
		if err != nil {
			return "", err
		}
		want = max(want, wanted, wantedBy("", pods, rollouts))
		if t.Pick == (selection.Pick{}) {
			return cmp.Or(unready(pods, rollouts, want), missing), nil
		}
	case t.Selector != "":
		want = max(want, wantedBy(t.Selector, pods, rollouts))
	}
	return unready(pods, rollouts, len(t.draw(make([]*corev1.Pod, want)))), nil
}

// wantedBy counts the pods that a selector will match when each of their controllers has all its replicas.
// Without it, the moment between a pod's end and its replacement would look like success.
func wantedBy(selector string, pods []*corev1.Pod, rollouts []kube.Rollout) int {
	parsed, err := labels.Parse(selector)
	// A term such as role!=primary fits a template that has no role, and still leaves some of its pods out.
	if terms, _ := labels.ParseToRequirements(selector); slices.ContainsFunc(terms, func(t labels.Requirement) bool { return t.Matches(labels.Set{}) }) {
		return 0
	}
	counted := map[kube.Controller]bool{}
	want := 0
	for i, pod := range pods {
		switch c := kube.ControllerOf(pod); {
		case err != nil, rollouts[i].Labels == nil, !parsed.Matches(labels.Set(rollouts[i].Labels)):
			want++
		case !counted[c]:
			counted[c] = true
			want += rollouts[i].Replicas
		}
	}
	return want
}

// unready says how pods fall short of want ready ones, or "". A pod that has succeeded counts as ready, and one
// that a roll is about to replace does not.
func unready(pods []*corev1.Pod, rollouts []kube.Rollout, want int) string {
	ready, others := 0, ""
	for i, pod := range pods {
		switch {
		case !kube.Ready(pod) && pod.Status.Phase != corev1.PodSucceeded:
			others += fmt.Sprintf("; %s is %s", pod.Name, kube.Condition(pod))
		case rollouts[i].Outdated != "":
			others += fmt.Sprintf("; %s is %s", pod.Name, rollouts[i].Outdated)
		default:
			ready++
		}
	}
	if ready >= want {
		return ""
	}
	return fmt.Sprintf("%d of %d are ready%s", ready, want, others)
}
