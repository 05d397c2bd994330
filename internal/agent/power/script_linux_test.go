package power_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// step is one call in a script, such as "write f 10x@4096" for ten bytes of x at that offset, or "rename f g".
type step struct {
	verb, path, to string
	offset, length int
	fill           byte
}

func (s step) String() string {
	if s.fill != 0 {
		s.to = fmt.Sprintf("%d%c@%d", s.length, s.fill, s.offset)
	}
	return strings.TrimSpace(s.verb + " " + s.path + " " + s.to)
}

// parse reads steps with semicolons between them.
func parse(t testing.TB, script string) (steps []step) {
	t.Helper()
	for text := range strings.SplitSeq(script, ";") {
		words := append(strings.Fields(text), "", "", "")
		s := step{verb: words[0], path: words[1], to: words[2]}
		if s.to != "" && s.to[0] <= '9' {
			extent, offset, _ := strings.Cut(s.to, "@")
			var err error
			s.length, err = strconv.Atoi(extent[:len(extent)-1])
			insist.OK(t, err)
			s.fill = extent[len(extent)-1]
			s.offset, _ = strconv.Atoi(offset)
		}
		if s.verb != "" {
			steps = append(steps, s)
		}
	}
	return steps
}

func run(t testing.TB, dir, script string) {
	t.Helper()
	for _, s := range parse(t, script) {
		if err := s.apply(dir); err != nil {
			t.Fatalf("%v: %v", s, err)
		}
	}
}

var openFlags = map[string]int{
	"create": unix.O_RDWR | unix.O_CREAT | unix.O_EXCL, "append": unix.O_WRONLY | unix.O_APPEND, "write": unix.O_WRONLY,
	"dsync": unix.O_WRONLY | unix.O_DSYNC, "direct": unix.O_WRONLY | unix.O_DIRECT,
	"store": unix.O_RDWR, "msync": unix.O_RDWR, "allocate": unix.O_RDWR, "punch": unix.O_RDWR,
}

func (s step) apply(dir string) error {
	path := filepath.Join(dir, s.path)
	to := filepath.Join(dir, s.to)
	switch s.verb {
	case "mkdir":
		return unix.Mkdir(path, 0o755)
	case "symlink":
		return unix.Symlink("nowhere", path)
	case "link":
		return unix.Link(path, to)
	case "rename":
		return unix.Rename(path, to)
	case "exchange":
		return unix.Renameat2(unix.AT_FDCWD, path, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE)
	case "unlink":
		return unix.Unlink(path)
	case "rmdir":
		return unix.Rmdir(path)
	case "chmod":
		return unix.Chmod(path, 0o755)
	case "truncate":
		return unix.Truncate(path, int64(s.length))
	}
	fd, err := unix.Open(path, openFlags[s.verb]|unix.O_CLOEXEC, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(s.applyOpen(fd), unix.Close(fd))
}

func (s step) applyOpen(fd int) error {
	data := bytes.Repeat([]byte{s.fill}, s.length)
	switch s.verb {
	case "create", "write", "append", "dsync":
		return errOf(unix.Pwrite(fd, data, int64(s.offset)))
	case "direct":
		aligned, err := unix.Mmap(-1, 0, s.length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err != nil {
			return err
		}
		return errors.Join(errOf(unix.Pwrite(fd, aligned[:copy(aligned, data)], int64(s.offset))), unix.Munmap(aligned))
	case "store", "msync":
		return s.store(fd, data)
	case "allocate":
		return unix.Fallocate(fd, 0, int64(s.offset), int64(s.length))
	case "punch":
		return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(s.offset), int64(s.length))
	case "fsync":
		return unix.Fsync(fd)
	case "fdatasync":
		return unix.Fdatasync(fd)
	case "syncfs":
		return unix.Syncfs(fd)
	case "sync_file_range":
		return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	}
	panic("unknown verb " + s.verb)
}

func (s step) store(fd int, data []byte) error {
	if size, _ := unix.Seek(fd, 0, unix.SEEK_END); size < int64(s.offset+s.length) {
		return unix.ERANGE
	}
	mapping, err := unix.Mmap(fd, 0, s.offset+s.length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	copy(mapping[s.offset:], data)
	if s.verb == "msync" {
		err = unix.Msync(mapping, unix.MS_SYNC)
	}
	return errors.Join(err, unix.Munmap(mapping))
}

// tree is a directory's content by path. A directory's path ends in "/", a symlink's in "@" and an executable's in "*".
type tree map[string][]byte

func readTree(t testing.TB, dir string) tree {
	t.Helper()
	found := tree{}
	root := os.DirFS(dir)
	insist.OK(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
		case entry.IsDir():
			found[path+"/"] = nil
		case entry.Type() == fs.ModeSymlink:
			found[path+"@"] = nil
		default:
			name := path
			if info, err := entry.Info(); err == nil && info.Mode()&0o100 != 0 {
				name += "*"
			}
			found[name], err = fs.ReadFile(root, path)
		}
		return err
	}))
	return found
}

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

// String gives each file's runs of bytes, as in "d/ d/f=10x,5_". An underscore is a zero.
func (t tree) String() string {
	var words []string
	for _, path := range t.paths() {
		var runs []string
		for data := t[path]; len(data) > 0; {
			n := 1
			for n < len(data) && data[n] == data[0] {
				n++
			}
			runs = append(runs, strings.ReplaceAll(fmt.Sprintf("%d%c", n, data[0]), "\x00", "_"))
			data = data[n:]
		}
		words = append(words, strings.TrimSuffix(path+"="+strings.Join(runs, ","), "="))
	}
	return strings.Join(words, " ")
}
