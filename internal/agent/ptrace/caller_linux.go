package ptrace

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	stubRoom    = 256 // the end of a vDSO holds padding or section headers, which no running program reads
	syscallStop = unix.SIGTRAP | 0x80
)

// Caller makes system calls as a frozen process.
type Caller struct {
	freezer *Freezer
	thread  *thread
	saved   registers
	stub    uintptr
}

// wayBack is what returns a borrowed thread to where it was.
type wayBack struct {
	code    []byte       // the stub, by which the thread returns if the tracer dies
	vectors func() error // puts back the vector registers that a call destroys
	memory  func() error // puts back the memory that holds the stub's data
}

func nothing() error { return nil }

// Borrow lends fn the main thread of a frozen process, and then leaves that thread as it was.
func (f *Freezer) Borrow(pid int, fn func(*Caller) error) error {
	t := f.threads[pid]
	if t == nil || !t.stopped {
		return ErrGone
	}
	err := (&Caller{freezer: f, thread: t}).borrow(fn)
	if err != nil && (t.gone || t.killed()) {
		return ErrGone
	}
	return err
}

// killed reports whether a stopped thread has left its stop, as only SIGKILL makes it do.
func (t *thread) killed() bool {
	_, err := t.registers()
	return errors.Is(err, unix.ESRCH)
}

func (c *Caller) borrow(fn func(*Caller) error) (err error) {
	t := c.thread
	if c.saved, err = t.registers(); err != nil {
		return err
	}
	var mask uint64
	if err := requestInto(unix.PTRACE_GETSIGMASK, t.tid, 8, unsafe.Pointer(&mask)); err != nil {
		return err
	}
	_, end, err := region(t.pid, "[vdso]")
	if err != nil {
		return err
	}
	c.stub = end - stubRoom
	back, err := c.wayBack(mask)
	if err != nil {
		return err
	}
	padding, err := c.keep(c.stub, len(back.code))
	if err != nil {
		return err
	}
	sequence, err := c.keepSequence()
	if err != nil {
		return err
	}
	if _, err := unix.PtracePokeData(t.tid, c.stub, back.code); err != nil {
		return fmt.Errorf("writing to the vDSO of process %d: %w", t.pid, err)
	}
	// In this order, and back in the reverse, the tracer may die between any two steps.
	if err := c.aim(unix.SYS_GETPID, [6]uintptr{}); err != nil {
		return err
	}
	if err := c.setMask(^uint64(0)); err != nil {
		return err
	}
	failure := fn(c)
	if err := c.park(); err != nil {
		return errors.Join(failure, err)
	}
	return errors.Join(failure, c.setMask(mask), sequence(), back.vectors(), t.setRegisters(&c.saved), back.memory(), padding())
}

// keep returns a function that puts back what the process's memory now holds.
func (c *Caller) keep(addr uintptr, size int) (restore func() error, err error) {
	old := make([]byte, size)
	_, err = unix.PtracePeekData(c.thread.tid, addr, old)
	return func() error {
		_, err := unix.PtracePokeData(c.thread.tid, addr, old)
		return err
	}, err
}

// keepSequence saves the pointer to the thread's restartable sequence. The kernel clears it when the
// thread runs elsewhere, and would then resume an interrupted sequence where it has to abort it.
func (c *Caller) keepSequence() (restore func() error, err error) {
	var rseq struct {
		area uint64
		_    [4]uint32
	}
	if err := requestInto(unix.PTRACE_GET_RSEQ_CONFIGURATION, c.thread.tid, unsafe.Sizeof(rseq), unsafe.Pointer(&rseq)); err != nil || rseq.area == 0 {
		return nothing, nil // this kernel or this thread has none
	}
	return c.keep(uintptr(rseq.area)+8, 8)
}

func (c *Caller) setMask(mask uint64) error {
	return requestInto(unix.PTRACE_SETSIGMASK, c.thread.tid, 8, unsafe.Pointer(&mask))
}

func (c *Caller) aim(number uintptr, args [6]uintptr) error {
	r := c.saved
	r.aim(c.stub, number, args)
	return c.thread.setRegisters(&r)
}

// Call makes a system call with up to six arguments. The call's own failure is a [unix.Errno].
func (c *Caller) Call(number uintptr, args ...uintptr) (uintptr, error) {
	var all [6]uintptr
	copy(all[:], args)
	if err := c.aim(number, all); err != nil {
		return 0, err
	}
	for range 2 { // into the call, and out of it
		if err := c.advance(unix.PTRACE_SYSCALL, func() bool { return c.thread.status.StopSignal() == syscallStop }); err != nil {
			return 0, err
		}
	}
	r, err := c.thread.registers()
	if err != nil {
		return 0, err
	}
	return outcome(r.result())
}

func outcome(result uint64) (uintptr, error) {
	if -result > 0 && -result < 4096 {
		return 0, unix.Errno(-result)
	}
	return uintptr(result), nil
}

// park brings the thread to the kind of stop in which it was frozen: only from there does the kernel
// restart the call that it was in.
func (c *Caller) park() error {
	if err := unix.PtraceInterrupt(c.thread.tid); err != nil {
		return err
	}
	return c.advance(unix.PTRACE_CONT, c.thread.trapped)
}

// advance lets the thread run until it stops as wanted.
func (c *Caller) advance(how int, wanted func() bool) (err error) {
	t := c.thread
	for signal := unix.Signal(0); ; {
		if t.stopped {
			if err := t.resume(how, signal); err != nil {
				return err
			}
		}
		for !t.stopped {
			if _, err := c.freezer.reap(0); err != nil {
				return err
			}
			if t.gone {
				return ErrGone
			}
		}
		if wanted() {
			return nil
		}
		if signal, err = t.stray(); err != nil {
			return err
		}
		if how == unix.PTRACE_CONT {
			_ = unix.PtraceInterrupt(t.tid) // this stop used up the last request
		}
	}
}

// stray returns the signal to pass on after a stop that was not asked for. Only SIGSTOP and faults get past the mask.
func (t *thread) stray() (unix.Signal, error) {
	switch signal := t.status.StopSignal(); {
	case t.trapped():
		return 0, nil
	case signal == unix.SIGSTOP:
		return signal, nil
	default:
		return 0, fmt.Errorf("process %d got %s during a call made for it", t.pid, unix.SignalName(signal))
	}
}

func (c *Caller) write(addr uintptr, data []byte) error {
	_, err := unix.ProcessVMWritev(c.thread.tid, local(data), []unix.RemoteIovec{{Base: addr, Len: len(data)}}, 0)
	return os.NewSyscallError("process_vm_writev", err)
}

func (c *Caller) read(addr uintptr, data []byte) error {
	_, err := unix.ProcessVMReadv(c.thread.tid, local(data), []unix.RemoteIovec{{Base: addr, Len: len(data)}}, 0)
	return os.NewSyscallError("process_vm_readv", err)
}

func local(data []byte) []unix.Iovec {
	return []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}
}

// region finds a mapping that the kernel has named, such as [vdso].
func region(pid int, name string) (start, end uintptr, err error) {
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil {
		return 0, 0, err
	}
	for line := range bytes.Lines(maps) {
		if bytes.HasSuffix(line, []byte(" "+name+"\n")) && !bytes.ContainsRune(line, '/') {
			_, err := fmt.Sscanf(string(line), "%x-%x", &start, &end)
			return start, end, err
		}
	}
	return 0, 0, fmt.Errorf("process %d has no %s mapping", pid, name)
}
