package faultfs_test

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// side is one of the two directories that get the same calls.
type side struct {
	dir    string
	random *rand.Rand
	fds    [4]int
	mapped [4][]byte // of the descriptor with the same index
	*tools
}

// tools are what both sides need for the other ways to read and write.
type tools struct {
	pipe      pipe
	aio, ring queue
	buf       []byte
}

// maxSize is more than any call but an append makes of a file.
const maxSize = 256 << 10

func pick[T any](s *side, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *side) name() string {
	return pick(s, "a", "b", "c", "d", "d", "d/a", "d/b", "d/d", "d/d/a", "group/a", "group/d", "sticky/roots", "sticky/a", "roots", "setuid", "secret")
}

func (s *side) path() string { return filepath.Join(s.dir, s.name()) }

func (s *side) fd() int { return pick(s, s.fds[:]...) }

func (s *side) mode() uint32 {
	return pick[uint32](s, 0o777, 0o777, 0o755, 0o666, 0o640, 0o444, 0, 0o4755, 0o2775, 0o1777)
}

func (s *side) offset() int64 { return pick[int64](s, 0, 1, 100, 4095, 4096, 10000, 70000) }

func (s *side) data() []byte {
	return bytes.Repeat([]byte{byte(s.random.Uint32())}, pick(s, 1, 50, 4096, 5000, 140000))
}

func describeStat(st *unix.Stat_t, err error) string {
	if err != nil {
		return err.Error()
	}
	if st.Mode&unix.S_IFMT == unix.S_IFDIR {
		st.Size = 0
	}
	return fmt.Sprintf("mode %o owner %d:%d links %d size %d", st.Mode, st.Uid, st.Gid, st.Nlink, st.Size)
}

func describeRead(buf []byte, read func([]byte) (int, error)) string {
	n, err := read(buf)
	return fmt.Sprint(n, err, crc32.ChecksumIEEE(buf[:max(0, n)]))
}

func (s *side) close(slot int) {
	_ = unix.Munmap(s.mapped[slot])
	s.mapped[slot] = nil
	unix.Close(s.fds[slot])
}

// freeSlot closes one of the descriptors.
func (s *side) freeSlot() *int {
	slot := s.random.IntN(len(s.fds))
	s.close(slot)
	return &s.fds[slot]
}

// openData opens one of few files, so that the calls on data meet each other.
func (s *side) openData() string {
	slot := s.freeSlot()
	var err error
	*slot, err = unix.Open(filepath.Join(s.dir, pick(s, "a", "b")), unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|pick(s, 0, 0, unix.O_DSYNC), 0o666)
	return fmt.Sprint(err)
}

