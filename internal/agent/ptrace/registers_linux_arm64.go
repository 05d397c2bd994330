package ptrace

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

const svc = 0xd4000001

// branchType is set just after an indirect jump. The next instruction must then be marked as a target, and the stub is not.
const branchType = 3 << 10

// The kernel has already rewound a call that it will restart when a tracer sees these.
type registers unix.PtraceRegs

func (r *registers) result() uint64 { return r.Regs[0] }

// loop makes the calls in the table at x9, and leaves past the single call that follows it.
var loop = []uint32{
	0x79404d20,             // ldrh w0, the row's events
	0x350000e0,             // cbnz w0, out
	0xa9400128, 0xa9410921, // ldp x8, x0 and x1, x2 from the row
	svc,
	0xf8028520, // str x0, [x9], and on to the next row
	0x17fffffa, // b to the top
}

// aimLoop makes the thread run through a table of calls.
func (r *registers) aimLoop(stub, table uintptr) {
	r.aim(stub, 0, [6]uintptr{})
	r.Pc, r.Regs[9] = uint64(stub), uint64(table)
}

// aim makes the thread's next instruction the stub's single call.
func (r *registers) aim(stub, number uintptr, args [6]uintptr) {
	r.Pc, r.Regs[8] = uint64(stub)+4*uint64(len(loop)), uint64(number)
	r.Pstate &^= branchType
	for i, arg := range args {
		r.Regs[i] = uint64(arg)
	}
}

// restartInterrupted leaves EINTR as it is. The result has replaced the call's first argument, and the kernel's
// copy of that cannot be told from one that a return from a signal handler has left.
func (r *registers) restartInterrupted() bool { return false }

// stub is the loop, a single call, and then a return through the signal frame at the given address.
func stub(frame uintptr) []byte {
	text := append(slices.Clone(loop), svc,
		0x58000080,                          // ldr x0, the frame's address
		0x9100001f,                          // mov sp, x0
		0xd2800008|unix.SYS_RT_SIGRETURN<<5, // mov x8, the call's number
		svc)
	code, _ := binary.Append(nil, binary.LittleEndian, text)
	return binary.LittleEndian.AppendUint64(code, uint64(frame))
}
