package injector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// attacher mounts FUSE under containers that are already running, for as long as a fault lasts.
type attacher struct{ *Injector }

func (a attacher) prepare(context.Context, string) error {
	if a.supply != nil {
		return a.logsPower()
	}
	return nil
}

func (attacher) logsPower() error {
	return verdict.Refuse("a power loss needs wrapped volumes, and this fixture attaches, so earlier writes and mappings would bypass the log; use a kind cluster, without Attach or Visit")
}

func (attacher) admit(*corev1.Pod) error { return nil }

func (attacher) subPath(*corev1.Pod, string, string) (string, bool) { return "", false }

// putOn attaches first, so that the fault's clock starts when it can hit.
func (a attacher) putOn(ctx context.Context, in *Injection, pins []pin) error {
	pods, err := in.target.Pods(ctx)
	if err == nil {
		err = parallel.First(parallel.Each(pods, func(pod *corev1.Pod) error { return in.attach(ctx, pod, pins, false) }))
	}
	if err == nil {
		err = in.add(ctx, pins)
	}
	if err != nil {
		return err
	}
	pods, err = in.target.Pods(ctx) // the watch passed over what restarted meanwhile
	for _, pod := range pods {
		a.sawPod(pod)
	}
	return err
}

// sawPod follows each fault's volumes into a container that has started since it was injected.
func (a attacher) sawPod(pod *corev1.Pod) {
	injections := a.active()
	if a.Record.Open() != nil || len(injections) == 0 || len(kube.Running(pod)) == 0 || pod.DeletionTimestamp != nil {
		return
	}
	a.Work.Go(func() {
		ctx, cancel := wait.Within(a.Work.Life, a.config.Ready)
		defer cancel()
		err := parallel.Each(injections, func(in *Injection) error { return in.follow(ctx, pod) })
		if kube.IgnoreGone(err) != nil && a.Work.Life.Err() == nil {
			a.Record.Abort(verdict.Recast(report.Broken, fmt.Errorf("a fault could not follow into pod %s: %w", pod.Name, err)))
		}
	})
}

func (in *Injection) follow(ctx context.Context, pod *corev1.Pod) error {
	j := in.injector
	matches := in.target.Matches(pod)
	// A pod that already shared the claim and was not chosen is left alone.
	if !in.active() || !matches && pod.CreationTimestamp.Add(time.Second).Before(in.start) {
		return nil
	}
	if in.target.Future && matches {
		volumes, err := j.volumesOf(ctx, pod)
		if err == nil {
			err = j.pinFuture(ctx, pod, volumes)
		}
		if err != nil {
			return err
		}
	}
	in.mu.Lock()
	pins := slices.Collect(maps.Values(in.pins))
	in.mu.Unlock()
	return in.attach(ctx, pod, pins, true)
}

