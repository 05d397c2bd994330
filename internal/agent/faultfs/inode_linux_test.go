package faultfs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// nested mounts a new tmpfs in a directory. Each tmpfs numbers its inodes from 1.
func nested(t *testing.T, parent, name string) string {
	dir := filepath.Join(parent, name)
	insist.OK(t, os.Mkdir(dir, 0o755))
	insist.OK(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// listedInodes returns the inode numbers that a listing of a small directory gives, by name.
func listedInodes(t *testing.T, path string) map[string]uint64 {
	dir, err := os.Open(path)
	insist.OK(t, err)
	defer dir.Close()
	buf := make([]byte, 8192)
	n, err := unix.Getdents(int(dir.Fd()), buf[:4096])
	insist.OK(t, err)
	inodes := map[string]uint64{}
	for buf = buf[:n]; len(buf) > 0; {
		var entry fuse.DirEntry
		buf = buf[entry.Parse(buf):]
		inodes[entry.Name] = entry.Ino
	}
	return inodes
}

func TestFilesOfNestedFilesystemsStayDistinct(t *testing.T) {
	real := mountAt(t, "tmpfs", 0, "")
	names := []string{"f", "a/f", "b/f"}
	insist.OK(t, os.WriteFile(filepath.Join(real, "f"), []byte("."), 0o644))
	for _, name := range []string{"a", "b"} {
		insist.OK(t, os.WriteFile(filepath.Join(nested(t, real, name), "f"), []byte(name), 0o644))
	}
	v := wrap(t, Mounting{Real: real})
	for _, name := range names {
		insist.Equal(t, "the real number of "+name, stat(t, v.real(name)).Ino, stat(t, v.real("f")).Ino)
	}

	seen := map[uint64]string{}
	for _, name := range append(names, ".", "a", "b") {
		ino := stat(t, v.path(name)).Ino
		insist.Equal(t, "another file with the number of "+name, seen[ino], "")
		seen[ino] = name
	}
	insist.Equal(t, "the number on the volume's own filesystem", stat(t, v.path("f")).Ino, stat(t, v.real("f")).Ino)
	insist.Equal(t, "what cmp says", exec.Command(testenv.Program(t, "cmp"), "-s", v.path("a/f"), v.path("b/f")).Run() != nil, true)

	insist.OK(t, os.Link(v.path("a/f"), v.path("a/link")))
	var statx unix.Statx_t
	insist.OK(t, unix.Statx(unix.AT_FDCWD, v.path("a/f"), 0, unix.STATX_INO|unix.STATX_BTIME, &statx))
	for way, ino := range map[string]uint64{"a hard link": stat(t, v.path("a/link")).Ino, "statx": statx.Ino, "a listing": listedInodes(t, v.path("a"))["f"]} {
		insist.Equal(t, "the file that "+way+" names", seen[ino], "a/f")
	}
}
