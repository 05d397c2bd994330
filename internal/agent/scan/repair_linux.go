package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/protocol/residue"
)

// grace is how long an injector gets to undo its own work after SIGTERM, and to die after SIGKILL.
const grace = 10 * time.Second

const alreadyGone = "already gone"

// Repair removes traces that a scan of this machine returned, and says for each what it did. It
// verifies each one's identity again first, and never moves or deletes data. It also ends a live
// helper of Treacle's if it is given one: sparing a run that is at work is the caller's choice.
func Repair(ctx context.Context, traces []residue.Trace) ([]residue.Outcome, error) {
	var outcomes []residue.Outcome
	// An injector that ends may undo its mounts, and its mounts may cover its directories.
	for _, step := range []struct {
		kind   residue.Kind
		repair func(*survey, residue.Trace) (string, error)
	}{
		{residue.Process, func(s *survey, t residue.Trace) (string, error) { return s.end(ctx, t) }},
		{residue.Journal, func(_ *survey, t residue.Trace) (string, error) { return replay(ctx, t) }},
		{residue.Thread, (*survey).resume}, {residue.Mount, (*survey).detach}, {residue.Directory, (*survey).remove},
		{residue.Network, (*survey).leaveNetworkTrace},
	} {
		todo := slices.DeleteFunc(slices.Clone(traces), func(t residue.Trace) bool { return t.Kind != step.kind })
		if len(todo) == 0 {
			continue
		}
		s, err := takeSurvey()
		if err != nil {
			return outcomes, err
		}
		slices.Reverse(todo) // of mounts on one path, the last listed is on top
		slices.SortStableFunc(todo, func(a, b residue.Trace) int { return cmp.Compare(a.Path, b.Path) })
		for _, t := range todo {
			if err := ctx.Err(); err != nil {
				return outcomes, fmt.Errorf("the repair ended before the %s %s%s: %w", t.Kind, t.Name, t.Path, err)
			}
			text, err := step.repair(s, t)
			if err != nil {
				text = err.Error()
			}
			outcomes = append(outcomes, residue.Outcome{Trace: t, Repaired: err == nil, Text: text})
		}
	}
	return outcomes, nil
}

// pin returns a pidfd for the trace's very process, or no process if that has ended.
func pin(t residue.Trace) (*process, int, error) {
	fd, err := unix.PidfdOpen(t.PID, 0)
	if gone(err) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, fmt.Errorf("cannot open process %d: %w", t.PID, err)
	}
	p, err := readProcess(t.PID, "")
	if p != nil && p.started == t.Started {
		return p, fd, nil
	}
	unix.Close(fd)
	if gone(err) {
		err = nil
	}
	return nil, 0, err
}

func (s *survey) end(ctx context.Context, t residue.Trace) (string, error) {
	p, fd, err := pin(t)
	if p == nil {
		return alreadyGone, err
	}
	defer unix.Close(fd)
	if p.is.owner == "" || p.is.owner != t.Owner {
		return "", fmt.Errorf("left alone: process %d is now %s", p.pid, p.name)
	}
	signals := []unix.Signal{unix.SIGTERM, unix.SIGKILL}
	if t.Owner == residue.Treacle { // it would drain, and wait for its containers
		signals = signals[1:]
	}
	for _, signal := range signals {
		if err := unix.PidfdSendSignal(fd, signal, nil, 0); err != nil && !gone(err) {
			return "", fmt.Errorf("cannot signal process %d: %w", p.pid, err)
		}
		_ = unix.PidfdSendSignal(fd, unix.SIGCONT, nil, 0) // a stopped process handles no signal
		if exits(ctx, fd) {
			return fmt.Sprintf("ended process %d with %s", p.pid, unix.SignalName(signal)), nil
		}
	}
	return "", fmt.Errorf("process %d outlived SIGKILL by %v: it waits on a mount; see /proc/%[1]d/stack", p.pid, grace)
}

func exits(ctx context.Context, pidfd int) bool {
	for deadline := time.Now().Add(grace); time.Now().Before(deadline) && ctx.Err() == nil; {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 100); n > 0 {
			return true
		}
	}
	return false
}

func (s *survey) resume(t residue.Trace) (string, error) {
	p, fd, err := pin(t)
	if p == nil {
		return alreadyGone, err
	}
	defer unix.Close(fd)
	h, err := p.halt()
	if err != nil {
		return "", err
	}
	if h.tracer != 0 {
		return "", fmt.Errorf("left alone: pid %d traces it; end or detach that tracer", h.tracer)
	}
	// Even if it seems to run: when its tracer ends, a thread wakes only to act on that tracer's SIGSTOP.
	if err := unix.PidfdSendSignal(fd, unix.SIGCONT, nil, 0); err != nil && !gone(err) {
		return "", fmt.Errorf("cannot signal process %d: %w", p.pid, err)
	}
	if h.stopped == 0 {
		return "already running again", nil
	}
	return fmt.Sprintf("resumed process %d with SIGCONT", p.pid), nil
}

