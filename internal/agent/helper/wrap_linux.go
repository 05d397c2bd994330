package helper

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/protocol"
)

var errLeaseEnded = errors.New("its lease is over: the test has ended, or its pod was deleted")

// waiter is a hook that waits for the fixture's decision.
type waiter struct {
	decision chan protocol.Decision
	done     chan error
}

// Next returns the next container that waits to start. It fails when an attachment breaks.
func (s *Server) Next(_ protocol.None, start *protocol.Start) error {
	select {
	case *start = <-s.starts:
		return nil
	case err := <-s.attachments.broken:
		return err
	case <-s.ended:
		return errLeaseEnded
	}
}

// Decide answers a container from Next, and returns when it is wrapped. A container that has stopped
// waiting, or has died, has not started, so there is nothing to wrap.
func (s *Server) Decide(d protocol.Decision, _ *protocol.None) error {
	s.mu.Lock()
	w := s.waiting[d.ContainerID]
	s.mu.Unlock()
	if w == nil {
		return nil
	}
	w.decision <- d
	return <-w.done
}

func (s *Server) acceptHooks(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			go s.answerHook(conn)
		}
	}
}

func (s *Server) answerHook(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(hookBudget))
	in, out := json.NewDecoder(conn), json.NewEncoder(conn)
	var request hookRequest
	if in.Decode(&request) != nil {
		return
	}
	request.Addresses = addressesOf(request.PID)
	w := &waiter{decision: make(chan protocol.Decision, 1), done: make(chan error, 1)}
	s.mu.Lock()
	s.waiting[request.ContainerID] = w
	s.mu.Unlock()
	var failure error
	defer func() {
		s.mu.Lock()
		delete(s.waiting, request.ContainerID)
		s.mu.Unlock()
		w.done <- failure
	}()

	decision := s.ask(request.Start, w)
	plan := hookPlan{Refusal: decision.Refusal, HelperPID: os.Getpid()}
	if plan.Refusal == "" {
		var err error
		if plan.Grafts, err = s.prepare(request, decision.Wraps); err != nil {
			plan.Refusal = err.Error()
		}
		if err != nil && !request.died() {
			failure = err
		}
	}
	// A hook that has gone takes its container with it, so only what it reports is a failure.
	var outcome hookOutcome
	if out.Encode(plan) == nil && in.Decode(&outcome) == nil && outcome.Error != "" {
		failure = errors.New(outcome.Error)
	}
}

func (s *Server) ask(start protocol.Start, w *waiter) protocol.Decision {
	late := time.After(hookBudget - time.Second)
	for offer := s.starts; ; {
		select {
		case offer <- start:
			offer = nil
		case d := <-w.decision:
			return d
		case <-s.ended:
			return protocol.Decision{Refusal: errLeaseEnded.Error()}
		case <-late:
			return protocol.Decision{Refusal: "the test did not say in time which volumes to wrap"}
		}
	}
}

// prepare mounts the volumes of a container, and keeps them mounted until it exits.
func (s *Server) prepare(request hookRequest, wraps []protocol.Wrap) ([]graft, error) {
	if len(wraps) == 0 && !s.volumes.supply.armed() { // A power cut takes the containers that have no volume too.
		return nil, nil
	}
	pidfd, err := unix.PidfdOpen(request.PID, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	leave := s.volumes.supply.enter(request.Start, wraps)
	var used []*mount
	defer func() {
		go func() {
			awaitExit(pidfd)
			for _, m := range used {
				s.volumes.unuse(m)
			}
			leave()
		}()
	}()

	// Outer mounts first, so that an inner one is wrapped where the container will see it.
	slices.SortFunc(wraps, func(a, b protocol.Wrap) int { return cmp.Compare(len(a.Destination), len(b.Destination)) })
	var grafts []graft
	for _, wrap := range wraps {
		root, err := openVolume(wrap, request.Sources[wrap.Destination])
		if err != nil {
			return nil, fmt.Errorf("the volume at %s: %w", wrap.Destination, err)
		}
		m, err := s.volumes.use(wrap.Volume, root)
		if err != nil {
			return nil, fmt.Errorf("mounting FUSE for %s: %w", wrap.Destination, err)
		}
		used = append(used, m)
		grafts = append(grafts, graft{Dir: m.dir, SubPath: wrap.SubPath, Destination: wrap.Destination})
	}
	return grafts, nil
}

func awaitExit(pidfd int) {
	defer unix.Close(pidfd)
	for {
		if _, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, -1); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// openVolume returns the root of the volume that source, a container's mount, is a part of. It is a
// detached copy, because a descriptor on the kubelet's own mount would hang the pod's deletion.
func openVolume(wrap protocol.Wrap, source string) (*os.File, error) {
	if source == "" {
		return nil, errors.New("the container has no such mount")
	}
	path := source
	if wrap.SubPath != "" {
		path = cmp.Or(wrap.HostPath, kubeletVolume(source, wrap.KubeletName))
	}
	dir, err := os.OpenFile(path, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("only a directory can be wrapped: %w", err)
	}
	defer dir.Close()
	if err := samePlace(dir, wrap.SubPath, source); err != nil {
		return nil, err
	}
	root, err := mounts.Clone(dir, "")
	if err == nil {
		// The first pod may have the claim read-only and the next one not. Each container's mount gets
		// its own flags, and a volume that cannot be made writable is read-only for them all.
		_ = mounts.Writable(root)
	}
	return root, err
}

// kubeletVolume finds a pod's volume from one of its subPath mounts.
func kubeletVolume(source, name string) string {
	pod, _, _ := strings.Cut(source, "/volume-subpaths/")
	plugins, _ := os.ReadDir(filepath.Join(pod, "volumes"))
	for _, plugin := range plugins {
		dir := filepath.Join(pod, "volumes", plugin.Name(), name)
		if plugin.Name() == "kubernetes.io~csi" {
			dir = filepath.Join(dir, "mount")
		}
		if _, err := os.Stat(dir); err == nil {
			return dir
		}
	}
	return filepath.Join(pod, "volumes", "*", name)
}

func samePlace(volume *os.File, subPath, source string) error {
	sub, err := mounts.Resolve(volume, subPath)
	if err != nil {
		return err
	}
	defer sub.Close()
	got, err := sub.Stat()
	if err != nil {
		return err
	}
	want, err := os.Stat(source)
	if err != nil {
		return err
	}
	if !os.SameFile(got, want) {
		return fmt.Errorf("%s is not what the kubelet mounted from %s", sub.Name(), source)
	}
	return nil
}
