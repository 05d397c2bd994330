package ptrace

import (
	"encoding/binary"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// On arm64 a jump needs a register, and every system call clears most of the SVE registers, which memcpy may be using.
// Only rt_sigreturn can put all of them back, so the way back is a signal frame.

// The sets of registers that ptrace gives.
const (
	setNEON      = 2
	setSVE       = 0x405
	setStreaming = 0x40b
)

// The layout of the kernel's rt_sigframe, and of the records at its end.
const (
	frameStackFlags = 152
	frameMask       = 168
	frameRegisters  = 312
	frameRecords    = 592
	recordsRoom     = 4096

	neonMagic, neonSize = 0x46508001, 528
	sveMagic, sveHeader = 0x53564501, 16
)

// stackGap is how far below its mapping a stack pointer can be, before the stack has grown to meet it.
const stackGap = 1 << 20

var le = binary.LittleEndian

// wayBack writes a signal frame into the process's stack.
func (c *Caller) wayBack(mask uint64) (wayBack, error) {
	t := c.thread
	neon := make([]byte, neonSize)
	if _, err := t.registerSet(unix.PTRACE_GETREGSET, setNEON, neon); err != nil {
		return wayBack{}, err
	}
	if streaming, err := t.scalable(setStreaming); err != nil {
		return wayBack{}, err
	} else if streaming != nil {
		return wayBack{}, fmt.Errorf("process %d is in the middle of SME code, which a call would disturb; try again", t.pid)
	}
	sve, err := t.scalable(setSVE)
	if err != nil {
		return wayBack{}, err
	}
	frame := c.saved.frame(mask, neon, sve)
	at, err := c.roomFor(len(frame))
	if err != nil {
		return wayBack{}, err
	}
	back := wayBack{code: stub(at), vectors: nothing}
	if back.memory, err = c.keep(at, len(frame)); err != nil {
		return wayBack{}, fmt.Errorf("reading the stack of process %d: %w", t.pid, err)
	}
	if sve != nil {
		back.vectors = func() error {
			_, err := t.registerSet(unix.PTRACE_SETREGSET, setSVE, sve)
			return err
		}
	}
	_, err = unix.PtracePokeData(t.tid, at, frame)
	return back, err
}

// scalable returns a set of SVE's kind with its header, or nil if the thread is not using it.
func (t *thread) scalable(set uintptr) ([]byte, error) {
	const flags, inUse = 12, 1
	data := make([]byte, recordsRoom-neonSize-16)
	_, err := t.registerSet(unix.PTRACE_GETREGSET, set, data)
	switch {
	case errors.Is(err, unix.EINVAL): // the processor or the kernel has no such registers
		return nil, nil
	case err != nil || data[flags]&inUse == 0:
		return nil, err
	case int(le.Uint32(data)) > len(data):
		return nil, fmt.Errorf("process %d has vectors of more than 768 bits", t.pid)
	}
	return data[:le.Uint32(data)], nil
}

// roomFor finds unused memory on the main stack: below the stack pointer, as for a signal. If the thread is on another
// stack, such as a goroutine's, which may have no room, it takes the far end of the main one.
func (c *Caller) roomFor(size int) (uintptr, error) {
	start, end, err := region(c.thread.pid, "[stack]")
	if sp := uintptr(c.saved.Sp); sp >= start-stackGap && sp <= end {
		return (sp - uintptr(size)) &^ 15, err
	}
	return start, err
}

// frame is a signal frame that holds these registers and this signal mask.
func (r *registers) frame(mask uint64, neon, sve []byte) []byte {
	frame := make([]byte, frameRecords)
	le.PutUint32(frame[frameStackFlags:], 0xff) // not valid, so the kernel leaves the thread's signal stack as it is
	le.PutUint64(frame[frameMask:], mask)
	copy(frame[frameRegisters:], r.bytes())

	const vectors = 32 * 16
	frame = le.AppendUint32(le.AppendUint32(frame, neonMagic), neonSize)
	frame = append(frame, neon[vectors:vectors+8]...) // the status and control registers
	frame = append(frame, neon[:vectors]...)
	if sve != nil {
		const length = 8 // where both headers have the length of a vector
		header := make([]byte, sveHeader)
		le.PutUint32(header, sveMagic)
		le.PutUint32(header[4:], uint32(len(sve)))
		copy(header[length:], sve[length:length+2])
		frame = append(append(frame, header...), sve[sveHeader:]...)
	}
	return append(frame, make([]byte, 16)...) // no more records
}
