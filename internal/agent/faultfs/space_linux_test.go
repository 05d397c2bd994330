package faultfs_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

const block = 4096

// ext4 mounts a new filesystem of 16 MiB, a quarter of it reserved for root. Its loop device goes with the mount.
func ext4(t *testing.T) string {
	image := filepath.Join(t.TempDir(), "image")
	dir := publicDir(t)
	output(t, exec.Command(testenv.Program(t, "mkfs.ext4"), "-q", "-b", "4096", "-m", "25", "-O", "^has_journal", image, "16M"))
	output(t, exec.Command(testenv.Program(t, "mount"), "-o", "loop", image, dir))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	insist.OK(t, os.Chmod(dir, 0o777))
	return dir
}

func freeSpace(t *testing.T, dir string) int64 {
	var st unix.Statfs_t
	insist.OK(t, unix.Statfs(dir, &st))
	return int64(st.Bavail) * st.Frsize
}

func TestAskingForSpaceHitsOnlyWhenThereIsNone(t *testing.T) {
	v := wrap(t, Mounting{})
	v.inject(faults.Fault{Capacity: 2 * block})
	insist.Equal(t, "free space", freeSpace(t, v.Dir), 2*block)
	insist.OK(t, os.WriteFile(v.path("f"), make([]byte, 2*block), 0o644))
	insist.Equal(t, "hits while everything fits", v.stats("").Hits, 0)
	insist.Equal(t, "free space when full", freeSpace(t, v.Dir), 0)
	insist.Equal(t, "hits after an answer of no space", v.stats("").Hits, 1)
}

// PostgreSQL adds a page of two blocks to a table, and writes the rest again if the write is short.
func TestFragmentedFileCannotGrowOnAFullDisk(t *testing.T) {
	const blocks = 40
	disk := ext4(t)
	for name, real := range map[string]string{"ext4": disk, "no map of extents": wrap(t, Mounting{Real: disk, Shared: true}).Dir} {
		t.Run(name, func(t *testing.T) {
			// Ranges that are preallocated and ranges that are written cannot share an extent.
			table := open(t, filepath.Join(disk, name), 0)
			insist.OK(t, unix.Fallocate(int(table.Fd()), 0, 0, blocks*block))
			for i := int64(0); i < blocks; i += 2 {
				insist.OK(t, errOf(unix.Pwrite(int(open(t, table.Name(), unix.O_DIRECT).Fd()), aligned(t, block), i*block)))
			}
			insist.Equal(t, "the file has a block for its index", stat(t, table.Name()).Blocks*512 > blocks*block, true)

			v := wrap(t, Mounting{Real: real})
			f := v.open(name, 0)
			v.inject(faults.Fault{Free: new(faults.Size(0))})
			insist.Is(t, "adding a page", errOf(f.WriteAt(make([]byte, 2*block), blocks*block)), unix.ENOSPC)
			insist.Is(t, "adding a block", errOf(f.WriteAt(make([]byte, block), blocks*block)), unix.ENOSPC)
			insist.OK(t, errOf(f.WriteAt(make([]byte, blocks*block), 0)))
			insist.Equal(t, "the size", stat(t, table.Name()).Size, blocks*block)
			insist.Equal(t, "hits", v.stats("").Hits, 2)
		})
	}
}

func TestWriteStopsAtTheFirstBlockThatDoesNotFit(t *testing.T) {
	for name, real := range map[string]string{"ext4": ext4(t), "tmpfs": mountAt(t, "tmpfs", 0, "")} {
		t.Run(name, func(t *testing.T) {
			v := wrap(t, Mounting{Real: real})
			f := v.open("sparse", 0)
			insist.OK(t, errors.Join(errOf(f.WriteAt(make([]byte, block), block)), errOf(f.WriteAt(make([]byte, block), 3*block))))
			ahead := v.open("preallocated", 0)
			insist.OK(t, unix.Fallocate(int(ahead.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, 2*block))

			v.inject(faults.Fault{Free: new(faults.Size(block))})
			n, err := unix.Pwrite(int(f.Fd()), make([]byte, 4*block), 0)
			insist.OK(t, err)
			insist.Equal(t, "bytes written, with room for one of two holes", n, 2*block)
			insist.Is(t, "the rest", errOf(f.WriteAt(make([]byte, 2*block), 2*block)), unix.ENOSPC)
			insist.OK(t, errOf(ahead.Write(make([]byte, 2*block))))
			insist.Equal(t, "hits", v.stats("").Hits, 2)
		})
	}
}

// In page mode the kernel sends such a write in two parts, and only the second needs space.
func TestShortenedWriteIsAHit(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.real("f"), make([]byte, block-100), 0o644))
		f := v.open("f", 0)
		v.inject(faults.Fault{Free: new(faults.Size(0))})
		n, err := unix.Pwrite(int(f.Fd()), make([]byte, 200), block-100)
		insist.OK(t, err)
		insist.Equal(t, "bytes written", n, 100)
		insist.Equal(t, "hits", v.stats("").Hits, 1)
	})
}

