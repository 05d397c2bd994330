package faultfs_test

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// The tests are the workload. They run in a mount namespace of their own, and each volume's server is a child.
const roleVariable = "FAULTFS_TEST_ROLE"

// patience bounds waits that should end at once, on a machine that may be very busy.
const patience = 30 * time.Second

// The main thread must never be lent to userThread: a change of user would cancel its parent-death signal.
func init() { runtime.LockOSThread() }

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "tests":
		os.Exit(m.Run())
	case "server":
		server := rpc.NewServer()
		_ = server.Register(&Remote{set: rules.NewSet()})
		server.ServeCodec(jsonrpc.NewServerCodec(pipes{os.Stdin, os.Stdout}))
	case "mapper":
		dirtyMapping(os.Args[1])
	case "locker":
		lockOnRequest(os.Args[1])
	default:
		os.Exit(testenv.RunInOwnMounts(self("tests", os.Args[1:]...)))
	}
}

func self(role string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = os.Stderr
	return cmd
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Remote is a server's controls.
type Remote struct {
	set    *rules.Set
	server *faultfs.Server
}

type Mounting struct {
	Real, Dir   string
	Cache       faults.Cache
	Shared      bool
	Descriptors uint64 // the server's limit, if not 0
}

type Injection struct {
	ID    string
	Fault faults.Fault
	Seed  int64
}

func (r *Remote) Mount(m Mounting, connection *uint32) error {
	if m.Descriptors != 0 {
		if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: m.Descriptors, Max: m.Descriptors}); err != nil {
			return err
		}
	}
	root, err := os.OpenFile(m.Real, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	if r.server, err = faultfs.Mount(m.Dir, root, faultfs.Options{Rules: r.set, Cache: m.Cache, Shared: m.Shared, Source: "treacle:test"}); err != nil {
		return err
	}
	*connection = r.server.Connection()
	return nil
}

func (r *Remote) Put(i Injection, _ *bool) error { return r.set.Put(i.ID, i.Fault, i.Seed) }

func (r *Remote) Release(id string, _ *bool) error {
	r.set.Release(id)
	return nil
}

func (r *Remote) Remove(id string, stats *faults.Stats) error {
	*stats = r.set.Remove(id)
	return nil
}

func (r *Remote) Stats(id string, stats *faults.Stats) error {
	*stats = r.set.Stats(id)
	return nil
}

func (r *Remote) Handles(_ bool, n *int) error {
	*n = r.server.Handles()
	return nil
}

// Ended waits for serving to end, and fails if the server still has any of the volume open.
func (r *Remote) Ended(real string, _ *bool) error {
	select {
	case <-r.server.Done():
	case <-time.After(patience):
		return fmt.Errorf("the server has not ended, and has %d handles", r.server.Handles())
	}
	fds, _ := filepath.Glob("/proc/self/fd/*")
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); len(target) >= len(real) && target[:len(real)] == real || target == "/dev/fuse" {
			return fmt.Errorf("the server still has %s open", target)
		}
	}
	return nil
}

func (r *Remote) Detach(_ bool, _ *bool) error {
	r.set.Clear()
	return r.server.Detach()
}

// volume is a real directory, Real, wrapped at Dir.
type volume struct {
	Mounting
	t          testing.TB
	remote     *rpc.Client
	pid        int
	connection uint32
}

var cacheModes = testenv.CacheModes()

func inBothModes(t *testing.T, test func(t *testing.T, v *volume)) {
	for _, cache := range cacheModes {
		t.Run(string(cache), func(t *testing.T) { test(t, wrap(t, Mounting{Cache: cache})) })
	}
}

// publicDir is a directory that any user can reach and write.
func publicDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "faultfs")
	insist.OK(t, err)
	t.Cleanup(func() { insist.OK(t, os.RemoveAll(dir)) })
	insist.OK(t, os.Chmod(dir, 0o777))
	return dir
}

