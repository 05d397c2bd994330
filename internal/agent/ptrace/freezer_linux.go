package ptrace

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrGone means that the process ended.
var ErrGone = errors.New("the process has ended")

// Freezer holds processes still. It may be used only inside [Run], on that goroutine.
type Freezer struct {
	threads map[int]*thread
}

type thread struct {
	pid, tid int
	stopped  bool
	gone     bool
	status   unix.WaitStatus // of the last stop
}

// Run calls fn with a freezer, and resumes all that it froze. It waits for any child of its thread, so it
// belongs in a process that has no children.
func Run(fn func(*Freezer) error) error {
	done := make(chan error, 1)
	go func() {
		// Never unlocked: only the tracer's end lets go of a thread that was seized and has not stopped.
		runtime.LockOSThread()
		f := &Freezer{threads: map[int]*thread{}}
		err := fn(f)
		for _, t := range f.threads {
			if t.stopped {
				_ = unix.PtraceDetach(t.tid) // fails only for a thread that was killed
			}
		}
		done <- err
	}()
	return <-done
}

// Freeze stops every thread of the processes, those that they start meanwhile too. A process that has
// ended is passed over. A thread inside a slow call to a disk stops only when that returns.
func (f *Freezer) Freeze(pids []int, budget time.Duration) error {
	deadline := time.Now().Add(budget)
	for {
		var fresh []*thread
		for _, pid := range pids {
			seized, err := f.seize(pid)
			if err != nil {
				return err
			}
			fresh = append(fresh, seized...)
		}
		if len(fresh) == 0 {
			return nil
		}
		for _, t := range fresh {
			if err := f.awaitFreeze(t, deadline); errors.Is(err, os.ErrDeadlineExceeded) {
				return fmt.Errorf("thread %d of process %d did not stop within %s (state %s)", t.tid, t.pid, budget, status(t.tid, "State"))
			} else if err != nil {
				return err
			}
		}
	}
}

func (f *Freezer) seize(pid int) ([]*thread, error) {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // empty once the process has ended
	var seized []*thread
	for _, task := range tasks {
		tid, _ := strconv.Atoi(task.Name())
		if f.threads[tid] != nil {
			continue
		}
		options := uintptr(unix.PTRACE_O_TRACESYSGOOD)
		if mode := status(tid, "Seccomp"); mode != "" && mode != "0" {
			options |= unix.PTRACE_O_SUSPEND_SECCOMP // a filter may kill for a call that the program never makes
		}
		if err := request(unix.PTRACE_SEIZE, tid, 0, options); err != nil {
			if errors.Is(err, unix.ESRCH) || ended(tid) {
				continue
			}
			return seized, seizeError(pid, tid, options, err)
		}
		t := &thread{pid: pid, tid: tid}
		f.threads[tid] = t
		seized = append(seized, t)
		_ = unix.PtraceInterrupt(tid) // if it has just ended, the wait says so
	}
	return seized, nil
}

func seizeError(pid, tid int, options uintptr, err error) error {
	if tracer := status(tid, "TracerPid"); tracer != "0" {
		return fmt.Errorf("process %d is already traced by process %s", pid, tracer)
	}
	if options&unix.PTRACE_O_SUSPEND_SECCOMP != 0 {
		return fmt.Errorf("process %d has a seccomp filter, and suspending it takes CAP_SYS_ADMIN, a tracer with no filter and CONFIG_CHECKPOINT_RESTORE: %w", pid, err)
	}
	return fmt.Errorf("tracing process %d takes CAP_SYS_PTRACE: %w", pid, err)
}

