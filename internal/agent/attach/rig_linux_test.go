package attach

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// A variable is initialised before the init that runs the keeper. A file named for a step, beside the
// journal, makes that step fail or wait, or kills the keeper, the server or both, once.
var _ = func() bool {
	atStep = func(step string) error {
		trigger := filepath.Join(filepath.Dir(os.Args[1]), strings.ReplaceAll(step, "/", "-"))
		action, err := os.ReadFile(trigger)
		if err != nil {
			return nil
		}
		_ = os.Remove(trigger)
		if server := os.Getppid(); string(action) == "server" || string(action) == "both" {
			for _ = unix.Kill(server, unix.SIGKILL); os.Getppid() == server; {
				time.Sleep(time.Millisecond)
			}
		}
		if string(action) == "keeper" || string(action) == "both" {
			_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		}
		if string(action) == "wait" {
			_ = os.WriteFile(trigger+".reached", nil, 0o600)
			for _, err := os.Stat(trigger + ".reached"); err == nil; _, err = os.Stat(trigger + ".reached") {
				time.Sleep(time.Millisecond)
			}
		}
		if string(action) == "fail" {
			return errors.New("planted failure")
		}
		return nil
	}
	return true
}()

// limitVariable gives a server, and so its keeper, a limit on descriptors.
const limitVariable = "TEST_DESCRIPTOR_LIMIT"

// TestMain lets the test binary be a server that can be killed: it attaches, and removes after a line of input.
func TestMain(m *testing.M) {
	if os.Args[0] != "server" {
		os.Exit(m.Run())
	}
	if limit, err := strconv.ParseUint(os.Getenv(limitVariable), 10, 64); err == nil {
		_ = syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit}) // lowering it cannot fail
	}
	pid, _ := strconv.Atoi(os.Args[1])
	a, err := Start(context.Background(), pid, os.Args[2], rules.NewSet(), Options{Journals: os.Args[3]})
	if err == nil {
		fmt.Println("attached")
		_, _ = fmt.Scanln()
		err = a.Remove(context.Background())
	}
	fmt.Println(err)
}

// rig is a data directory, and a place for journals.
type rig struct {
	testing.TB
	base, dir, journals string
}

func newRig(t testing.TB) rig {
	base, err := os.MkdirTemp("", "attach") // t.TempDir is closed to other users, and too long for a socket
	insist.OK(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(base) })
	r := rig{t, base, filepath.Join(base, "data"), filepath.Join(base, "journals")}
	insist.OK(t, errors.Join(os.Chmod(base, 0o777), os.Mkdir(r.dir, 0o755), os.Mkdir(r.journals, 0o700)))
	return r
}

// start runs a command in the data directory and in a private mount namespace, and ends its group with the test.
func (r rig) start(cmd *exec.Cmd) int {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Unshareflags, cmd.SysProcAttr.Setpgid, cmd.Dir = unix.CLONE_NEWNS, true, r.dir
	insist.OK(r, cmd.Start())
	r.Cleanup(func() { kill(cmd) })
	return cmd.Process.Pid
}

func kill(cmd *exec.Cmd) {
	if cmd.ProcessState == nil {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		_ = cmd.Wait()
	}
}

// python is a workload that does as it is told.
type python struct {
	rig
	cmd *exec.Cmd
	pid int
	in  io.Writer
	out *bufio.Scanner
}

func (r rig) python(program string) *python {
	script, err := filepath.Abs("testdata/workload.py")
	insist.OK(r, err)
	cmd := exec.Command(testenv.Program(r, "python3"), "-uS", script)
	cmd.Stderr = os.Stderr
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	p := &python{rig: r, cmd: cmd, pid: r.start(cmd), in: in, out: bufio.NewScanner(out)}
	p.out.Buffer(nil, 1<<24)
	p.do(program)
	return p
}

