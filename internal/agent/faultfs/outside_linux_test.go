package faultfs_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// longAgo is a time of last change that any later change replaces, however coarse the kernel's clock.
var longAgo = time.Unix(1e9, 0)

const changedOutside = `"f" was changed from outside`

func TestFileThatAnOutsiderHasOpenIsNotCached(t *testing.T) {
	v := wrap(t, Mounting{})
	outside := open(t, v.real("f"), 0)
	insist.OK(t, outside.Truncate(block))
	theirs := mapShared(t, outside, block)
	inside := v.open("f", 0)
	ours := mapShared(t, inside, block)
	for _, word := range []string{"one", "two"} {
		insist.OK(t, errOf(outside.WriteAt([]byte(word), 0)))
		got := make([]byte, 3)
		insist.OK(t, errOf(inside.ReadAt(got, 0)))
		insist.Equal(t, "an outside write, by read", string(got), word)
		copy(ours[10:], word)
		insist.Equal(t, "a store, in the outsider's mapping", string(theirs[10:13]), word)
	}
	insist.OK(t, writer(inside, 1)())
	v.wantFindings("", "")
	v.inject(faults.Fault{Delay: 1000})
	insist.Within(t, patience, "the mapping to be found", func() bool { return len(v.findings().Unreached) > 0 })
}

