package ptrace

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// Proven reports whether this architecture's register code has been run by the tests.
const Proven = true

// What an interrupted call returns inside the kernel, negated.
const (
	restartSys    = 512
	restartNoIntr = 513
	restartNoHand = 514 // start again unless a signal handler runs
	restartBlock  = 516
)

type registers unix.PtraceRegs

func (r *registers) result() uint64 { return r.Rax }

// aim makes the thread's next instruction the call at pc.
func (r *registers) aim(pc, number uintptr, a [6]uintptr) {
	r.Rip, r.Rax = uint64(pc), uint64(number)
	r.Orig_rax = ^uint64(0) // in no call, so the kernel restarts none
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = uint64(a[0]), uint64(a[1]), uint64(a[2]), uint64(a[3]), uint64(a[4]), uint64(a[5])
}

// restartInterrupted turns EINTR into a restart. Only close has had its effect by then.
func (r *registers) restartInterrupted() bool {
	if int64(r.Orig_rax) < 0 || r.Orig_rax == unix.SYS_CLOSE || -r.Rax != uint64(unix.EINTR) {
		return false
	}
	r.Rax = ^uint64(restartNoHand) + 1
	return true
}

// stub is a system call, and then the way back to these registers and this signal mask. It changes no flag.
func (r registers) stub(mask uint64) []byte {
	if int64(r.Orig_rax) >= 0 {
		switch -r.Rax {
		case restartSys, restartNoIntr, restartNoHand, restartBlock:
			r.Rax, r.Rip = r.Orig_rax, r.Rip-2
		}
	}
	le := binary.LittleEndian
	code := []byte{0x0f, 0x05, 0xeb, 8} // syscall; jump over the mask
	code = le.AppendUint64(code, mask)
	code = append(code, 0x48, 0x8d, 0x35, 0xf1, 0xff, 0xff, 0xff) // lea rsi, the mask
	const rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11 = 0, 1, 2, 6, 7, 8, 9, 10, 11
	mov := func(register byte, value uint64) {
		code = le.AppendUint64(append(code, 0x48|register>>3, 0xb8|register&7), value)
	}
	mov(rax, unix.SYS_RT_SIGPROCMASK)
	mov(rdi, unix.SIG_SETMASK)
	mov(rdx, 0)
	mov(r10, 8)
	code = append(code, 0x0f, 0x05)
	mov(rax, r.Rax)
	mov(rcx, r.Rcx)
	mov(rdx, r.Rdx)
	mov(rsi, r.Rsi)
	mov(rdi, r.Rdi)
	mov(r8, r.R8)
	mov(r9, r.R9)
	mov(r10, r.R10)
	mov(r11, r.R11)
	return le.AppendUint64(append(code, 0xff, 0x25, 0, 0, 0, 0), r.Rip) // jmp to the address that follows
}