// inMapping passes do a part of a shared mapping, which lasts until its descriptor is closed.
func (s *side) inMapping(do func(part, data []byte) string) string {
	slot := s.random.IntN(len(s.fds))
	offset := s.offset()
	data := s.data()
	var st unix.Stat_t
	err := unix.Fstat(s.fds[slot], &st)
	if err == nil && s.mapped[slot] == nil {
		s.mapped[slot], err = unix.Mmap(s.fds[slot], 0, maxSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return err.Error()
	}
	return do(s.mapped[slot][min(offset, st.Size):min(offset+int64(len(data)), st.Size)], data)
}

func (s *side) readBy(read func(fd int, buf []byte, offset int64) (int, error)) string {
	return describeRead(s.buf[:len(s.data())], func(buf []byte) (int, error) { return read(s.fd(), buf, s.offset()) })
}

func (s *side) queued(q queue) string {
	if pick(s, inward, outward) == outward {
		return fmt.Sprint(q(outward, s.fd(), s.buf[:copy(s.buf, s.data())], s.offset()))
	}
	return s.readBy(func(fd int, buf []byte, offset int64) (int, error) { return q(inward, fd, buf, offset) })
}

func (s *side) open() string {
	slot := s.freeSlot()
	// O_NONBLOCK keeps a FIFO from blocking.
	flags := unix.O_NONBLOCK | unix.O_CLOEXEC | pick(s, unix.O_RDWR, unix.O_RDWR, unix.O_RDONLY, unix.O_WRONLY) |
		pick(s, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL, 0) | pick(s, 0, 0, 0, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, unix.O_PATH)
	var err error
	*slot, err = unix.Open(s.path(), flags, s.mode())
	return fmt.Sprintf("%#o %v", flags, err)
}

// call draws all its arguments before it acts, and describes what the caller can see of the result.
type call struct {
	name string
	do   func(s *side) string
}

// dataCalls read and change the bytes of open files.
var dataCalls = []call{
	{"open", (*side).openData},
	{"store", func(s *side) string {
		return s.inMapping(func(part, data []byte) string { return fmt.Sprint(copy(part, data)) })
	}},
	{"load", func(s *side) string {
		return s.inMapping(func(part, _ []byte) string { return fmt.Sprint(len(part), crc32.ChecksumIEEE(part)) })
	}},
	{"msync", func(s *side) string {
		mapped := pick(s, s.mapped[:]...)
		return fmt.Sprint(len(mapped), unix.Msync(mapped, unix.MS_SYNC))
	}},
	{"sendfile", func(s *side) string { return s.readBy(s.pipe.sendfile) }},
	{"splice", func(s *side) string { return s.readBy(s.pipe.splice) }},
	{"splice to", func(s *side) string { return fmt.Sprint(s.pipe.spliceTo(s.fd(), s.data(), s.offset())) }},
	{"copy_file_range", func(s *side) string {
		return fmt.Sprint(unix.CopyFileRange(s.fd(), new(s.offset()), s.fd(), new(s.offset()), len(s.data()), 0))
	}},
	{"aio", func(s *side) string { return s.queued(s.aio) }},
	{"io_uring", func(s *side) string { return s.queued(s.ring) }},
	{"write", func(s *side) string { return fmt.Sprint(unix.Write(s.fd(), s.data())) }},
	{"pwrite", func(s *side) string { return fmt.Sprint(unix.Pwrite(s.fd(), s.data(), s.offset())) }},
	{"read", func(s *side) string {
		return describeRead(s.data(), func(buf []byte) (int, error) { return unix.Read(s.fd(), buf) })
	}},
	{"pread", func(s *side) string {
		return describeRead(s.data(), func(buf []byte) (int, error) { return unix.Pread(s.fd(), buf, s.offset()) })
	}},
	{"ftruncate", func(s *side) string { return fmt.Sprint(unix.Ftruncate(s.fd(), s.offset())) }},
	{"fallocate", func(s *side) string {
		mode := pick[uint32](s, 0, unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE)
		return fmt.Sprint(unix.Fallocate(s.fd(), mode, s.offset(), s.offset()))
	}},
}

// nameCalls work on names, attributes and locks.
var nameCalls = []call{
	{"open", (*side).open}, {"open", (*side).open}, {"open", (*side).open},
	{"truncate", func(s *side) string { return fmt.Sprint(unix.Truncate(s.path(), s.offset())) }},
	{"fstat", func(s *side) string { var st unix.Stat_t; return describeStat(&st, unix.Fstat(s.fd(), &st)) }},
	{"stat", func(s *side) string { var st unix.Stat_t; return describeStat(&st, unix.Stat(s.path(), &st)) }},
	{"lstat", func(s *side) string { var st unix.Stat_t; return describeStat(&st, unix.Lstat(s.path(), &st)) }},
	{"access", func(s *side) string { return fmt.Sprint(unix.Access(s.path(), pick[uint32](s, 0, 1, 2, 4))) }},
	{"mkdir", func(s *side) string { return fmt.Sprint(unix.Mkdir(s.path(), s.mode())) }},
	{"mkfifo", func(s *side) string { return fmt.Sprint(unix.Mkfifo(filepath.Join(s.dir, "c"), s.mode())) }},
	{"rmdir", func(s *side) string { return fmt.Sprint(unix.Rmdir(s.path())) }},
	{"unlink", func(s *side) string { return fmt.Sprint(unix.Unlink(s.path())) }},
	{"link", func(s *side) string { return fmt.Sprint(unix.Link(s.path(), s.path())) }},
	{"symlink", func(s *side) string { return fmt.Sprint(unix.Symlink(s.name(), s.path())) }},
	{"readlink", func(s *side) string { to, err := os.Readlink(s.path()); return fmt.Sprint(to, err == nil) }},
	{"rename", func(s *side) string {
		return fmt.Sprint(unix.Renameat2(0, s.path(), 0, s.path(), pick[uint](s, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)))
	}},
	{"chmod", func(s *side) string { return fmt.Sprint(unix.Chmod(s.path(), s.mode())) }},
	{"chown", func(s *side) string {
		return fmt.Sprint(unix.Lchown(s.path(), pick(s, -1, userID, 0), pick(s, groupID, fsGroup, 0)))
	}},
	{"utimes", func(s *side) string {
		var st unix.Stat_t
		path, when := s.path(), unix.Timespec{Sec: s.offset(), Nsec: 7}
		if err := unix.UtimesNano(path, []unix.Timespec{when, when}); err != nil {
			return err.Error()
		}
		return fmt.Sprint(unix.Stat(path, &st), st.Mtim == when)
	}},
	{"setxattr", func(s *side) string {
		return fmt.Sprint(unix.Setxattr(s.path(), pick(s, "user.a", "user.b", "trusted.a"), []byte(s.name()), pick(s, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)))
	}},
	{"getxattr", func(s *side) string {
		return describeRead(make([]byte, pick(s, 2, 64)), func(buf []byte) (int, error) { return unix.Getxattr(s.path(), "user.a", buf) })
	}},
	{"listxattr", func(s *side) string { return fmt.Sprint(unix.Listxattr(s.path(), make([]byte, pick(s, 0, 2, 64)))) }},
	{"removexattr", func(s *side) string { return fmt.Sprint(unix.Removexattr(s.path(), "user.a")) }},
	{"flock", func(s *side) string {
		return fmt.Sprint(unix.Flock(s.fd(), unix.LOCK_NB|pick(s, unix.LOCK_SH, unix.LOCK_EX, unix.LOCK_UN)))
	}},
	{"fcntl", func(s *side) string {
		lock := unix.Flock_t{Type: pick[int16](s, unix.F_RDLCK, unix.F_WRLCK, unix.F_UNLCK), Start: s.offset(), Len: s.offset()}
		return fmt.Sprint(unix.FcntlFlock(uintptr(s.fd()), pick(s, unix.F_SETLK, unix.F_OFD_SETLK), &lock))
	}},
	{"readdir", func(s *side) string {
		entries, err := os.ReadDir(filepath.Dir(s.path()))
		return fmt.Sprint(entries, err == nil)
	}},
}

// populate makes what only root can: others' files, and a directory as a pod's fsGroup leaves it.
func populate(t *testing.T, dir string) {
	for name, mode := range map[string]uint32{".": 0o777, "group": 0o2770, "sticky": 0o1777} {
		insist.OK(t, os.MkdirAll(filepath.Join(dir, name), 0o777))
		insist.OK(t, os.Chown(filepath.Join(dir, name), 0, fsGroup))
		insist.OK(t, unix.Chmod(filepath.Join(dir, name), mode))
	}
	for name, mode := range map[string]uint32{"roots": 0o644, "sticky/roots": 0o666, "setuid": 0o4777, "secret": 0o600} {
		insist.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
		insist.OK(t, unix.Chmod(filepath.Join(dir, name), mode))
	}
}

func tree(t *testing.T, dir string) (lines []string) {
	insist.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		line := strings.TrimPrefix(path, dir) + " " + describeStat(new(stat(t, path)), nil)
		if entry.Type().IsRegular() {
			line += fmt.Sprint(" ", crc32.ChecksumIEEE([]byte(contents(t, path))))
		}
		lines = append(lines, line)
		return err
	}))
	return lines
}

