package faultfs_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func TestSharedMapping(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		f := v.open("f", 0)
		insist.OK(t, f.Truncate(8192))
		mapped, err := unix.Mmap(int(f.Fd()), 0, 8192, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		insist.OK(t, err)
		defer unix.Munmap(mapped) //nolint:errcheck // the volume's end would notice
		insist.OK(t, errOf(f.WriteAt([]byte("written"), 5000)))
		insist.Equal(t, "a write, in the mapping", string(mapped[5000:5007]), "written")
		copy(mapped, "stored")
		insist.Equal(t, "a store, by read", contents(t, v.path("f"))[:6], "stored")
		insist.OK(t, unix.Msync(mapped, unix.MS_SYNC))
		insist.Equal(t, "a store, in the real file", contents(t, v.real("f"))[:6], "stored")
	})
}

func TestDirectIO(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		f, buf := v.open("f", unix.O_DIRECT), aligned(t, 2<<20)
		for i := range buf {
			buf[i] = byte(i % 251)
		}
		want := string(buf)
		insist.OK(t, errOf(f.Write(buf)))
		clear(buf)
		insist.OK(t, errOf(f.ReadAt(buf, 0)))
		insist.Equal(t, "the bytes read back are those written", string(buf) == want, true)

		// A plain file refuses this, until fcntl clears the flag, as dd does for its last block.
		plain := errOf(open(t, v.real("plain"), unix.O_DIRECT).Write(buf[:100]))
		insist.Is(t, "an unaligned write", errOf(f.Write(buf[:100])), errors.Unwrap(plain))
		insist.OK(t, errOf(unix.FcntlInt(f.Fd(), unix.F_SETFL, 0)))
		insist.OK(t, errOf(f.WriteAt(buf[:100], 1)))
	})
}

// submitWrites queues a 4 KiB write of each of n blocks with Linux AIO, and returns a wait for them all.
func submitWrites(t *testing.T, f *os.File, n int) (wait func()) {
	type iocb struct {
		_                   [2]uint64
		opcode, _           uint16
		fd                  uint32
		buf, length, offset uint64
		_                   [2]uint64
	}
	var context uintptr
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, uintptr(n), uintptr(unsafe.Pointer(&context)), 0); errno != 0 {
		t.Fatal("io_setup:", errno)
	}
	t.Cleanup(func() { _, _, _ = unix.Syscall(unix.SYS_IO_DESTROY, context, 0, 0) })
	buf, queue := aligned(t, 4096), make([]*iocb, n)
	copy(buf, bytes.Repeat([]byte("a"), 4096))
	for i := range queue {
		queue[i] = &iocb{opcode: 1, fd: uint32(f.Fd()), buf: uint64(uintptr(unsafe.Pointer(&buf[0]))), length: 4096, offset: uint64(i) * 4096}
	}
	if queued, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, context, uintptr(n), uintptr(unsafe.Pointer(&queue[0]))); int(queued) != n {
		t.Fatal("io_submit:", errno)
	}
	return func() {
		for left := n; left > 0; {
			var event [4]int64
			if got, _, _ := unix.Syscall6(unix.SYS_IO_GETEVENTS, context, 1, 1, uintptr(unsafe.Pointer(&event)), 0, 0); got == 1 {
				insist.Equal(t, "an AIO write's result", event[2], 4096)
				left--
			}
		}
	}
}

func TestAIOKeepsItsDepth(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		f := v.open("f", unix.O_DIRECT)
		insist.OK(t, f.Truncate(64*4096))
		v.inject(faults.Fault{Hold: true})
		wait := submitWrites(t, f, 64)
		insist.Within(t, patience, "64 writes to be held at once", func() bool { return v.stats("").Held == 64 })
		v.remove("")
		wait()
		insist.Equal(t, "bytes written", strings.Count(contents(t, v.real("f")), "a"), 64*4096)
	})
}

func TestAppendFindsTheRealEnd(t *testing.T) {
	v := wrap(t, Mounting{Cache: faults.Direct})
	inside, outside := v.open("f", os.O_APPEND), open(t, v.real("f"), os.O_APPEND)
	for _, f := range []*os.File{inside, outside, inside, outside} {
		insist.OK(t, errOf(f.WriteString("x")))
	}
	insist.Equal(t, "the file", contents(t, v.path("f")), "xxxx")
}

func TestHoles(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		f := v.open("f", 0)
		insist.OK(t, errOf(f.WriteAt(make([]byte, 3<<20), 0)))
		insist.OK(t, unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 2<<20))
		data, err := f.Seek(0, unix.SEEK_DATA)
		insist.OK(t, err)
		insist.Equal(t, "the first data", data, 2<<20)
		insist.Equal(t, "blocks", stat(t, v.path("f")).Blocks, stat(t, v.real("f")).Blocks)
	})
}

func TestSocket(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		listener, err := net.Listen("unix", v.path("socket"))
		insist.OK(t, err)
		defer listener.Close()
		conn, err := net.Dial("unix", v.path("socket"))
		insist.OK(t, err)
		insist.OK(t, conn.Close())
		insist.Equal(t, "the real entry's kind", stat(t, v.real("socket")).Mode&unix.S_IFMT, unix.S_IFSOCK)
	})
}