// attach attaches the pinned volumes in every running container of a pod that mounts one.
func (in *Injection) attach(ctx context.Context, pod *corev1.Pod, pins []pin, late bool) error {
	j := in.injector
	running := kube.Running(pod)
	in.mu.Lock()
	maps.DeleteFunc(running, func(_, id string) bool { return in.attached[id] })
	in.mu.Unlock()
	if len(pins) == 0 || len(running) == 0 {
		return nil
	}
	volumes, err := j.volumesOf(ctx, pod)
	if err != nil {
		return err
	}
	for _, c := range kube.Containers(pod) {
		for _, m := range j.config.Volumes.wrappedMounts(pod, c) {
			i := slices.IndexFunc(pins, func(p pin) bool { return p.volume.key == volumes[m.Name].key })
			if i < 0 || running[c.Name] == "" {
				continue
			}
			request := protocol.Attachment{
				ContainerID: running[c.Name], Label: fmt.Sprintf("container %s of pod %s", c.Name, pod.Name),
				Places: attachPoints(m, pins[i]), Late: late,
			}
			attached, err := in.request(ctx, pod, pins[i], request)
			if err == nil {
				err = in.report(pod, c.Name, request, attached)
			}
			if err != nil {
				return err
			}
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, id := range running {
		in.attached[id] = true
	}
	return nil
}

// attachPoints prefers the whole mount, since a rename across a mount's edge fails. A narrower directory
// avoids a socket or another mount.
func attachPoints(m corev1.VolumeMount, p pin) []protocol.Place {
	whole := protocol.Place{Dir: path.Join("/", m.MountPath), SubPath: m.SubPath}
	if rest, inside := beneath(path.Join("/", p.dir), path.Join("/", m.SubPath)); inside && rest != "" {
		return []protocol.Place{whole, {Dir: path.Join(whole.Dir, rest), SubPath: p.dir}}
	}
	return []protocol.Place{whole}
}

func (in *Injection) request(ctx context.Context, pod *corev1.Pod, p pin, request protocol.Attachment) (none protocol.Attached, err error) {
	j := in.injector
	helper, err := j.Fleet.On(ctx, pod.Spec.NodeName)
	if err == nil && j.Home.Visits(pod.Namespace) {
		err = j.Trail.NoteVisited(ctx, pod)
	}
	if err != nil {
		return none, err
	}
	if request.Late { // it carries the fault, which must not cross an update
		in.changing.Lock()
		defer in.changing.Unlock()
	}
	in.mu.Lock()
	fault, released := in.fault, in.released
	p = cmp.Or(in.pins[p.volume.key], p)
	in.mu.Unlock()
	if fault.For > 0 && request.Late {
		if fault.For -= time.Since(in.start); fault.For <= fault.Lasting {
			return none, nil
		}
	}
	if !in.active() { // a helper that started after the removal has not heard of it
		return none, nil
	}
	request.Rule = in.rule(fault, p)
	attached, err := node.Call(ctx, helper, protocol.Attach, request)
	if err == nil && released {
		err = node.Do(ctx, helper, protocol.Release, in.id)
	}
	return attached, err
}

// report puts an attachment, with all that it missed, into the timeline. What it missed also stands beside the verdict.
func (in *Injection) report(pod *corev1.Pod, container string, request protocol.Attachment, attached protocol.Attached) error {
	j := in.injector
	label := request.Label
	if attached.Dir == "" && len(attached.Refusals) > 0 {
		refusal := label + ": " + strings.Join(slices.Compact(attached.Refusals), "\n  and ")
		if chosen := in.target.Container; chosen == "" || chosen == container {
			return verdict.Refuse("%s", refusal)
		}
		j.Record.WarnUnchecked("not covered: %s", refusal)
	}
	if attached.Dir == "" {
		return nil
	}
	j.Record.Event(report.EventStep, "attached %s of %s", attached.Dir, label)
	if len(attached.Refusals) > 0 {
		j.Record.Event(report.EventWarning, "%s: a rename into or out of %s fails with EXDEV while it is attached; the whole volume was refused: %s", label, attached.Dir, attached.Refusals[0])
	}
	if len(attached.Uncovered) > 0 {
		j.Record.WarnUnchecked("not covered in %s of %s: %s", attached.Dir, label, strings.Join(attached.Uncovered, "; "))
	}
	for _, status := range kube.Statuses(pod) {
		if request.Late && status.Name == container && status.State.Running != nil {
			gap := max(0, time.Since(status.State.Running.StartedAt.Time)) // which the kubelet rounds down to a second
			j.Record.WarnUnchecked("gap: %s ran without %s for up to %s after it started", label, in.name, gap.Round(100*time.Millisecond))
		}
	}
	return nil
}

// takeOff takes away the mounts that only this fault needed. One that is draining is dirty.
func (a attacher) takeOff(ctx context.Context, in *Injection) error {
	helpers := a.Fleet.Running()
	draining, err := parallel.Map(helpers, func(h *node.Helper) ([]protocol.Draining, error) {
		return node.Call(ctx, h, protocol.Detach, in.id)
	})
	if err != nil {
		return fmt.Errorf("removing %s: %w", in.name, err)
	}
	for _, d := range slices.Concat(draining...) {
		err = errors.Join(err, fmt.Errorf("%s: %s", d.Label, d.Why))
	}
	return verdict.With(report.Dirty, err)
}

// RequireNodes refuses if the fixture attaches and no node can. If only some can, it warns of the others: where a
// pod goes is the workload's choice, and a fault on one that lands there is refused when it is injected.
func (j *Injector) RequireNodes(ctx context.Context) error {
	if _, attaches := j.way.(attacher); !attaches {
		return nil
	}
	pools, err := j.Site.Survey(ctx)
	if err != nil {
		return err
	}
	unfit := slices.DeleteFunc(slices.Clone(pools), site.Pool.Attaches)
	if i := slices.IndexFunc(pools, site.Pool.Attaches); i >= 0 {
		for _, pool := range unfit {
			j.Record.Event(report.EventWarning, "%s. Keep the workload off those nodes with a nodeSelector or an affinity; %s", pool, pools[i])
		}
		return nil
	}
	var reasons []string
	for _, pool := range unfit {
		if pool.Untried != nil {
			return fmt.Errorf("checking whether node %s can attach: %w", pool.Nodes[0], pool.Untried)
		}
		reasons = append(reasons, pool.String())
	}
	return verdict.Refuse("this test injects IO faults, and no node can take one; use other nodes, or a kind cluster without Attach or Visit\n  %s", strings.Join(reasons, "\n  "))
}
