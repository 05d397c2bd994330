package faultfs_test

import (
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// transfer is a direction of IO.
type transfer int

const (
	inward transfer = iota
	outward
)

// queue makes one asynchronous read or write, and waits for it. The buffer must not move, so it comes from aligned.
type queue func(way transfer, fd int, buf []byte, offset int64) (int, error)

func address(buf []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))) }

func completed(result int64) (int, error) {
	if result < 0 {
		return -1, unix.Errno(-result)
	}
	return int(result), nil
}

// newAIO returns a queue of Linux AIO, which libaio wraps.
func newAIO(t testing.TB) queue {
	var context uintptr
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&context)), 0); errno != 0 {
		t.Fatal("io_setup:", errno)
	}
	t.Cleanup(func() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, context, 0, 0) })
	return func(way transfer, fd int, buf []byte, offset int64) (int, error) {
		// The words of struct iocb. The third has the opcode, which is 0 to read and 1 to write, and the descriptor.
		request := &[8]uint64{2: uint64(way) | uint64(uint32(fd))<<32, 3: address(buf), 4: uint64(len(buf)), 5: uint64(offset)}
		if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, context, 1, uintptr(unsafe.Pointer(&request))); errno != 0 {
			return -1, errno
		}
		for {
			var event [4]int64
			if got, _, _ := unix.Syscall6(unix.SYS_IO_GETEVENTS, context, 1, 1, uintptr(unsafe.Pointer(&event)), 0, 0); got == 1 {
				runtime.KeepAlive(request)
				return completed(event[2])
			}
		}
	}
}

// ringParams is struct io_uring_params. The offsets are of each field within the ring's memory.
type ringParams struct {
	_           [10]uint32
	submissions struct{ head, tail, _, _, _, _, array, _, _, _ uint32 }
	completions struct{ head, tail, mask, _, _, entries, _, _, _, _ uint32 }
}

// newRing returns a queue of io_uring, with room for one request.
func newRing(t testing.TB) queue {
	const (
		requestsAt = 0x10000000 // IORING_OFF_SQES
		opRead     = 22         // IORING_OP_READ, which IORING_OP_WRITE follows
		getEvents  = 1          // IORING_ENTER_GETEVENTS
	)
	var p ringParams
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		t.Fatal("io_uring_setup:", errno)
	}
	rings, err := unix.Mmap(int(ring), 0, int(p.submissions.array)+int(p.completions.entries)+64, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	insist.OK(t, err)
	requests, err := unix.Mmap(int(ring), requestsAt, 64, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	insist.OK(t, err)
	t.Cleanup(func() { insist.OK(t, errors.Join(unix.Munmap(rings), unix.Munmap(requests), unix.Close(int(ring)))) })
	word := func(offset uint32) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&rings[offset])) }
	return func(way transfer, fd int, buf []byte, offset int64) (int, error) {
		*(*[8]uint64)(unsafe.Pointer(&requests[0])) = [8]uint64{uint64(opRead+way) | uint64(uint32(fd))<<32, uint64(offset), address(buf), uint64(len(buf))}
		tail := word(p.submissions.tail).Add(1)
		head := word(p.completions.head).Load()
		for word(p.completions.tail).Load() == head {
			unsent := tail - word(p.submissions.head).Load()
			if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, ring, uintptr(unsent), 1, getEvents, 0, 0); errno != 0 && errno != unix.EINTR {
				return -1, errno
			}
		}
		// A completion has 16 bytes, and its result comes after the first 8.
		result := int32(word(p.completions.entries + 16*(head&word(p.completions.mask).Load()) + 8).Load())
		word(p.completions.head).Add(1)
		return completed(int64(result))
	}
}

// pipe carries what sendfile and splice read.
type pipe struct{ out, in int }

func newPipe(t testing.TB) pipe {
	var ends [2]int
	insist.OK(t, unix.Pipe2(ends[:], unix.O_CLOEXEC))
	t.Cleanup(func() { insist.OK(t, errors.Join(unix.Close(ends[0]), unix.Close(ends[1]))) })
	insist.OK(t, errOf(unix.FcntlInt(uintptr(ends[0]), unix.F_SETPIPE_SZ, 1<<20)))
	return pipe{ends[0], ends[1]}
}

func (p pipe) drain(buf []byte, n int, err error) (int, error) {
	if n <= 0 {
		return n, err
	}
	return unix.Read(p.out, buf[:n])
}

// sendfile is pread by way of sendfile.
func (p pipe) sendfile(fd int, buf []byte, offset int64) (int, error) {
	n, err := unix.Sendfile(p.in, fd, &offset, len(buf))
	return p.drain(buf, n, err)
}

// splice is pread by way of splice.
func (p pipe) splice(fd int, buf []byte, offset int64) (int, error) {
	n, err := unix.Splice(fd, &offset, p.in, nil, len(buf), 0)
	return p.drain(buf, int(n), err)
}

// spliceTo is pwrite by way of splice.
func (p pipe) spliceTo(fd int, data []byte, offset int64) (int, error) {
	if _, err := unix.Write(p.in, data); err != nil {
		return -1, err
	}
	n, err := unix.Splice(p.out, nil, fd, &offset, len(data), 0)
	_, _ = p.drain(data, len(data)-max(0, int(n)), nil)
	return int(n), err
}