func TestTemporaryFileCanBeLinked(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		f, err := os.OpenFile(v.Dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
		insist.OK(t, err)
		defer f.Close()
		insist.OK(t, errOf(f.WriteString("kept")))
		insist.OK(t, unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", f.Fd()), unix.AT_FDCWD, v.path("named"), unix.AT_SYMLINK_FOLLOW))
		insist.Equal(t, "the linked file", contents(t, v.real("named")), "kept")
		v.inject(faults.Fault{Errno: faults.EIO, Path: "named"})
		insist.Is(t, "a write under its new name", errOf(f.WriteString("x")), unix.EIO)
	})
}

func TestProgramRunsFromTheVolume(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.real("echo"), []byte(contents(t, testenv.Program(t, "echo"))), 0o755))
		v.inject(faults.Fault{Ops: faults.All, Delay: 1000})
		out, err := exec.Command(v.path("echo"), "ran").Output()
		insist.OK(t, err)
		insist.Equal(t, "its output", string(out), "ran\n")
	})
}

func TestCopyFileRangeMeetsFaults(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.path("from"), []byte("bytes"), 0o644))
		insist.OK(t, errOf(io.Copy(v.open("to", 0), v.open("from", 0))))
		insist.Equal(t, "the copy", contents(t, v.real("to")), "bytes")
		v.inject(faults.Fault{Ops: faults.Write, Errno: faults.EDQUOT})
		insist.Is(t, "a copy", errOf(unix.CopyFileRange(int(v.open("from", 0).Fd()), nil, int(v.open("to", 0).Fd()), nil, 5, 0)), unix.EDQUOT)
	})
}

func TestTimeOfBirth(t *testing.T) {
	v := wrap(t, Mounting{})
	v.open("f", 0)
	var got, want unix.Statx_t
	insist.OK(t, errors.Join(unix.Statx(0, v.path("f"), 0, unix.STATX_ALL, &got), unix.Statx(0, v.real("f"), 0, unix.STATX_ALL, &want)))
	insist.Equal(t, "birth", got.Btime, want.Btime)
	insist.Equal(t, "inode", got.Ino, want.Ino)
}

// acl gives the owner, the workload's user and the mask every right, and no one else any.
func acl() []byte {
	const none = 1<<32 - 1
	text := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{0x01, 7, none}, {0x02, 7, userID}, {0x04, 0, none}, {0x10, 7, none}, {0x20, 0, none}} {
		text = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(text, entry[0]|entry[1]<<16), entry[2])
	}
	return text
}

func TestACLs(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.Mkdir(v.path("d"), 0o700))
		asUser := userThread(t, 0o077)
		var err error
		create := func() { err = os.WriteFile(v.path("d/f"), nil, 0o666) }
		asUser(create)
		insist.Is(t, "with no ACL", err, unix.EACCES)
		insist.OK(t, unix.Setxattr(v.path("d"), "system.posix_acl_access", acl(), 0))
		insist.OK(t, unix.Setxattr(v.path("d"), "system.posix_acl_default", acl(), 0))
		asUser(create)
		insist.OK(t, err)
		insist.Equal(t, "the mode, from the default ACL and not the umask", stat(t, v.real("d/f")).Mode&0o777, 0o660)
	})
}

func TestMoreFilesThanDescriptors(t *testing.T) {
	const limit = 256
	for _, cache := range cacheModes {
		t.Run(string(cache), func(t *testing.T) {
			v := wrap(t, Mounting{Cache: cache, Descriptors: limit})
			files := testenv.Rounds(2*limit, 20*limit)
			name := func(top string, i int) string { return v.path(fmt.Sprintf("%s/%d/f", top, i)) }
			deleted := v.open("deleted", 0)
			insist.OK(t, os.Remove(deleted.Name()))
			for i := range files {
				insist.OK(t, os.MkdirAll(strings.TrimSuffix(name("old", i), "f"), 0o755))
				insist.OK(t, os.WriteFile(name("old", i), fmt.Append(nil, i), 0o644))
			}
			// Descriptors cannot be looked up again, so these need nodes that follow renames and outlive eviction.
			first, err := os.OpenRoot(v.path("old/0"))
			insist.OK(t, err)
			defer first.Close()
			insist.OK(t, os.Rename(v.path("old"), v.path("new")))
			for i := range files {
				insist.Equal(t, "a file", contents(t, name("new", i)), fmt.Sprint(i))
			}
			insist.OK(t, first.WriteFile("g", nil, 0o644))
			insist.OK(t, deleted.Chmod(0o600))
			for range 2 * limit {
				v.open("new/0/f", 0) // the handles of one file share a descriptor
			}
			insist.OK(t, os.RemoveAll(v.path("new")))
		})
	}
}

func TestFiveThousandOpenFiles(t *testing.T) {
	v := wrap(t, Mounting{})
	var files []*os.File
	for i := range testenv.Rounds(1000, 5000) {
		files = append(files, v.open(fmt.Sprint(i), 0))
	}
	for i, f := range files {
		if i%(len(files)/50) == 0 {
			v.inject(faults.Fault{Delay: 1000})
		} else if i%(len(files)/100) == 0 {
			v.remove("")
		}
		insist.OK(t, errOf(f.WriteString("x")))
	}
	var handles int
	v.call("Handles", true, &handles)
	insist.Equal(t, "handles", handles, len(files))
}