// do runs statements or an expression, and returns the value as text.
func (p *python) do(code string) string {
	p.Helper()
	insist.OK(p, json.NewEncoder(p.in).Encode(code))
	if !p.out.Scan() {
		p.Fatalf("the workload died in: %s", code)
	}
	var result struct{ Value, Error string }
	insist.OK(p, json.Unmarshal(p.out.Bytes(), &result))
	if result.Error != "" {
		p.Fatalf("%s\n%s", code, result.Error)
	}
	return result.Value
}

func (p *python) expect(code, want string) {
	p.Helper()
	if got := p.do(code); got != want {
		p.Fatalf("%s = %s, want %s", code, got, want)
	}
}

func (r rig) options() Options { return Options{Journals: r.journals, Owner: "test"} }

// attach attaches with a small delay on writes and syncs.
func (r rig) attach(pid int) (*Attachment, func() int64) {
	r.Helper()
	set := rules.NewSet()
	insist.OK(r, set.Put("slow", faults.Fault{Delay: time.Millisecond, Ops: faults.Write | faults.Fsync}, 1))
	a, err := Start(context.Background(), pid, r.dir, set, r.options())
	insist.OK(r, err)
	r.Cleanup(func() { _ = a.Remove(context.Background()) })
	return a, func() int64 { return set.Stats("slow").Hits }
}

func (r rig) plant(step, action string) {
	insist.OK(r, os.WriteFile(filepath.Join(r.journals, strings.ReplaceAll(step, "/", "-")), []byte(action), 0o600))
}

// during runs change, and does something while the keeper waits at one of its steps.
func (r rig) during(step string, meanwhile func(), change func() error) error {
	r.Helper()
	r.plant(step, "wait")
	done := make(chan error, 1)
	go func() { done <- change() }()
	reached := filepath.Join(r.journals, strings.ReplaceAll(step, "/", "-")+".reached")
	insist.Eventually(r, step, func() bool { _, err := os.Stat(reached); return err == nil })
	func() {
		defer os.Remove(reached)
		meanwhile()
	}()
	return <-done
}

// mounts is the part of a process's mount table that lies in the rig. The rest can change: a mount goes
// from every namespace when someone removes its directory.
func (r rig) mounts(pid int) string {
	table := "of " + namespaceOf(pid) + "\n"
	for line := range strings.Lines(readProc(pid, "mountinfo")) {
		if strings.Contains(line, r.base) {
			table += line
		}
	}
	return table
}

// verifyUntouched checks a process's mount table against an earlier one, and that no thread is stopped
// and no journal or unused trigger is left.
func (r rig) verifyUntouched(pid int, table string) {
	r.Helper()
	if now := r.mounts(pid); now != table {
		r.Fatalf("the mount table was\n%s\nand is\n%s", table, now)
	}
	if left, _ := os.ReadDir(r.journals); len(left) > 0 {
		r.Fatalf("left among the journals: %v", left)
	}
	r.verifyRunning(pid)
}

func (r rig) verifyRunning(pid int) {
	r.Helper()
	members, err := site{Namespace: namespaceOf(pid)}.members()
	insist.OK(r, err)
	for _, member := range members {
		tids, _ := numbers(proc(member, "task"))
		for _, tid := range tids {
			status := readProc(tid, "status")
			if state := field(status, "State"); status != "" && (strings.ContainsAny(state[:1], "tT") || field(status, "TracerPid") != "0") {
				r.Fatalf("thread %d is in state %s, traced by %s", tid, state, field(status, "TracerPid"))
			}
		}
	}
}

// locked reports whether someone holds a flock or a record lock on the real file.
func (r rig) locked(name string) bool {
	f, err := os.OpenFile(filepath.Join(r.dir, name), os.O_RDWR, 0)
	insist.OK(r, err)
	defer f.Close()
	probe := unix.Flock_t{Type: unix.F_WRLCK}
	insist.OK(r, unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &probe))
	if probe.Type != unix.F_UNLCK || unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return true
	}
	insist.OK(r, unix.Flock(int(f.Fd()), unix.LOCK_UN)) // a child that is being started may share f
	return false
}

func reasons(files []File) string {
	var lines []string
	for _, f := range files {
		lines = append(lines, f.Path+": "+f.Why)
	}
	return strings.Join(lines, "\n")
}
