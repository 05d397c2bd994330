package ptrace

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// What an interrupted call returns inside the kernel, negated.
const (
	restartSys    = 512
	restartNoIntr = 513
	restartNoHand = 514 // start again unless a signal handler runs
	restartBlock  = 516
)

type registers unix.PtraceRegs

func (r *registers) result() uint64 { return r.Rax }

// loop makes the calls in the table at rbx, and leaves past the single call that follows it.
var loop = []byte{
	0x0f, 0xb7, 0x4b, 38, // movzx ecx, the row's events
	0xe3, 2, 0xeb, 28, // jrcxz on; jmp out
	0x48, 0x8b, 0x03, 0x48, 0x8b, 0x7b, 8, 0x48, 0x8b, 0x73, 16, 0x48, 0x8b, 0x53, 24, // on: mov rax, rdi, rsi, rdx from the row
	0x0f, 0x05, 0x48, 0x89, 0x03, // syscall; mov [rbx], rax
	0x48, 0x8d, 0x5b, entrySize, 0xeb, 0x100 - 34, // lea rbx, the next row; jmp to the top
}

// aimLoop makes the thread run through a table of calls.
func (r *registers) aimLoop(stub, table uintptr) {
	r.aim(stub, 0, [6]uintptr{})
	r.Rip, r.Rbx = uint64(stub), uint64(table)
}

// aim makes the thread's next instruction the stub's single call.
func (r *registers) aim(stub, number uintptr, a [6]uintptr) {
	r.Rip, r.Rax = uint64(stub)+uint64(len(loop)), uint64(number)
	r.Orig_rax = ^uint64(0) // in no call, so the kernel restarts none
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = uint64(a[0]), uint64(a[1]), uint64(a[2]), uint64(a[3]), uint64(a[4]), uint64(a[5])
}

// restartInterrupted turns EINTR into a restart. Only close has had its effect by then.
func (r *registers) restartInterrupted() bool {
	if int64(r.Orig_rax) < 0 || r.Orig_rax == unix.SYS_CLOSE || -r.Rax != uint64(unix.EINTR) {
		return false
	}
	r.Rax = ^uint64(restartNoHand) + 1
	if r.Orig_rax == unix.SYS_OPEN || r.Orig_rax == unix.SYS_OPENAT || r.Orig_rax == unix.SYS_OPENAT2 {
		r.Rax = ^uint64(restartNoIntr) + 1 // a signal does not fail the open of a file, so neither may one that comes during the pause
	}
	return true
}

// wayBack needs only the stub: here a call keeps every vector register, and a jump needs no register.
func (c *Caller) wayBack(mask uint64) (wayBack, error) {
	return wayBack{code: c.saved.stub(mask), vectors: nothing, memory: nothing}, nil
}

// stub is the loop, a single call, and then the way back to these registers and this signal mask. It changes no flag.
func (r registers) stub(mask uint64) []byte {
	if int64(r.Orig_rax) >= 0 {
		switch -r.Rax {
		case restartSys, restartNoIntr, restartNoHand, restartBlock:
			r.Rax, r.Rip = r.Orig_rax, r.Rip-2
		}
	}
	le := binary.LittleEndian
	code := append(slices.Clone(loop), 0x0f, 0x05, 0xeb, 8) // syscall; jump over the mask
	code = le.AppendUint64(code, mask)
	code = append(code, 0x48, 0x8d, 0x35, 0xf1, 0xff, 0xff, 0xff) // lea rsi, the mask
	const rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11 = 0, 1, 2, 3, 6, 7, 8, 9, 10, 11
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
	mov(rbx, r.Rbx)
	mov(rsi, r.Rsi)
	mov(rdi, r.Rdi)
	mov(r8, r.R8)
	mov(r9, r.R9)
	mov(r10, r.R10)
	mov(r11, r.R11)
	return le.AppendUint64(append(code, 0xff, 0x25, 0, 0, 0, 0), r.Rip) // jmp to the address that follows
}
