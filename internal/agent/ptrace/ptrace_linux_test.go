package ptrace

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// The test binary plays the other processes, on its main thread, which is the one that is borrowed.
func init() {
	runtime.LockOSThread()
	if len(os.Args) != 2 {
		return
	}
	switch os.Args[0] {
	case "tracee":
		tracee(os.Args[1])
	case "borrower": // stays in the middle of its work, to be killed there
		pid, _ := strconv.Atoi(os.Args[1])
		panic(borrow(pid, func(c *Caller) error {
			if _, err := c.Call(unix.SYS_GETPID); err != nil {
				return err
			}
			fmt.Println("ready")
			_, err := fmt.Scanln()
			return err
		}))
	case "tracer":
		pid, _ := strconv.Atoi(os.Args[1])
		fmt.Println("ready")
		for {
			swaps := slices.Repeat([]Swap{{FD: unix.Stderr, With: unix.Stderr}}, 500)
			if err := borrow(pid, func(c *Caller) error { return c.Replace(swaps, 100) }); err != nil {
				panic(err)
			}
		}
	}
}

// tracee repeats one piece of work and dies if that ever goes wrong. It answers each line of input with its rounds.
func tracee(work string) {
	var rounds, signals atomic.Int64
	received := make(chan os.Signal, 1)
	signal.Notify(received, unix.SIGUSR1)
	go func() {
		for range received {
			signals.Add(1)
		}
	}()
	go func() {
		for in := bufio.NewScanner(os.Stdin); in.Scan(); {
			fmt.Println(rounds.Load(), signals.Load())
		}
		os.Exit(0)
	}()
	if work == "seccomp" {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_GETPPID, Jf: 1},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_KILL_PROCESS},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		}
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if err := unix.Prctl(unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program)), 0, 0); err != nil {
			panic(err)
		}
	}
	epoll, _ := unix.EpollCreate1(0)
	data := make([]byte, 1<<16)
	sum := sha256.Sum256(data)
	var mask, now unix.Sigset_t
	if work != "compute" { // so that only a freeze can interrupt
		mask.Val[0] = 1<<(unix.SIGURG-1) | 1<<(unix.SIGUSR1-1)
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
	fmt.Println("ready")
	for ; ; rounds.Add(1) {
		var err error
		switch work {
		case "compute":
			if sha256.Sum256(data) != sum {
				err = errors.New("wrong sum")
			}
		case "epoll":
			_, err = unix.EpollWait(epoll, make([]unix.EpollEvent, 1), 5)
			if runtime.GOARCH == "arm64" && errors.Is(err, unix.EINTR) {
				err = nil // see restartInterrupted
			}
		default:
			err = unix.Nanosleep(&unix.Timespec{Nsec: 5e6}, nil)
		}
		if _ = unix.PthreadSigmask(unix.SIG_BLOCK, nil, &now); err != nil || now != mask {
			panic(fmt.Sprint(err, now))
		}
	}
}

type process struct {
	*exec.Cmd
	in  io.Writer
	out *bufio.Reader
}