func (s *survey) detach(t residue.Trace) (string, error) {
	over := alreadyGone
	if t.HoldsData {
		over = "already no longer displaced"
	}
	before := s.byNS[t.MountNS]
	if before == nil {
		return over, s.unseen()
	}
	v, err := readView(before.id, before.pid, before.dir) // an earlier unmount may have taken it along
	if err != nil {
		return "", err
	}
	v.place = before.place
	m := v.byID[t.MountID]
	if m == nil {
		return over, nil
	}
	now, ok := mountTrace(v, m)
	if !ok || now.Key() != t.Key() || now.Fixture != t.Fixture {
		return over, nil
	}
	if now.HoldsData {
		return "", errors.New("left alone: it holds the real data. " + wayBack(v, m))
	}
	if displaced := displacedOf(v, m); displaced != nil {
		// Errors are better than an empty directory, which a database would take for a new disk.
		return "", fmt.Errorf("left alone: unmounting it would show an empty directory while the data is at %s", displaced.Mountpoint)
	}
	if t.State == residue.Dead && s.stateOf(v, m) != residue.Dead {
		return "", errors.New("left alone: it is being served again")
	}
	h, err := v.open(m.Mountpoint, noLinks)
	if err != nil {
		return "", err
	}
	defer h.close()
	if h.mount != m {
		return "", fmt.Errorf("left alone: a mount of type %s covers it", h.mount.FSType)
	}
	if err := unmount(v, h); err != nil {
		return "", fmt.Errorf("cannot unmount it: %w", err)
	}
	return "unmounted it", nil
}

// unseen is an error if a namespace that seems gone may only be hidden from this user.
func (s *survey) unseen() error {
	if len(s.blind) > 0 {
		return errors.New(s.blind[0].String())
	}
	return nil
}

// unmount detaches the very mount that h refers to. It names it by descriptor, through the
// scanner's /proc, so no path is resolved in a namespace that the workload can change.
func unmount(v *view, h handle) error {
	fds, err := os.Open("/proc/self/fd")
	if err != nil {
		return err
	}
	defer fds.Close()
	ns, err := os.Open(v.dir + "/ns/mnt")
	if err != nil {
		return err
	}
	defer ns.Close()
	return mounts.In(ns, func() error {
		if err := fds.Chdir(); err != nil {
			return err
		}
		return unix.Unmount(strconv.Itoa(h.fd), unix.MNT_DETACH)
	})
}

// displacedOf finds the volume that toda moved away to put its mount m in place.
func displacedOf(v *view, m *mountinfo.Info) *mountinfo.Info {
	if owner, _ := mountOwner(m.FSType, m.Source); owner != residue.Toda {
		return nil
	}
	for _, other := range v.mounts {
		if slices.Contains(displacedTo(m.Mountpoint), other.Mountpoint) {
			return other
		}
	}
	return nil
}

// wayBack says how to return a displaced volume to its place.
func wayBack(v *view, displaced *mountinfo.Info) string {
	origin, _ := displacedFrom(displaced.Mountpoint)
	steps := fmt.Sprintf("`mount --move %s %s`", quote(displaced.Mountpoint), quote(origin))
	if slices.ContainsFunc(v.mounts, func(m *mountinfo.Info) bool { return m.Mountpoint == origin && displacedOf(v, m) != nil }) {
		steps = fmt.Sprintf("`umount -l %s`, then %s", quote(origin), steps)
	}
	switch {
	case v.place.PodUID != "":
		return "To get it back, delete the pod: its replacement mounts the volume in the right place. Or, in the container's mount namespace, run " + steps
	case v.pid != 0:
		return fmt.Sprintf("To get it back, stop its users and under `nsenter -m -t %d` run %s", v.pid, steps)
	}
	return "To get it back, stop its users and run " + steps
}

func (s *survey) remove(t residue.Trace) (string, error) {
	if t.Owner == residue.Treacle {
		return s.removeMarker(t)
	}
	v, at := s.own, t.NodePath
	if at == "" {
		if v, at = s.byNS[t.MountNS], t.Path; v == nil {
			return "its container is gone; scan the volume again", s.unseen()
		}
	}
	parent, err := v.open(path.Dir(at), noLinks)
	if gone(err) {
		return alreadyGone, nil
	} else if err != nil {
		return "", err
	}
	defer parent.close()
	h, err := v.child(parent, path.Base(at))
	if gone(err) {
		return alreadyGone, nil
	} else if err != nil {
		return "", err
	}
	defer h.close()
	switch now, ok := directoryTrace(h); {
	case h.mount != parent.mount || s.mountedOn(h):
		return "", errors.New("left alone: something is mounted on it")
	case !ok || now.Key() != t.Key():
		return "", errors.New("left alone: it is no longer the directory that the scan saw")
	case now.HoldsData && t.Owner == residue.ChaosBlade:
		return "", fmt.Errorf("left alone: it holds the real data. To get it back, stop its users, remove the empty directory %[2]s and run `mv %[1]s %[2]s`",
			quote(t.Path), quote(path.Join(path.Dir(t.Path), path.Base(t.Path)[min(len(bladePrefix), len(path.Base(t.Path))):])))
	case now.HoldsData:
		return "", errors.New("left alone: it is not empty. Look at what it holds, move what you need, then remove it")
	}
	if err := unix.Unlinkat(parent.fd, path.Base(at), unix.AT_REMOVEDIR); err != nil {
		return "", fmt.Errorf("cannot remove it: %w", err)
	}
	return "removed the empty directory", nil
}

func (s *survey) removeMarker(t residue.Trace) (string, error) {
	dir := path.Join(markers, path.Base(t.Path))
	switch now, ok := s.marker(dir); {
	case !ok || now.Key() != t.Key() || now.Fixture != t.Fixture:
		return alreadyGone, nil
	case now.State != residue.Dead:
		return "", errors.New("left alone: its helper is running")
	}
	socket := path.Join(markers, "..", "sockets", path.Base(t.Fixture))
	if err := os.Remove(socket); err != nil && !gone(err) {
		return "", err
	}
	return "removed the marker", os.RemoveAll(dir)
}
