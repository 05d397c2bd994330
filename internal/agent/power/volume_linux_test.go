package power_test

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/agent/power"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// The tests are the workload. They run in a mount namespace of their own, and each server is a child.
const roleVariable = "POWER_TEST_ROLE"

// patience bounds waits that should end at once, on a machine that may be very busy.
const patience = time.Minute

var cacheModes = testenv.CacheModes()

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "tests":
		os.Exit(m.Run())
	case "server":
		server := rpc.NewServer()
		_ = server.Register(&Remote{})
		server.ServeCodec(jsonrpc.NewServerCodec(pipes{os.Stdin, os.Stdout}))
	default:
		os.Exit(testenv.RunInOwnMounts(self("tests", os.Args[1:]...)))
	}
}

func self(role string, args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stderr = os.Stderr
	return cmd
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Remote is a server's controls. It has one volume at a time.
type Remote struct {
	Setup
	log    *power.Log
	set    *rules.Set
	server *faultfs.Server
	cuts   chan faults.Call
}

type Setup struct {
	Real     string
	Cache    faults.Cache
	Model    faults.PowerModel
	Bounds   power.Bounds
	NoLog    bool
	Attached bool
}

func (r *Remote) Arm(s Setup, _ *bool) error {
	*r = Remote{Setup: s, set: rules.NewSet(), cuts: make(chan faults.Call, 8)}
	if !s.NoLog {
		r.log = power.NewBoundedLog(s.Model, s.Bounds)
		r.set.OnPowerLoss(func(_ string, at faults.Call) {
			r.log.Cut()
			r.cuts <- at
		})
	}
	return nil
}

func (r *Remote) Mount(dir string, _ *bool) error {
	root, err := os.OpenFile(r.Real, unix.O_PATH, 0)
	if err == nil {
		r.server, err = faultfs.Mount(dir, root, faultfs.Options{Rules: r.set, Cache: r.Cache, Power: r.log, Attached: r.Attached})
	}
	return err
}

func (r *Remote) Put(f faults.Fault, _ *bool) error { return r.set.Put("", f, 1) }

func (r *Remote) SetModel(m faults.PowerModel, _ *bool) error {
	r.log.SetModel(m)
	return nil
}

func (r *Remote) Stats(_ bool, stats *faults.Stats) error {
	*stats = r.set.Stats("")
	return nil
}

// Do takes a step that has no argument and no result.
func (r *Remote) Do(step string, _ *bool) error {
	if step == "sync" {
		return r.log.Sync()
	}
	map[string]func(){"cut": r.log.Cut, "fail": r.log.FailWaiting, "close": r.log.Close, "clear": r.set.Clear}[step]()
	return nil
}

func (r *Remote) AwaitCut(_ bool, at *faults.Call) error {
	select {
	case *at = <-r.cuts:
		return nil
	case <-time.After(patience):
		return errors.New("no fault has cut the power")
	}
}

func (r *Remote) RollBack(seed int64, loss *faults.Loss) (err error) {
	*loss, err = r.log.RollBack(seed)
	return err
}

func (r *Remote) Unmount(_ bool, _ *bool) error {
	if err := r.server.Detach(); err != nil {
		return err
	}
	select {
	case <-r.server.Done():
	case <-time.After(patience):
		return errors.New("the server has not ended")
	}
	if failures := r.server.Findings().Failures; len(failures) > 0 {
		return errors.New(failures[0])
	}
	return nil
}

// server is a child that serves one volume after another.
type server struct {
	remote *rpc.Client
	pid    int
}

func startServer(t testing.TB) server {
	cmd := self("server")
	in, err := cmd.StdinPipe()
	insist.OK(t, err)
	out, err := cmd.StdoutPipe()
	insist.OK(t, err)
	insist.OK(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return server{jsonrpc.NewClient(pipes{out, in}), cmd.Process.Pid}
}

// volume is a real directory, Real, wrapped at dir.
type volume struct {
	server
	Setup
	t   testing.TB
	dir string
}

// wrap runs a script in a new real directory, which is then durable, and mounts it.
func (s server) wrap(t testing.TB, setup Setup, script string) *volume {
	t.Helper()
	if setup.Real == "" {
		setup.Real = publicDir(t)
	}
	run(t, setup.Real, script)
	v := &volume{server: s, Setup: setup, t: t}
	v.call("Arm", setup, nil)
	v.mount()
	return v
}

func wrap(t testing.TB, setup Setup, script string) *volume {
	t.Helper()
	return startServer(t).wrap(t, setup, script)
}

func (v *volume) mount() {
	v.t.Helper()
	dir := publicDir(v.t)
	v.call("Mount", dir, nil)
	v.t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) }) // the test may have done it
	v.dir = dir
}

func (v *volume) call(method string, args, reply any) {
	v.t.Helper()
	insist.OK(v.t, v.remote.Call("Remote."+method, args, reply))
}

func (v *volume) do(step string) {
	v.t.Helper()
	v.call("Do", step, nil)
}

func (v *volume) run(script string) {
	v.t.Helper()
	run(v.t, v.dir, script)
}

func (v *volume) rollBack(seed int64) (loss faults.Loss) {
	v.t.Helper()
	v.call("RollBack", seed, &loss)
	return loss
}

func (v *volume) stats() (stats faults.Stats) {
	v.call("Stats", true, &stats)
	return stats
}

// failFsync has one fsync of a file fail with EIO.
func (v *volume) failFsync(path string) error {
	v.call("Put", faults.Fault{Ops: faults.Fsync, Errno: faults.EIO}, nil)
	defer v.do("clear")
	return step{verb: "fsync", path: path}.apply(v.dir)
}

// want checks the real directory.
func (v *volume) want(want string) {
	v.t.Helper()
	insist.Equal(v.t, "the real directory", readTree(v.t, v.Real).String(), want)
}

// held counts the server's descriptors of anything in the real directory.
func (v *volume) held() (count int) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", v.pid))
	for _, link := range links {
		if target, _ := os.Readlink(link); len(target) >= len(v.Real) && target[:len(v.Real)] == v.Real {
			count++
		}
	}
	return count
}

// publicDir is a directory that any user can reach and write.
func publicDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "power")
	insist.OK(t, err)
	t.Cleanup(func() { insist.OK(t, os.RemoveAll(dir)) })
	insist.OK(t, os.Chmod(dir, 0o777))
	return dir
}

func errOf[T any](_ T, err error) error { return err }