func launch(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	started := make(chan error)
	go func() { // from a thread that then ends, so that no freezer inherits the child
		runtime.LockOSThread()
		started <- cmd.Start()
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
}

func play(t *testing.T, role, argument string) process {
	t.Helper()
	cmd := &exec.Cmd{Path: "/proc/self/exe", Args: []string{role, argument}, Stderr: os.Stderr}
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	launch(t, cmd)
	p := process{cmd, in, bufio.NewReader(out)}
	if line, err := p.out.ReadString('\n'); line != "ready\n" {
		t.Fatalf("%s said %q: %v", role, line, err)
	}
	return p
}

func (p process) counts(t *testing.T) (rounds, signals int) {
	t.Helper()
	fmt.Fprintln(p.in)
	if _, err := fmt.Fscanln(p.out, &rounds, &signals); err != nil {
		t.Fatalf("the process has died: %v", err)
	}
	return rounds, signals
}

func (p process) advances(t *testing.T) {
	t.Helper()
	start, _ := p.counts(t)
	insist.Within(t, 30*time.Second, "more rounds", func() bool { now, _ := p.counts(t); return now > start+1 })
}

func borrow(pid int, fn func(*Caller) error) error {
	return Run(func(f *Freezer) error {
		if err := f.Freeze([]int{pid}, 30*time.Second); err != nil {
			return err
		}
		return f.Borrow(pid, fn)
	})
}

func getpid(pid int) (got uintptr, err error) {
	err = borrow(pid, func(c *Caller) error {
		for range 5 {
			if got, err = c.Call(unix.SYS_GETPID); err != nil {
				return err
			}
		}
		return nil
	})
	return got, err
}

func TestCallsGoUnnoticed(t *testing.T) {
	for _, work := range []string{"compute", "epoll", "sleep"} {
		t.Run(work, func(t *testing.T) {
			p := play(t, "tracee", work)
			for range testenv.Rounds(20, 500) {
				if got, err := getpid(p.Process.Pid); err != nil || int(got) != p.Process.Pid {
					t.Fatalf("getpid = %d, %v; want %d", got, err, p.Process.Pid)
				}
			}
			p.advances(t)
		})
	}
}

func TestThreadRepairsItselfWhenTheTracerIsKilled(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, work := range []string{"compute", "sleep"} {
		t.Run(work, func(t *testing.T) {
			p := play(t, "tracee", work)
			for range testenv.Rounds(15, 300) {
				tracer := play(t, "tracer", strconv.Itoa(p.Process.Pid))
				time.Sleep(time.Duration(random.IntN(5000)) * time.Microsecond)
				_ = tracer.Process.Kill()
				if err := tracer.Wait(); !strings.Contains(err.Error(), "killed") {
					t.Fatalf("the tracer ended by itself: %v", err)
				}
				p.advances(t)
			}
		})
	}
}

func TestSignalSentDuringACallArrivesAfterIt(t *testing.T) {
	p := play(t, "tracee", "compute")
	err := borrow(p.Process.Pid, func(c *Caller) error {
		_, err := c.Call(unix.SYS_TGKILL, uintptr(p.Process.Pid), uintptr(p.Process.Pid), uintptr(unix.SIGUSR1))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	insist.Within(t, 30*time.Second, "the signal", func() bool { _, signals := p.counts(t); return signals == 1 })
}

func TestStoppedProcessStaysStopped(t *testing.T) {
	p := play(t, "tracee", "sleep")
	stopped := func() bool { return strings.HasPrefix(status(p.Process.Pid, "State"), "T") }
	_ = p.Process.Signal(unix.SIGSTOP)
	insist.Within(t, 30*time.Second, "the stop", stopped)
	if got, err := getpid(p.Process.Pid); err != nil || int(got) != p.Process.Pid {
		t.Fatalf("getpid = %d, %v", got, err)
	}
	insist.Within(t, 30*time.Second, "the stop to return", stopped)
	_ = p.Process.Signal(unix.SIGCONT)
	p.advances(t)
}

func TestSeccompFilterIsSuspended(t *testing.T) {
	p := play(t, "tracee", "seccomp")
	if err := borrow(p.Process.Pid, func(c *Caller) error { _, err := c.Call(unix.SYS_GETPPID); return err }); err != nil {
		t.Fatal(err)
	}
	p.advances(t)
}

func TestFailedCallGivesItsErrno(t *testing.T) {
	p := play(t, "tracee", "sleep")
	if err := borrow(p.Process.Pid, func(c *Caller) error { _, err := c.Call(unix.SYS_CLOSE, 9999); return err }); !errors.Is(err, unix.EBADF) {
		t.Fatalf("got %v, want EBADF", err)
	}
	p.advances(t)
}

func TestProcessKilledDuringACallIsGone(t *testing.T) {
	p := play(t, "tracee", "sleep")
	err := borrow(p.Process.Pid, func(c *Caller) error {
		_, err := c.Call(unix.SYS_KILL, uintptr(p.Process.Pid), uintptr(unix.SIGKILL))
		return err
	})
	if !errors.Is(err, ErrGone) {
		t.Fatalf("got %v, want ErrGone", err)
	}
}

func TestReplaceLeavesOnlyTheSwap(t *testing.T) {
	p := play(t, "tracee", "sleep")
	file, err := os.Create(filepath.Join(t.TempDir(), "new"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	table := fmt.Sprintf("/proc/%d/fd", p.Process.Pid)
	before, _ := filepath.Glob(table + "/*")
	replace := func(fd int) error {
		return borrow(p.Process.Pid, func(c *Caller) error { return c.Replace([]Swap{{FD: fd, With: int(file.Fd())}}, SpareDescriptors) })
	}
	if err := replace(WorkingDirectory); !errors.Is(err, unix.ENOTDIR) {
		t.Errorf("got %v, want ENOTDIR", err)
	}
	if err := replace(unix.Stderr); err != nil {
		t.Fatal(err)
	}
	after, _ := filepath.Glob(table + "/*")
	if target, _ := os.Readlink(table + "/2"); target != file.Name() || !slices.Equal(before, after) {
		t.Errorf("descriptor 2 is %s; the table was %v and is %v", target, before, after)
	}
	p.advances(t)
}

func TestSecondTracerIsNamed(t *testing.T) {
	p := play(t, "tracee", "sleep")
	err := borrow(p.Process.Pid, func(*Caller) error { _, err := getpid(p.Process.Pid); return err })
	if err == nil || !strings.Contains(err.Error(), "already traced by process") {
		t.Fatalf("got %v", err)
	}
	p.advances(t)
}
