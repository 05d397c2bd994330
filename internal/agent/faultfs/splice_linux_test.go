package faultfs_test

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// zeroCopyReads are the calls that read a file without a buffer of the caller's, each dressed as pread.
func zeroCopyReads(t *testing.T, v *volume) map[string]func(fd int, buf []byte, offset int64) (int, error) {
	p := newPipe(t)
	target := v.open("copy", 0)
	return map[string]func(int, []byte, int64) (int, error){
		"sendfile": p.sendfile,
		"splice":   p.splice,
		"copy_file_range": func(fd int, buf []byte, offset int64) (int, error) {
			n, err := unix.CopyFileRange(fd, &offset, int(target.Fd()), new(int64), len(buf), 0)
			copy(buf, contents(t, v.real("copy")))
			return n, err
		},
	}
}

// Nothing in the loop reaches the server between the store and the read, and nothing gives it time.
func TestZeroCopyReadsSeeStores(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var before, after unix.CPUSet
		insist.OK(t, unix.SchedGetaffinity(0, &before))
		f := v.sized("f", 0, 3*block)
		mapped := mapShared(t, f, 3*block)
		for name, read := range zeroCopyReads(t, v) {
			for i := range 200 {
				at := []int64{0, 0, block - 2, block - 2}[i%4]
				want := fmt.Appendf(nil, "%4d", i)
				copy(mapped[at:], want)
				got := make([]byte, len(want))
				insist.OK(t, errOf(read(int(f.Fd()), got, at)))
				insist.Equal(t, name, string(got), string(want))
			}
		}
		insist.Within(t, patience, "the thread to have its processors back", func() bool { return unix.SchedGetaffinity(0, &after) == nil && after == before })
		v.wantFindings("", "")
	})
}

// Without priority the server can lose the race, but never in silence.
func TestStaleSpliceWithoutPriorityIsAFailure(t *testing.T) {
	runtime.LockOSThread() // never unlocked, so the thread and its smaller set of capabilities end with the test
	insist.OK(t, unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_NICE, 0, 0, 0))
	v := wrap(t, Mounting{Cache: faults.Direct})
	p := newPipe(t)
	f := v.sized("f", 0, block)
	mapped := mapShared(t, f, block)
	for i := range 500 {
		want := fmt.Appendf(nil, "%4d", i)
		copy(mapped, want)
		got := make([]byte, len(want))
		insist.OK(t, errOf(p.sendfile(int(f.Fd()), got, 0)))
		if !bytes.Equal(got, want) {
			insist.Within(t, patience, "the failure", func() bool { return len(v.findings().Failures) > 0 })
			v.wantFindings("", `"f" changed through a mapping`)
			return
		}
	}
	t.Log("every read was right, as on a kernel that does not cache sendfile in direct mode")
}

func TestEachZeroCopyReadHitsInDirectMode(t *testing.T) {
	const calls = 100
	v := wrap(t, Mounting{Cache: faults.Direct})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	want := bytes.Repeat([]byte("a"), 3*block)
	insist.OK(t, os.WriteFile(v.real("f"), want, 0o644))
	fd := int(v.open("f", 0).Fd())
	got := make([]byte, len(want))
	for name, read := range zeroCopyReads(t, v) {
		v.inject(faults.Fault{Ops: faults.Read, Delay: 1000})
		insist.OK(t, repeat(calls, func() error { return errOf(read(fd, got, 0)) })())
		insist.Equal(t, name+": hits", v.remove("").Hits, calls)

		v.inject(faults.Fault{Ops: faults.Read, Errno: faults.EIO, Count: 1})
		insist.Is(t, name, errOf(read(fd, got, 0)), unix.EIO)
		insist.OK(t, errOf(read(fd, got, 0)))
		v.remove("")

		v.inject(faults.Fault{Ops: faults.Read, Corrupt: &faults.Corruption{}, Count: 1})
		for _, damaged := range []bool{true, false} {
			insist.OK(t, errOf(read(fd, got, 0)))
			insist.Equal(t, name+": damaged", !bytes.Equal(got, want), damaged)
		}
		v.remove("")
	}
}

func TestLongCopyIsWhole(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		want := bytes.Repeat([]byte("seven.."), 400_000)
		insist.OK(t, os.WriteFile(v.real("from"), want, 0o644))
		n, err := unix.CopyFileRange(int(v.open("from", 0).Fd()), nil, int(v.open("to", 0).Fd()), nil, 2*len(want), 0)
		insist.OK(t, err)
		insist.Equal(t, "bytes copied", n, len(want))
		insist.Equal(t, "the copy is right", contents(t, v.real("to")) == string(want), true)
	})
}
