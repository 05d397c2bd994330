package choice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/selection"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
)

// commandBudget is how long a target's commands are tried, since a leader may still be being elected.
const commandBudget = 30 * time.Second

// Narrowed reports whether the target has commands or a pick.
func (t Target) Narrowed() bool { return len(t.Commands) > 0 || t.Pick != selection.Pick{} }

func (t Target) validateNarrowing() error {
	for _, c := range t.Commands {
		if err := c.Validate(); err != nil {
			return verdict.Refuse("%s: %w", t, err)
		}
	}
	switch p := t.Pick; {
	case p.Count < 0, p.Percent < 0, p.Percent > 100, math.IsNaN(p.Percent), p.Percent == 0 && (p.UpTo || p.Nearest):
		return verdict.Refuse("a share needs a Count from 1, or a Percent above 0 and up to 100, not %+v", struct {
			Count   int
			Percent float64
		}{p.Count, p.Percent})
	case t.Narrowed() && (t.Future || t.Claim != ""):
		return verdict.Refuse("%s: a command or a pick chooses among the pods that are there now, so it goes with neither a claim nor Future", t)
	}
	return nil
}

// Only is these pods, and whichever later take their names, with the target's choice of container and volume.
func (t Target) Only(pods []*corev1.Pod) Target {
	only := Target{Home: t.Home, Among: []string{}, Container: t.Container, Volume: t.Volume, Path: t.Path, AllVolumes: t.AllVolumes}
	var names tenancy.PodNames
	names.Add(pods)
	only.Filters = append(only.Filters, names.Has)
	for _, pod := range pods {
		only.Among = append(only.Among, pod.Name)
	}
	return only
}

// Fix runs the commands and draws now, for a use that keeps the target and asks it about single pods later.
func (t Target) Fix(ctx context.Context) (Target, error) {
	if !t.Narrowed() {
		return t, nil
	}
	pods, err := t.SomePods(ctx)
	return t.Only(pods), err
}

// draw takes the target's pick. Its key leaves out the names of namespaces and of given pods, which differ between runs.
func (t Target) draw(pods []*corev1.Pod) []*corev1.Pod {
	if t.Pick == (selection.Pick{}) || len(pods) == 0 {
		return pods
	}
	key := cmp.Or(t.Key, fmt.Sprint([]string{t.Set + t.Owner, t.Pod, t.Selector}, t.Commands))
	return selection.Draw(t.Pick, pods, selection.Random(t.Home.Seed(), key))
}

func (t Target) awaitPassing(ctx context.Context) (pods []*corev1.Pod, err error) {
	err = t.Home.Await(ctx, commandBudget, fmt.Sprintf("a pod in which %v", t.Commands[0]), func(ctx context.Context) (whyNone string, err error) {
		pods, whyNone, err = t.passing(ctx)
		return whyNone, err
	})
	return pods, err
}

// passing returns the pods that match now and pass the commands or, if there are none, why.
func (t Target) passing(ctx context.Context) (passed []*corev1.Pod, whyNone string, err error) {
	pods, err := t.matching(ctx)
	switch {
	case err != nil || len(pods) == 0:
		return nil, "no pod matches", err
	case len(t.Commands) == 0:
		return pods, "", nil
	}
	failures, _ := parallel.Map(pods, func(pod *corev1.Pod) (error, error) { //nolint:revive // the first is the result
		return t.tryCommands(ctx, pod), nil
	})
	for i, failure := range failures {
		if failure == nil {
			passed = append(passed, pods[i])
		} else if errors.Is(failure, kube.ErrUnreachable) {
			return nil, "", failure
		}
	}
	if len(passed) == 0 {
		whyNone = errors.Join(failures...).Error()
	}
	return passed, whyNone, nil
}

func (t Target) tryCommands(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := wait.Within(ctx, commandBudget)
	defer cancel()
	for _, c := range t.Commands {
		out, err := t.Only([]*corev1.Pod{pod}).Exec(ctx, c.Command)
		if err == nil {
			err = c.Judge(pod.Name, out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
