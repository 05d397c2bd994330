package faultfs_test

import (
	"errors"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// mapShared maps the start of a file until the test ends.
func mapShared(t *testing.T, f *os.File, size int) []byte {
	t.Helper()
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	insist.OK(t, err)
	t.Cleanup(func() { insist.OK(t, unix.Munmap(mapped)) })
	return mapped
}

// sized opens a new file of so many bytes on the mount.
func (v *volume) sized(name string, flags, size int) *os.File {
	v.t.Helper()
	f := v.open(name, flags)
	insist.OK(v.t, f.Truncate(int64(size)))
	return f
}

func TestDefaultFaultsReachEveryWayToCommit(t *testing.T) {
	// Each way does all that it can before the fault, and returns the call that commits.
	synced := func(sync func(fd int) error) func(*testing.T, *os.File) func() error {
		return func(t *testing.T, f *os.File) func() error {
			insist.OK(t, writer(f, block)())
			return func() error { return sync(int(f.Fd())) }
		}
	}
	queued := func(newQueue func(testing.TB) queue) func(*testing.T, *os.File) func() error {
		return func(t *testing.T, f *os.File) func() error {
			q := newQueue(t)
			buf := aligned(t, block)
			return func() error { return errOf(q(outward, int(f.Fd()), buf, 0)) }
		}
	}
	v := wrap(t, Mounting{})
	for _, way := range []struct {
		name    string
		flags   int
		prepare func(t *testing.T, f *os.File) (commit func() error)
	}{
		{"fsync", 0, synced(unix.Fsync)},
		{"fdatasync", 0, synced(unix.Fdatasync)},
		{"O_DSYNC", unix.O_DSYNC, func(_ *testing.T, f *os.File) func() error { return writer(f, block) }},
		{"msync", 0, func(t *testing.T, f *os.File) func() error {
			mapped := mapShared(t, f, block)
			mapped[0]++
			return func() error { return unix.Msync(mapped, unix.MS_SYNC) }
		}},
		{"libaio", unix.O_DIRECT | unix.O_DSYNC, queued(newAIO)},
		{"io_uring", unix.O_DIRECT | unix.O_DSYNC, queued(newRing)},
	} {
		t.Run(way.name, func(t *testing.T) {
			f := v.sized(way.name, way.flags, block)
			defer f.Close()
			commit := way.prepare(t, f)
			v.inject(faults.Fault{Delay: 50 * ms})
			atLeast(t, "a commit", timed(t, commit), 50*ms)
			v.remove("")

			commit = way.prepare(t, f)
			v.inject(faults.Fault{Errno: faults.EIO})
			defer v.remove("")
			insist.Is(t, "a commit", commit(), unix.EIO)
		})
	}
}

func TestAdjoiningAsynchronousWritesEachHit(t *testing.T) {
	const writes = 100
	inBothModes(t, func(t *testing.T, v *volume) {
		runtime.LockOSThread() // requests are joined only within a thread
		defer runtime.UnlockOSThread()
		buf := aligned(t, block)
		for name, q := range map[string]queue{"libaio": newAIO(t), "io_uring": newRing(t)} {
			for _, size := range []int{block, 512} {
				f := v.sized(name, unix.O_DIRECT|unix.O_DSYNC, writes*block)
				v.inject(faults.Fault{Delay: 1000})
				for i := range writes {
					// A disk with large sectors refuses the small writes, after the fault has hit them.
					if _, err := q(outward, int(f.Fd()), buf[:size], int64(i*size)); size == block || !errors.Is(err, unix.EINVAL) {
						insist.OK(t, err)
					}
				}
				insist.Equal(t, name+": hits", v.remove("").Hits, writes)
			}
		}
	})
}
