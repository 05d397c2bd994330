package faultfs_test

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// LiveMemory is the server's heap and stacks after a collection.
func (r *Remote) LiveMemory(_ bool, bytes *uint64) error {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	*bytes = stats.HeapAlloc + stats.StackInuse
	return nil
}

// serverFigure reads a number from one of the server's files in /proc.
func (v *volume) serverFigure(file, name string) (figure float64) {
	_, rest, _ := strings.Cut(contents(v.t, fmt.Sprintf("/proc/%d/%s", v.pid, file)), name+":")
	insist.OK(v.t, errOf(fmt.Sscan(rest, &figure)))
	return figure
}

// writeDeeply submits one asynchronous write for each block of data, to every other block of a file
// that is long enough. It returns a wait for them all.
func writeDeeply(t *testing.T, f *os.File, data []byte) (wait func() error) {
	type control struct { // struct iocb
		_                    [2]uint64
		opcode               uint16
		_                    int16
		fd                   uint32
		buffer, size, offset uint64
		_                    [2]uint64
	}
	type event struct { // struct io_event
		_      [2]uint64
		result int64
		_      int64
	}
	const pwrite = 1
	depth := len(data) / block
	var queue uintptr
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, uintptr(depth), uintptr(unsafe.Pointer(&queue)), 0); errno != 0 {
		t.Fatal("io_setup:", errno)
	}
	return background(t, func() error {
		defer func() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, queue, 0, 0) }()
		for i := range depth {
			c := &control{opcode: pwrite, fd: uint32(f.Fd()), buffer: uint64(uintptr(unsafe.Pointer(&data[i*block]))), size: block, offset: uint64(2 * i * block)}
			if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, queue, 1, uintptr(unsafe.Pointer(&c))); errno != 0 {
				return errno
			}
		}
		for done := 0; done < depth; {
			var e event
			n, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, queue, 1, 1, uintptr(unsafe.Pointer(&e)), 0, 0)
			if errno == unix.EINTR {
				continue
			} else if errno != 0 || e.result != block {
				return fmt.Errorf("a write gave %d, and io_getevents %w", e.result, errno)
			}
			done += int(n)
		}
		return nil
	})
}

func TestDeepQueueWaitsAllAtOnceAndCheaply(t *testing.T) {
	const depth = 2048
	inBothModes(t, func(t *testing.T, v *volume) {
		data := aligned(t, depth*block)
		for i := range depth {
			copy(data[i*block:], bytes.Repeat(fmt.Appendf(nil, "%8d", i), block/8))
		}
		f := v.open("deep", unix.O_DIRECT)
		insist.OK(t, f.Truncate(2*depth*block))
		v.inject(faults.Fault{Path: "deep", Hold: true})
		defer v.remove("")
		wait := writeDeeply(t, f, data)
		insist.Within(t, patience, "every write to be held", func() bool { return v.stats("").Held == depth })
		insist.OK(t, os.WriteFile(v.path("unselected"), []byte("x"), 0o644))

		var memory uint64
		v.call("LiveMemory", true, &memory)
		if each := memory / depth; each > 64<<10 {
			t.Errorf("the server keeps %d bytes for each waiting write of %d", each, block)
		}

		// The server reads /proc to learn of a killed caller. A slow machine allows more reads, never fewer.
		awaitReads := func() float64 {
			before := v.serverFigure("io", "syscr")
			insist.Within(t, patience, "checks for killed callers", func() bool { return v.serverFigure("io", "syscr") > before+500 })
			return v.serverFigure("io", "syscr") - before
		}
		awaitReads() // turns that were dealt while the server was busy are taken all at once
		start := time.Now()
		reads := awaitReads()
		if most := 300 + 1500*time.Since(start).Seconds(); reads > most {
			t.Errorf("the server made %.0f reads while its callers waited, want at most %.0f", reads, most)
		}

		v.remove("")
		insist.OK(t, wait())
		stored := contents(t, v.real("deep"))
		for i := range depth {
			insist.Equal(t, fmt.Sprint("block ", i, " is as written"), stored[2*i*block:][:block] == string(data[i*block:][:block]), true)
		}
	})
}

// The real volume here is another mount, whose fault stands for a slow disk.
func TestWakingCrowdTakesFewThreads(t *testing.T) {
	const depth = 1024
	disk := wrap(t, Mounting{})
	v := wrap(t, Mounting{Real: disk.Dir})
	f := v.open("deep", unix.O_DIRECT)
	insist.OK(t, f.Truncate(2*depth*block))
	v.inject(faults.Fault{Hold: true})
	defer v.remove("")
	wait := writeDeeply(t, f, aligned(t, depth*block))
	v.awaitHits(depth)
	disk.inject(faults.Fault{Delay: ms})
	v.remove("")
	insist.OK(t, wait())
	if threads := v.serverFigure("status", "Threads"); threads > depth/2 {
		t.Errorf("the server has %.0f threads after %d writes woke together", threads, depth)
	}
}
