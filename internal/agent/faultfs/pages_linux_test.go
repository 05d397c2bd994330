package faultfs_test

import (
	"bytes"
	"os"
	"runtime"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// warm returns a file of so many blocks that are all in the page cache, and a read of the first.
func (v *volume) warm(name string, blocks int) (f *os.File, read func() error) {
	f = v.open(name, 0)
	insist.OK(v.t, errOf(f.Write(bytes.Repeat([]byte("a"), blocks*block))))
	return f, func() error { return errOf(f.ReadAt(make([]byte, block), 0)) }
}

// faultsOn reports whether loading a byte gets SIGBUS.
func faultsOn(b *byte) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { faulted = recover() != nil }()
	loaded = *b
	return false
}

var loaded byte

func TestReadFaultHitsCachedPages(t *testing.T) {
	v := wrap(t, Mounting{})
	_, read := v.warm("open", 4)
	mappedFile, _ := v.warm("mapped", 4)
	mapped := mapShared(t, mappedFile, block)
	insist.Equal(t, "a load before the fault fails", faultsOn(&mapped[0]), false)
	closed, _ := v.warm("closed", 4)
	insist.OK(t, closed.Close())
	_, readOther := v.warm("other", 4)

	v.inject(faults.Fault{Ops: faults.Read, Errno: faults.EIO, Path: "{open,mapped,closed,new}"})
	insist.Is(t, "an open file", read(), unix.EIO)
	insist.Equal(t, "a load fails", faultsOn(&mapped[0]), true)
	insist.Is(t, "a closed file", errOf(os.ReadFile(v.path("closed"))), unix.EIO)
	v.warm("new", 4)
	insist.Is(t, "a file that was written under the fault", errOf(os.ReadFile(v.path("new"))), unix.EIO)
	insist.OK(t, readOther())
	for _, seen := range v.remove("").Seen {
		insist.Equal(t, "a file that is not selected was read again", seen.Op == faults.Read, false)
	}
	insist.OK(t, read())
}

func TestReadFaultKeepsHittingHotPages(t *testing.T) {
	v := wrap(t, Mounting{})
	_, read := v.warm("f", 1)
	v.inject(faults.Fault{Ops: faults.Read, Delay: ms})
	insist.Within(t, patience, "a second hit", func() bool {
		insist.OK(t, read())
		return v.stats("").Hits >= 2
	})
}

// The kernel ignores a failure to read ahead, and asks again.
func TestOneFailedReadIsFelt(t *testing.T) {
	v := wrap(t, Mounting{})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Go preempts a starved thread with SIGURG. A signal starts a page fault afresh, which is then a new call.
	var preempt, before unix.Sigset_t
	preempt.Val[0] = 1 << (unix.SIGURG - 1)
	insist.OK(t, unix.PthreadSigmask(unix.SIG_BLOCK, &preempt, &before))
	defer func() { insist.OK(t, unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)) }()
	once := faults.Fault{Ops: faults.Read, Errno: faults.EIO, Count: 1}
	for name, blocks := range map[string]int{"small": 1, "large": 64} {
		f, read := v.warm(name, blocks)
		v.inject(once)
		insist.Is(t, name, read(), unix.EIO)
		insist.OK(t, read())
		insist.Equal(t, "hits", v.remove("").Hits, 1)

		mapped := mapShared(t, f, blocks*block)
		v.inject(once)
		insist.Equal(t, name+": the first load fails", faultsOn(&mapped[0]), true)
		insist.Equal(t, name+": the second load fails", faultsOn(&mapped[0]), false)
		v.remove("")
	}
}

func TestInjectionKeepsStoresThatWereNotSynced(t *testing.T) {
	v := wrap(t, Mounting{})
	mapped := mapShared(t, v.sized("f", 0, block), block)
	copy(mapped, "stored")
	v.inject(faults.Fault{Errno: faults.EIO})
	v.remove("")
	insist.Equal(t, "the mapping", string(mapped[:6]), "stored")
	insist.OK(t, unix.Msync(mapped, unix.MS_SYNC))
}

func TestDropGoesAroundAHeldCall(t *testing.T) {
	v := wrap(t, Mounting{})
	f, _ := v.warm("f", 64)
	v.inject(faults.Fault{Name: "held", Ops: faults.Write, Hold: true})
	write := background(t, func() error { return errOf(f.WriteAt([]byte("b"), 64*block)) })
	insist.Within(t, patience, "a held write", func() bool { return v.stats("held").Held == 1 })
	mapped := mapShared(t, f, 64*block)
	v.inject(faults.Fault{Ops: faults.Read, Errno: faults.EIO})
	insist.Equal(t, "a load fails", faultsOn(&mapped[63*block]), true)
	insist.Equal(t, "calls still held", v.stats("held").Held, 1)
	v.remove("held")
	insist.OK(t, write())
}

func TestDamagedReadsLeaveTheCacheWithTheirFault(t *testing.T) {
	v := wrap(t, Mounting{})
	f, _ := v.warm("f", 1)
	intact := func() bool {
		buf := make([]byte, block)
		insist.OK(t, errOf(f.ReadAt(buf, 0)))
		return bytes.Count(buf, []byte("a")) == block
	}
	v.inject(faults.Fault{Ops: faults.Read, Corrupt: &faults.Corruption{}})
	insist.Equal(t, "intact under the fault", intact(), false)
	v.remove("")
	insist.Equal(t, "intact after it", intact(), true)
}
