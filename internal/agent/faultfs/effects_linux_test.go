package faultfs_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func TestEachOperationCanFail(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, errors.Join(os.WriteFile(v.real("f"), []byte("x"), 0o644), os.Symlink("f", v.real("l")), os.Mkdir(v.real("d"), 0o755)))
		f, other := v.open("f", 0), v.open("f", 0)
		dir, err := os.Open(v.Dir)
		insist.OK(t, err)
		defer dir.Close()
		path, fd := f.Name(), int(f.Fd())
		calls := map[faults.Op]func() error{
			faults.Read:        func() error { return errOf(f.Read(make([]byte, 1))) },
			faults.Write:       func() error { return errOf(f.WriteString("y")) },
			faults.Fsync:       f.Sync,
			faults.Open:        func() error { return errOf(os.Open(path)) },
			faults.Create:      func() error { return errOf(os.Create(v.path("new"))) },
			faults.Flush:       other.Close,
			faults.Lookup:      func() error { return errOf(os.Stat(v.path("new"))) },
			faults.Getattr:     func() error { return errOf(f.Stat()) },
			faults.Setattr:     func() error { return f.Truncate(0) },
			faults.Readlink:    func() error { return errOf(os.Readlink(v.path("l"))) },
			faults.Mknod:       func() error { return unix.Mkfifo(v.path("new"), 0o644) },
			faults.Mkdir:       func() error { return os.Mkdir(v.path("new"), 0o755) },
			faults.Unlink:      func() error { return unix.Unlink(path) },
			faults.Rmdir:       func() error { return unix.Rmdir(v.path("d")) },
			faults.Symlink:     func() error { return os.Symlink("f", v.path("new")) },
			faults.Rename:      func() error { return os.Rename(path, v.path("new")) },
			faults.Link:        func() error { return os.Link(path, v.path("new")) },
			faults.Opendir:     func() error { return errOf(os.Open(v.Dir)) },
			faults.Readdir:     func() error { return errOf(dir.Readdirnames(0)) },
			faults.Fsyncdir:    dir.Sync,
			faults.Statfs:      func() error { return unix.Statfs(path, new(unix.Statfs_t)) },
			faults.Setxattr:    func() error { return unix.Setxattr(path, "user.a", nil, 0) },
			faults.Getxattr:    func() error { return errOf(unix.Getxattr(path, "user.a", nil)) },
			faults.Listxattr:   func() error { return errOf(unix.Listxattr(path, nil)) },
			faults.Removexattr: func() error { return unix.Removexattr(path, "user.a") },
			faults.Getlk:       func() error { return unix.FcntlFlock(f.Fd(), unix.F_GETLK, &unix.Flock_t{}) },
			faults.Setlk:       func() error { return unix.Flock(fd, unix.LOCK_EX) },
			faults.Fallocate:   func() error { return unix.Fallocate(fd, 0, 0, 10) },
			faults.Lseek:       func() error { return errOf(f.Seek(0, unix.SEEK_HOLE)) },
		}
		before := tree(t, v.Real)
		for op := faults.Op(1); op&faults.All != 0; op <<= 1 {
			if op&faults.Inert == 0 {
				v.inject(faults.Fault{Ops: op, Errno: faults.EDQUOT})
				err := calls[op]()
				if op == faults.Read && v.Cache == faults.Page && errors.Is(err, unix.EIO) {
					err = unix.EDQUOT // older kernels turn any failed page read into EIO
				}
				insist.Is(t, op.String(), err, unix.EDQUOT)
				v.remove("")
			}
		}
		insist.Equal(t, "the volume after calls that all failed", fmt.Sprint(tree(t, v.Real)), fmt.Sprint(before))
	})
}

func TestPathFollowsRenamesAndLinks(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.Mkdir(v.path("tmp"), 0o755))
		moved, linked, other := v.open("tmp/0", 0), v.open("1.tmp", 0), v.open("other", 0)
		v.inject(faults.Fault{Errno: faults.EIO, Path: "wal/*"})
		insist.OK(t, moved.Sync())
		insist.OK(t, os.Rename(v.path("tmp"), v.path("wal")))
		insist.OK(t, errors.Join(os.Link(v.path("1.tmp"), v.path("wal/1")), os.Remove(v.path("1.tmp"))))
		insist.Is(t, "a file whose directory was renamed", moved.Sync(), unix.EIO)
		insist.Is(t, "a file that was linked", linked.Sync(), unix.EIO)
		insist.OK(t, other.Sync())
	})
}

func TestSelection(t *testing.T) {
	v := wrap(t, Mounting{})
	f := v.open("f", 0)
	pattern := func(fault faults.Fault, seed int64, calls int) (marks string) {
		fault.Errno = faults.EIO
		v.call("Put", Injection{Fault: fault, Seed: seed}, nil)
		defer v.remove("")
		for range calls {
			marks += map[bool]string{true: ".", false: "x"}[errOf(f.WriteString("x")) == nil]
		}
		return marks
	}
	insist.Equal(t, "after and count", pattern(faults.Fault{After: 2, Count: 3}, 0, 7), "..xxx..")
	first := pattern(faults.Fault{Percent: 30}, 7, 400)
	if n := strings.Count(first, "x"); n < 90 || n > 150 {
		t.Errorf("30%% hit %d of 400 calls", n)
	}
	insist.Equal(t, "the same seed", pattern(faults.Fault{Percent: 30}, 7, 400), first)
	insist.Equal(t, "another seed differs", pattern(faults.Fault{Percent: 30}, 8, 400) != first, true)
}