func TestRandomCallsMatchAPlainDirectory(t *testing.T) {
	calmAndDelayed(t, func(t *testing.T, v *volume) {
		plainDir := publicDir(t)
		tools := &tools{newPipe(t), newAIO(t), newRing(t), aligned(t, maxSize)}
		allCalls := slices.Concat(dataCalls, nameCalls)
		outcomes := map[string]map[string]bool{}
		for _, call := range allCalls {
			outcomes[call.name] = map[string]bool{}
		}
		defer func() {
			for name, seen := range outcomes {
				if len(seen) < 2 && !t.Failed() {
					t.Errorf("every %s ended alike, which proves little: %v", name, seen)
				}
			}
		}()
		for seed := range uint64(testenv.Rounds(8, 300)) {
			name := fmt.Sprint("seed", seed)
			populate(t, filepath.Join(plainDir, name))
			populate(t, v.real(name))
			asUser := userThread(t, []int{0o022, 0o077, 0, 0o027}[seed%4])
			calls := allCalls
			if seed%8 == 7 {
				calls = dataCalls
			}
			var logs [2][]string
			for i, dir := range []string{filepath.Join(plainDir, name), v.path(name)} {
				s := &side{dir: dir, random: rand.New(rand.NewPCG(seed, 0)), fds: [4]int{-1, -1, -1, -1}, tools: tools}
				asUser(func() {
					for range 400 {
						call := pick(s, calls...)
						outcome := call.do(s)
						outcomes[call.name][outcome] = true
						logs[i] = append(logs[i], call.name+": "+outcome)
					}
					for slot := range s.fds {
						s.close(slot)
					}
				})
			}
			if !slices.Equal(logs[0], logs[1]) {
				t.Fatalf("seed %d: calls differ (-plain +wrapped):\n%s", seed, cmp.Diff(logs[0], logs[1]))
			}
			for _, dir := range []string{v.real(name), v.path(name)} {
				if diff := cmp.Diff(tree(t, filepath.Join(plainDir, name)), tree(t, dir)); diff != "" {
					t.Fatalf("seed %d: %s differs (-plain +wrapped):\n%s", seed, dir, diff)
				}
			}
		}
	})
}