// awaitFreeze waits until an interrupted thread has stopped, and delivers the signals that come first.
func (f *Freezer) awaitFreeze(t *thread, deadline time.Time) error {
	for pause := 20 * time.Microsecond; !t.gone; {
		switch {
		case t.stopped && t.trapped():
			return ignoreGone(t.hideInterruption())
		case t.stopped:
			signal := t.status.StopSignal()
			_ = unix.PtraceInterrupt(t.tid) // this stop used up the last request
			if err := ignoreGone(t.resume(unix.PTRACE_CONT, signal)); err != nil {
				return err
			}
		}
		if news, err := f.reap(unix.WNOHANG); err != nil {
			return err
		} else if news {
			continue
		}
		if time.Now().After(deadline) {
			return os.ErrDeadlineExceeded
		}
		// A leader that ends before its threads is never reported, nor is the old id of a thread that execs.
		if pause >= time.Millisecond && ended(t.tid) {
			t.gone = true
		}
		nap := unix.NsecToTimespec(int64(pause)) // a Go timer would take a millisecond
		_ = unix.Nanosleep(&nap, nil)
		pause = min(2*pause, time.Millisecond)
	}
	return nil
}

// reap records one event of any thread. Waiting for a single one would hang on a killed leader, which
// is reported only after its threads.
func (f *Freezer) reap(flags int) (bool, error) {
	var ws unix.WaitStatus
	tid, err := unix.Wait4(-1, &ws, flags|unix.WALL|unix.WNOTHREAD, nil)
	switch {
	case errors.Is(err, unix.EINTR):
		return false, nil
	case errors.Is(err, unix.ECHILD):
		for _, t := range f.threads {
			t.stopped, t.gone = false, true
		}
		return true, nil
	case err != nil:
		return false, os.NewSyscallError("wait4", err)
	}
	if t := f.threads[tid]; t != nil {
		t.status, t.stopped, t.gone = ws, ws.Stopped(), !ws.Stopped()
	}
	return tid > 0, nil
}

// trapped reports whether the thread stopped on request, or with its group, and not for a signal.
func (t *thread) trapped() bool { return t.status>>16 == unix.PTRACE_EVENT_STOP }

func (t *thread) resume(how int, signal unix.Signal) error {
	t.stopped = false
	return request(how, t.tid, 0, uintptr(signal))
}

// hideInterruption makes a call that the freeze failed with EINTR, such as epoll_wait, start again.
func (t *thread) hideInterruption() error {
	r, err := t.registers()
	if err != nil || !r.restartInterrupted() {
		return err
	}
	return t.setRegisters(&r)
}

func (t *thread) registers() (registers, error) {
	var r registers
	size, err := t.registerSet(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, r.bytes())
	if err == nil && size != uint64(unsafe.Sizeof(r)) {
		err = fmt.Errorf("process %d is a 32-bit program", t.pid)
	}
	return r, err
}

func (t *thread) setRegisters(r *registers) error {
	_, err := t.registerSet(unix.PTRACE_SETREGSET, unix.NT_PRSTATUS, r.bytes())
	return err
}

func (r *registers) bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(r)), unsafe.Sizeof(*r))
}

// registerSet reads or writes one set of registers, and returns its size.
func (t *thread) registerSet(how int, set uintptr, data []byte) (uint64, error) {
	iov := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	err := requestInto(how, t.tid, set, unsafe.Pointer(&iov))
	return iov.Len, err
}

func request(how, tid int, addr, data uintptr) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(how), uintptr(tid), addr, data, 0, 0)
	return requestError(errno)
}

func requestInto(how, tid int, addr uintptr, data unsafe.Pointer) error {
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(how), uintptr(tid), addr, uintptr(data), 0, 0)
	return requestError(errno)
}

func requestError(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError("ptrace", errno)
}

func ignoreGone(err error) error {
	if errors.Is(err, unix.ESRCH) {
		return nil
	}
	return err
}

// status is one field of a thread's status file, or "" once the thread is gone.
func status(tid int, field string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", tid))
	_, rest, _ := strings.Cut(string(text), "\n"+field+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func ended(tid int) bool {
	state := status(tid, "State")
	return state == "" || state[0] == 'Z' || state[0] == 'X'
}