func TestOutsideChangeUnderCachedPagesBreaksTheRun(t *testing.T) {
	write := func(t *testing.T, path string) { insist.OK(t, errOf(open(t, path, 0).WriteAt([]byte("outside"), 0))) }
	for name, change := range map[string]func(t *testing.T, v *volume){
		"a write": func(t *testing.T, v *volume) { write(t, v.real("f")) },
		"a store": func(t *testing.T, v *volume) { copy(mapShared(t, open(t, v.real("f"), 0), block), "outside") },
		"another wrap": func(t *testing.T, v *volume) {
			write(t, wrap(t, Mounting{Real: v.Real}).path("f"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := wrap(t, Mounting{})
			f, _ := v.warm("f", 1)
			insist.OK(t, os.Chtimes(f.Name(), longAgo, longAgo))
			v.wantFindings("", "")
			change(t, v)
			insist.Is(t, "a write that may rest on old bytes", writer(f, block)(), unix.EIO)
			insist.Is(t, "a truncation", f.Truncate(0), unix.EIO)
			v.wantFindings("", changedOutside)
			insist.Equal(t, "the real file", contents(t, v.real("f"))[:7], "outside")
			insist.Equal(t, "the file, opened again", contents(t, v.path("f"))[:7], "outside")
		})
	}
}

// The server is nearly always writing, so the file's stamp cannot show the outsider's write.
func TestOneOutsideWriteAmongManyBreaksTheRun(t *testing.T) {
	for name, real := range map[string]string{"ext4": ext4(t), "tmpfs": mountAt(t, "tmpfs", 0, "")} {
		t.Run(name, func(t *testing.T) {
			v := wrap(t, Mounting{Real: real})
			v.warm("f", 1)
			fd := int(v.open("f", unix.O_DSYNC).Fd())
			var written atomic.Int64
			var stop atomic.Bool
			defer stop.Store(true)
			writes := background(t, func() (err error) {
				for data := make([]byte, 1<<20); err == nil && !stop.Load(); written.Add(1) {
					_, err = unix.Pwrite(fd, data, 0)
				}
				return err
			})
			insist.Within(t, patience, "writes to begin", func() bool { return written.Load() > 2 })
			insist.OK(t, writer(open(t, v.real("f"), 0), 1)())
			insist.Is(t, "the workload's writes", writes(), unix.EIO)
			v.wantFindings("", changedOutside)
		})
	}
}

// MountAgain wraps the same directory a second time in one process, as a node's helper does for a hostPath above a claim.
func (r *Remote) MountAgain(m Mounting, _ *bool) error {
	return (&Remote{set: r.set}).Mount(m, new(uint32))
}

func TestSecondWrapInOneServerIsAnOutsider(t *testing.T) {
	v := wrap(t, Mounting{})
	second := publicDir(t)
	v.call("MountAgain", Mounting{Real: v.Real, Dir: second}, nil)
	f, _ := v.warm("f", 1)
	time.Sleep(20 * ms) // for the clock of file times to tick
	insist.OK(t, errors.Join(os.WriteFile(second+"/f", []byte("second"), 0o644), unix.Unmount(second, unix.MNT_DETACH)))
	insist.Is(t, "the next write", writer(f, 1)(), unix.EIO)
	v.wantFindings("", changedOutside)
	insist.Within(t, patience, "the second wrap to end", func() bool {
		held := 0
		fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", v.pid))
		for _, fd := range fds {
			if target, _ := os.Readlink(fd); target == "/dev/fuse" || target == v.Real {
				held++
			}
		}
		return held == 2 // the first wrap's device and root
	})
}

func TestOutsideStoreAfterAWriteBreaksTheRun(t *testing.T) {
	// A filesystem of the server's own stands for those that have no events to go by.
	for name, real := range map[string]string{"events": ext4(t), "stamps alone": wrap(t, Mounting{Cache: faults.Direct, Shared: true}).Dir} {
		t.Run(name, func(t *testing.T) {
			v := wrap(t, Mounting{Real: real})
			f, _ := v.warm("f", 1)
			time.Sleep(20 * ms) // for the clock of file times to tick
			copy(mapShared(t, open(t, v.real("f"), 0), block), "outside")
			insist.Is(t, "the next write", writer(f, 1)(), unix.EIO)
			v.wantFindings("", changedOutside)
		})
	}
}

func TestOutsideChangeUnderAReaderBreaksTheRun(t *testing.T) {
	for name, closes := range map[string]bool{"that keeps it open": false, "that has closed it since": true} {
		t.Run(name, func(t *testing.T) {
			v := wrap(t, Mounting{})
			insist.OK(t, os.WriteFile(v.real("f"), []byte("old"), 0o644))
			f, err := os.Open(v.path("f"))
			insist.OK(t, err)
			defer f.Close()
			insist.OK(t, errOf(f.Read(make([]byte, 1))))
			insist.OK(t, os.WriteFile(v.real("f"), []byte("newer"), 0o644))
			if closes {
				insist.OK(t, f.Close())
				v.awaitClosed()
			}
			v.wantFindings("", changedOutside)
		})
	}
}

func TestOutsidersThatDoNoHarmBreakNothing(t *testing.T) {
	v := wrap(t, Mounting{})
	// The two sides take turns, faster than the kernel reports a close or forgets a size.
	for i := range 50 {
		text := strings.Repeat(string(rune('A'+i)), block+i)
		insist.OK(t, os.WriteFile(v.path("turns"), []byte(text), 0o644))
		insist.Equal(t, "read inside", contents(t, v.path("turns")) == text, true)
		insist.OK(t, os.WriteFile(v.real("turns"), []byte("+"+text), 0o644))
		insist.Equal(t, "read after an outside write", contents(t, v.path("turns")) == "+"+text, true)
	}

	log, err := os.OpenFile(v.path("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	insist.OK(t, err)
	defer log.Close()
	outside := open(t, v.real("log"), os.O_APPEND)
	ours := strings.Repeat("i", 2*block)
	for range 2 {
		insist.OK(t, errors.Join(errOf(log.WriteString(ours)), errOf(outside.WriteString("o"))))
	}
	insist.Equal(t, "a log that both append to", contents(t, v.path("log")) == ours+"o"+ours+"o", true)

	f, read := v.warm("read outside", 1)
	contents(t, v.real("read outside"))
	insist.OK(t, errors.Join(read(), writer(f, 1)()))
	v.wantFindings("", "")
}

// A file that the server itself has just had open for writing must not look like an outsider's.
func TestReopenedFileStaysCached(t *testing.T) {
	v := wrap(t, Mounting{})
	temporary, err := os.OpenFile(v.Dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	insist.OK(t, err)
	insist.OK(t, errors.Join(temporary.Truncate(block), unix.Linkat(int(temporary.Fd()), "", unix.AT_FDCWD, v.path("f"), unix.AT_EMPTY_PATH), temporary.Close()))
	v.inject(faults.Fault{Ops: faults.Fsync, Errno: faults.EIO})
	for range 100 {
		f := v.open("f", 0)
		insist.OK(t, unix.Flock(int(f.Fd()), unix.LOCK_EX))
		mapped, err := unix.Mmap(int(f.Fd()), 0, block, unix.PROT_WRITE, unix.MAP_SHARED)
		insist.OK(t, err)
		insist.Is(t, "msync", unix.Msync(mapped, unix.MS_SYNC), unix.EIO)
		insist.OK(t, errors.Join(unix.Munmap(mapped), f.Close()))
	}
}