func TestMappingThatFitsOnlyInPartFails(t *testing.T) {
	v := wrap(t, Mounting{Cache: faults.Page})
	f := v.open("f", 0)
	insist.OK(t, f.Truncate(2*block))
	mapped, err := unix.Mmap(int(f.Fd()), 0, 2*block, unix.PROT_WRITE, unix.MAP_SHARED)
	insist.OK(t, err)
	defer func() { insist.OK(t, unix.Munmap(mapped)) }()
	v.inject(faults.Fault{Free: new(faults.Size(block))})
	mapped[0] = 'a'
	mapped[block] = 'b'
	insist.Is(t, "msync", unix.Msync(mapped, unix.MS_SYNC), unix.ENOSPC)
}

func TestFullDiskCountsNestedFilesystems(t *testing.T) {
	real := publicDir(t)
	insist.OK(t, os.WriteFile(filepath.Join(nested(t, real, "below"), "f"), make([]byte, block), 0o644))
	v := wrap(t, Mounting{Real: real})
	v.inject(faults.Fault{Capacity: 3 * block})
	insist.Equal(t, "free space", freeSpace(t, v.Dir), 2*block)
}

// fill grows a new file until the disk is full, and removes it. It returns the size that the file reached.
func fill(path string, grow func(fd int, offset int64) error) (size int64, err error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, err
	}
	for err == nil {
		err = grow(int(f.Fd()), size)
		size += fillStep
	}
	if errors.Is(err, unix.ENOSPC) {
		err = nil
	}
	return size - fillStep, errors.Join(err, f.Truncate(0), f.Close(), os.Remove(path))
}

const fillStep = 256 << 10

func TestOnlyRootUsesTheRootReserve(t *testing.T) {
	disk := ext4(t)
	public := freeSpace(t, disk)
	data := make([]byte, fillStep)
	ways := map[string]func(fd int, offset int64) error{
		"write": func(fd int, offset int64) error {
			n, err := unix.Pwrite(fd, data, offset)
			if err == nil && n < len(data) { // some kernels write the part that fits
				return unix.ENOSPC
			}
			return err
		},
		"fallocate": func(fd int, offset int64) error { return unix.Fallocate(fd, 0, offset, fillStep) },
	}
	mapping := func(fd int, offset int64) error {
		if err := unix.Ftruncate(fd, offset+fillStep); err != nil {
			return err
		}
		mapped, err := unix.Mmap(fd, offset, fillStep, unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		copy(mapped, data)
		return errors.Join(unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped))
	}
	for _, cache := range cacheModes {
		t.Run(string(cache), func(t *testing.T) {
			v := wrap(t, Mounting{Real: disk, Cache: cache})
			if cache == faults.Page { // in direct mode the caller itself writes a mapping to the real file
				ways["mapping"] = mapping
				defer delete(ways, "mapping")
			}
			for name, grow := range ways {
				var size int64
				var err error
				userThread(t, 0)(func() { size, err = fill(v.path(name), grow) })
				insist.OK(t, err)
				if size > public || size < public-2*fillStep {
					t.Errorf("%s: a user took %d bytes, and the disk has %d for users", name, size, public)
				}
				size, err = fill(v.path(name), grow)
				insist.OK(t, err)
				insist.Equal(t, name+": root goes further", size > public+4*fillStep, true)
			}
		})
	}
}
