package helper

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/signal"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/protocol"
)

// Server is one fixture's helper on one node. Its exported methods are the protocol's calls.
type Server struct {
	owner   string
	volumes *volumes
	grips   *grips
	starts  chan protocol.Start
	ended   chan struct{} // closed with the lease

	attachments attachments

	mu      sync.Mutex
	socket  net.Listener
	marked  []string
	waiting map[string]*waiter // by container ID
}

func newServer(owner string, cache faults.Cache) *Server {
	return &Server{
		owner: owner, volumes: newVolumes(owner, cache), grips: newGrips(owner), waiting: map[string]*waiter{},
		starts: make(chan protocol.Start), ended: make(chan struct{}),
		attachments: attachments{faults: map[string][]string{}, broken: make(chan error, 1)},
	}
}

// Serve answers calls until the lease ends. Then it clears every fault, and returns once no container
// uses its mounts: leaving sooner would fail the workload's IO. It needs a mount namespace of its own.
func Serve(owner string, cache faults.Cache, lease io.Reader, out io.Writer) error {
	signal.Ignore(unix.SIGPIPE, unix.SIGHUP)
	s := newServer(owner, cache)
	server := rpc.NewServer()
	if err := server.RegisterName(protocol.Service, s); err != nil {
		return err
	}
	// The end of the lease must not wait for calls, which may be stuck writing to a reader that has gone.
	calls, feed := io.Pipe()
	go server.ServeCodec(jsonrpc.NewServerCodec(struct {
		io.ReadCloser
		io.Writer
	}{calls, out}))
	follow(lease, feed)

	close(s.ended)
	s.mu.Lock()
	s.stopListening()
	s.mu.Unlock()
	s.grips.end()
	s.volumes.supply.end()
	s.volumes.clear()
	s.attachments.end()
	s.volumes.serving.Wait()
	return nil
}

// Greet shows that the helper is alive.
func (s *Server) Greet(_ protocol.None, hello *protocol.Hello) error {
	var name unix.Utsname
	err := unix.Uname(&name)
	*hello = protocol.Hello{PID: os.Getpid(), Kernel: unix.ByteSliceToString(name.Release[:])}
	return err
}

// Mark makes every new container of a namespace wait for this helper.
func (s *Server) Mark(namespace string, _ *protocol.None) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.socket == nil {
		if err := os.MkdirAll(filepath.Dir(socketPath(s.owner)), 0o700); err != nil {
			return err
		}
		_ = os.Remove(socketPath(s.owner)) // An earlier helper of this fixture may have gone down with the node.
		socket, err := net.Listen("unix", socketPath(s.owner))
		if err != nil {
			return err
		}
		s.socket = socket
		go s.acceptHooks(socket)
	}
	if err := os.MkdirAll(markerDir(namespace), 0o755); err != nil {
		return err
	}
	s.marked = append(s.marked, namespace)
	return replace(ownerFile(namespace), []byte(s.owner))
}

// Unmark ends wrapping. Only this call does: a lease that merely ends leaves the namespaces closed.
func (s *Server) Unmark(_ protocol.None, _ *protocol.None) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, namespace := range s.marked {
		errs = append(errs, os.RemoveAll(markerDir(namespace)))
	}
	s.marked = nil
	return errors.Join(errs...)
}

func (s *Server) stopListening() {
	if s.socket != nil {
		s.socket.Close()
	}
}

// Put installs a fault on a volume, mounted or not, or changes it.
func (s *Server) Put(rule protocol.Rule, _ *protocol.None) error {
	s.attachments.mu.Lock()
	defer s.attachments.mu.Unlock()
	if err := s.volumes.put(rule); err != nil {
		return fmt.Errorf("fault %s: %w", rule.ID, err)
	}
	return nil
}

// Renew changes a fault on a volume and starts new counts. It returns the old ones, if the volume has been mounted.
func (s *Server) Renew(rule protocol.Rule, counts *[]protocol.Count) (err error) {
	s.attachments.mu.Lock()
	defer s.attachments.mu.Unlock()
	if *counts, err = s.volumes.renew(rule); err != nil {
		return fmt.Errorf("fault %s: %w", rule.ID, err)
	}
	return nil
}

// Failures says how the helper's filesystems have harmed their workloads, whether or not a fault was on.
func (s *Server) Failures(_ protocol.None, failures *[]string) error {
	*failures = s.volumes.failures()
	return nil
}

// Release lets go the calls that a fault holds.
func (s *Server) Release(id string, _ *protocol.None) error {
	s.volumes.release(id)
	return nil
}

// Counts says what a fault has done so far.
func (s *Server) Counts(id string, counts *[]protocol.Count) error {
	*counts = s.volumes.counts(id)
	return nil
}

// Remove ends a fault for good and says what it did. It can be repeated.
func (s *Server) Remove(id string, counts *[]protocol.Count) error {
	*counts = s.volumes.remove(id)
	return nil
}