func wrap(t testing.TB, m Mounting) *volume {
	t.Helper()
	if m.Real == "" {
		m.Real = publicDir(t)
	}
	m.Dir = publicDir(t)
	server := self("server")
	v := &volume{Mounting: m, t: t, remote: jsonrpc.NewClient(startPiped(t, server)), pid: server.Process.Pid}
	v.call("Mount", m, &v.connection)
	t.Cleanup(func() {
		err := errors.Join(v.remote.Call("Remote.Detach", true, nil), v.remote.Call("Remote.Ended", m.Real, nil))
		insist.OK(t, errors.Join(err, v.remote.Close(), server.Wait()))
	})
	return v
}

func startPiped(t testing.TB, cmd *exec.Cmd) pipes {
	in, err := cmd.StdinPipe()
	insist.OK(t, err)
	out, err := cmd.StdoutPipe()
	insist.OK(t, err)
	start(t, cmd)
	return pipes{out, in}
}

// start starts a process that does not outlive the test.
func start(t testing.TB, cmd *exec.Cmd) {
	t.Helper()
	insist.OK(t, cmd.Start())
	t.Cleanup(func() {
		if cmd.Process.Kill() == nil {
			_, _ = cmd.Process.Wait()
		}
	})
}

func (v *volume) call(method string, args, reply any) {
	v.t.Helper()
	insist.OK(v.t, v.remote.Call("Remote."+method, args, reply))
}

// inject puts a fault under its name.
func (v *volume) inject(f faults.Fault) {
	v.t.Helper()
	v.call("Put", Injection{f.Name, f, 1}, nil)
}

func (v *volume) stats(name string) (s faults.Stats) {
	v.call("Stats", name, &s)
	return s
}

func (v *volume) remove(name string) (s faults.Stats) {
	v.call("Remove", name, &s)
	return s
}

func (v *volume) awaitHits(n int64) {
	v.t.Helper()
	insist.Within(v.t, patience, fmt.Sprint(n, " hits"), func() bool { return v.stats("").Hits >= n })
}

func (v *volume) path(name string) string { return filepath.Join(v.Dir, name) }

func (v *volume) real(name string) string { return filepath.Join(v.Real, name) }

// open opens or creates a file on the mount, until the test ends.
func (v *volume) open(name string, flags int) *os.File {
	v.t.Helper()
	return open(v.t, v.path(name), flags)
}

func open(t testing.TB, path string, flags int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|flags, 0o666)
	insist.OK(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func errOf[T any](_ T, err error) error { return err }

// background starts do, and returns a function that waits for its result.
func background(t testing.TB, do func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- do() }()
	return func() error {
		t.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(patience):
			t.Fatalf("a call is still blocked after %v", patience)
			return nil
		}
	}
}

func timed(t testing.TB, do func() error) time.Duration {
	t.Helper()
	start := time.Now()
	insist.OK(t, do())
	return time.Since(start)
}

func contents(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	insist.OK(t, err)
	return string(data)
}

func stat(t testing.TB, path string) (st unix.Stat_t) {
	t.Helper()
	insist.OK(t, unix.Lstat(path, &st))
	return st
}

// aligned returns a buffer that starts on a page boundary.
func aligned(t testing.TB, size int) []byte {
	buf, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE|unix.MAP_POPULATE)
	insist.OK(t, err)
	t.Cleanup(func() { _ = unix.Munmap(buf) })
	return buf
}

// The workload's user, and a supplementary group such as a pod's fsGroup.
const (
	userID  = 4321
	groupID = 4322
	fsGroup = 4323
)

// userThread returns a function that runs calls on a thread that is not root, and has its own umask.
func userThread(t testing.TB, umask int) func(do func()) {
	calls, done := make(chan func()), make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_FS)
		unix.Umask(umask)
		groups := []uint32{fsGroup}
		_, _, e1 := unix.RawSyscall(unix.SYS_SETGROUPS, 1, uintptr(unsafe.Pointer(&groups[0])), 0)
		_, _, e2 := unix.RawSyscall(unix.SYS_SETRESGID, groupID, groupID, groupID)
		_, _, e3 := unix.RawSyscall(unix.SYS_SETRESUID, userID, userID, userID)
		if errno := max(e1, e2, e3); errno != 0 {
			err = errno
		}
		done <- err
		for do := range calls {
			do()
			done <- nil
		}
	}()
	t.Cleanup(func() { close(calls) })
	insist.OK(t, <-done)
	return func(do func()) {
		calls <- do
		insist.OK(t, <-done)
	}
}