func TestFullDisk(t *testing.T) {
	const mib = faults.MiB
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.real("old"), make([]byte, mib), 0o644))
		free := func() int64 {
			var st unix.Statfs_t
			insist.OK(t, unix.Statfs(v.Dir, &st))
			return int64(st.Bavail) * st.Frsize
		}
		v.inject(faults.Fault{Capacity: 3 * mib})
		insist.Equal(t, "free space", free(), 2*mib)
		f := v.open("f", 0)
		insist.Is(t, "fallocate", unix.Fallocate(int(f.Fd()), 0, 0, 3*mib), unix.ENOSPC)
		insist.OK(t, errOf(f.Write(make([]byte, 100))))
		n, err := f.Write(make([]byte, 3*mib))
		insist.Is(t, "a write past the end", err, unix.ENOSPC)
		insist.Equal(t, "the part that fitted", n, 2*mib-100)
		insist.Equal(t, "free space when full", free(), 0)
		insist.Is(t, "mkdir", os.Mkdir(v.path("d"), 0o755), unix.ENOSPC)
		insist.OK(t, errOf(f.WriteAt(make([]byte, mib), 7))) // overwriting takes no space

		old := v.open("old", 0)
		insist.OK(t, os.Remove(old.Name()))
		insist.Equal(t, "free space while a deleted file is open", free(), 0)
		insist.OK(t, old.Close())
		insist.Within(t, patience, "the deleted file's space", func() bool { return free() == mib })
		insist.OK(t, unix.Fallocate(int(f.Fd()), 0, 2*mib, mib))
		insist.OK(t, errOf(f.Write(make([]byte, mib)))) // nor does filling what was reserved
		insist.OK(t, f.Truncate(0))
		insist.Equal(t, "free space after truncation", free(), 3*mib)

		insist.OK(t, f.Truncate(100*mib)) // a hole takes none, until it is filled
		v.inject(faults.Fault{Free: new(faults.Size(0))})
		insist.Is(t, "a write into a hole", errOf(f.WriteAt([]byte("x"), mib)), unix.ENOSPC)
		v.remove("")
		insist.OK(t, errOf(f.WriteAt([]byte("x"), mib)))
	})
}

func TestFreeCountsFromInjectionAndSeesOutsiders(t *testing.T) {
	v := wrap(t, Mounting{})
	insist.OK(t, os.WriteFile(v.real("old"), make([]byte, faults.MiB), 0o644))
	v.inject(faults.Fault{Free: new(faults.Size(8192))})
	f := v.open("f", 0)
	insist.OK(t, errOf(f.Write(make([]byte, 8192))))
	insist.Equal(t, "hits while there is room", v.stats("").Hits, 0)
	insist.Is(t, "one more byte", errOf(f.WriteString("x")), unix.ENOSPC)
	insist.Equal(t, "hits", v.stats("").Hits, 1)
	insist.OK(t, os.Remove(v.real("old")))
	insist.Within(t, patience, "space freed from outside", func() bool { return errOf(f.WriteString("x")) == nil })
}

func TestCorruption(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		sound := bytes.Repeat([]byte("a"), 4096)
		damaged := func(path string) int { return len(sound) - strings.Count(contents(t, path), "a") }

		v.inject(faults.Fault{Ops: faults.Write, Corrupt: &faults.Corruption{Filling: faults.Zero, MaxOccurrences: 2, MaxLength: 16}})
		insist.OK(t, os.WriteFile(v.path("written"), sound, 0o644))
		if n := strings.Count(contents(t, v.real("written")), "\x00"); n < 1 || n > 32 || n != damaged(v.real("written")) {
			t.Errorf("%d bytes were zeroed, want 1 to 32 and no other change", n)
		}

		insist.OK(t, os.WriteFile(v.real("read"), sound, 0o644))
		v.remove("")
		v.inject(faults.Fault{Ops: faults.Read, Corrupt: &faults.Corruption{}})
		insist.Equal(t, "bytes damaged in a read", damaged(v.path("read")), 1)
		insist.Equal(t, "hits, which the read at the end is not", v.remove("").Hits, 1)
		insist.Equal(t, "bytes damaged after the fault", damaged(v.path("read")), 0)
	})
}

func TestFalseAttributes(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.path("f"), []byte("true"), 0o644))
		truth := stat(t, v.path("f"))
		v.inject(faults.Fault{Path: "f", Attr: &faults.Attr{
			Size: new(faults.Size(0)), Perm: new(faults.Perm(0o600)), UID: new(uint32(7)), GID: new(uint32(8)), Nlink: new(uint32(9)),
			Ino: new(uint64(10)), Blocks: new(uint64(11)), Mtime: new(time.Unix(12, 13)),
		}})
		st := stat(t, v.path("f"))
		insist.Equal(t, "false attributes", fmt.Sprint(st.Size, st.Mode&0o777, st.Uid, st.Gid, st.Nlink, st.Ino, st.Blocks, st.Mtim), "0 384 7 8 9 10 11 {12 13}")
		var err error
		userThread(t, 0)(func() { _, err = os.ReadFile(v.path("f")) })
		insist.Is(t, "reading under a false mode", err, unix.EACCES)
		v.remove("")
		insist.Equal(t, "attributes after the fault", stat(t, v.path("f")), truth)
		insist.Equal(t, "the content after the fault", contents(t, v.path("f")), "true")

		insist.OK(t, os.WriteFile(v.real("g"), nil, 0o644))
		v.inject(faults.Fault{Attr: &faults.Attr{Kind: faults.KindSocket}})
		insist.Equal(t, "a false kind", stat(t, v.path("g")).Mode&unix.S_IFMT, unix.S_IFSOCK)
		v.remove("")
		insist.Equal(t, "the kind after the fault", stat(t, v.path("g")).Mode&unix.S_IFMT, unix.S_IFREG)
	})
}
