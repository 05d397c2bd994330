package faultfs_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func mountAt(t *testing.T, kind string, flags uintptr, data string) string {
	dir := publicDir(t)
	insist.OK(t, unix.Mount(kind, dir, kind, flags, data))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

func TestMountFlagsAreCopied(t *testing.T) {
	const all = unix.MS_RDONLY | unix.MS_NOEXEC | unix.MS_NOSUID | unix.MS_NODEV
	for _, flags := range []int64{0, all} {
		var st unix.Statfs_t
		insist.OK(t, unix.Statfs(wrap(t, Mounting{Real: mountAt(t, "tmpfs", uintptr(flags), "")}).Dir, &st))
		insist.Equal(t, "flags", st.Flags&all, flags)
	}
}

// A container's own layer, where `treacle exec` often runs, is an overlay.
func TestMappingOnAnOverlay(t *testing.T) {
	layers := mountAt(t, "tmpfs", 0, "")
	for _, name := range []string{"lower", "upper", "work"} {
		insist.OK(t, os.Mkdir(filepath.Join(layers, name), 0o755))
	}
	overlay := mountAt(t, "overlay", 0, fmt.Sprintf("lowerdir=%[1]s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers))
	v := wrap(t, Mounting{Real: overlay, Cache: faults.Direct})
	f := v.open("f", 0)
	insist.OK(t, errOf(f.WriteString("a")))
	mapped, err := unix.Mmap(int(f.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	insist.OK(t, err)
	mapped[0] = 'b'
	insist.Equal(t, "the real file", contents(t, v.real("f")), "b")
	insist.OK(t, unix.Munmap(mapped))
}

func TestFailingLookupsKeepNestedMounts(t *testing.T) {
	v := wrap(t, Mounting{Shared: true})
	insist.OK(t, os.MkdirAll(v.path("a/config"), 0o755))
	insist.OK(t, unix.Mount("tmpfs", v.path("a/config"), "tmpfs", 0, ""))
	insist.OK(t, os.WriteFile(v.path("a/config/f"), []byte("nested"), 0o644))
	v.inject(faults.Fault{Ops: faults.Lookup, Errno: faults.EIO})
	insist.Is(t, "a lookup", errOf(os.Stat(v.path("a/other"))), unix.EIO)
	insist.Equal(t, "the nested mount's file", contents(t, v.path("a/config/f")), "nested")
}

func TestChangesFromOutside(t *testing.T) {
	t.Run("shared", func(t *testing.T) {
		v := wrap(t, Mounting{Shared: true})
		for size := range 3 {
			insist.OK(t, os.WriteFile(v.real("new"), make([]byte, size), 0o644))
			insist.OK(t, os.Rename(v.real("new"), v.real("f")))
			insist.Equal(t, "the size, at once", stat(t, v.path("f")).Size, int64(size))
		}
	})
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.real("f"), []byte("old"), 0o644))
		insist.Equal(t, "before", contents(t, v.path("f")), "old")
		insist.Within(t, patience, "the close", func() bool {
			var handles int
			v.call("Handles", true, &handles)
			return handles == 0
		})
		insist.OK(t, os.WriteFile(v.real("new"), []byte("replaced"), 0o644))
		insist.OK(t, os.Rename(v.real("new"), v.real("f")))
		insist.Equal(t, "a file replaced, at the next open", contents(t, v.path("f")), "replaced")
	})
}

// swapUntilDone keeps exchanging two names, until stop is called.
func swapUntilDone(t *testing.T, a, b string) (stop func()) {
	var done atomic.Bool
	result := background(t, func() (err error) {
		for !done.Load() && err == nil {
			err = unix.Renameat2(0, a, 0, b, unix.RENAME_EXCHANGE)
		}
		return err
	})
	return func() {
		done.Store(true)
		insist.OK(t, result())
	}
}

// The caller here may not touch the outside directory, so any change to it is the server's, made as root.
func TestRacedSymlinksNeverLeaveTheVolume(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		outside := t.TempDir()
		insist.OK(t, os.Chmod(outside, 0o700))
		insist.OK(t, os.WriteFile(filepath.Join(outside, "f"), []byte("secret"), 0o600))
		before := tree(t, outside)
		insist.OK(t, errors.Join(os.Mkdir(v.real("d"), 0o777), os.Chmod(v.real("d"), 0o777), os.Symlink(outside, v.real("to-dir"))))
		insist.OK(t, errors.Join(os.WriteFile(v.real("f"), nil, 0o644), os.Chown(v.real("f"), userID, groupID), os.Symlink(outside+"/f", v.real("to-file"))))
		stopDirs, stopFiles := swapUntilDone(t, v.real("d"), v.real("to-dir")), swapUntilDone(t, v.real("f"), v.real("to-file"))
		var reached, leaked int
		userThread(t, 0)(func() {
			for round := 0; round < testenv.Rounds(100, 5000) || reached == 0 && round < 1e6; round++ {
				for _, name := range []string{"d/f", "f", "to-dir/f", "to-file"} {
					if data, _ := os.ReadFile(v.path(name)); string(data) == "secret" {
						leaked++
					}
					if os.WriteFile(v.path(name), []byte("x"), 0o666) == nil {
						reached++
					}
					_ = os.Chmod(v.path(name), 0o666)
				}
				_ = os.Rename(v.path("d/f"), v.path("d/g"))
				_ = os.Remove(v.path("d/g"))
			}
		})
		stopDirs()
		stopFiles()
		if diff := cmp.Diff(before, tree(t, outside)); diff != "" || leaked > 0 || reached == 0 {
			t.Errorf("%d reads got the secret, %d writes got through, and outside the volume changed by:\n%s", leaked, reached, diff)
		}
	})
}

// A reader of a file that is replaced by rename must never see an error.
func TestReplacingAFileUnderReaders(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.path("f"), []byte("whole"), 0o644))
		var done atomic.Bool
		defer done.Store(true)
		reader := background(t, func() error {
			for !done.Load() {
				if data, err := os.ReadFile(v.path("f")); string(data) != "whole" {
					return fmt.Errorf("read %q: %w", data, err)
				}
			}
			return nil
		})
		for range testenv.Rounds(300, 10000) {
			insist.OK(t, errors.Join(os.WriteFile(v.path("new"), []byte("whole"), 0o644), os.Rename(v.path("new"), v.path("f"))))
		}
		done.Store(true)
		insist.OK(t, reader())
	})
}

func TestRuntimeAndHelperAreExempt(t *testing.T) {
	v := wrap(t, Mounting{})
	insist.OK(t, os.WriteFile(v.real("f"), []byte("x"), 0o644))
	v.inject(faults.Fault{Ops: faults.All, Errno: faults.EIO})
	for name, exempt := range map[string]bool{"runc:[2:INIT]": true, "crun": true, "memfd:crun_clon": true, "treacle-node": true, "postgres": false} {
		script := `printf %s "$1" > /proc/self/comm; : < "$2"`
		err := exec.Command(testenv.Program(t, "sh"), "-c", script, "sh", name, v.path("f")).Run()
		insist.Equal(t, name+" is exempt", err == nil, exempt)
	}
}

func TestAbortEndsServingDespiteSleepers(t *testing.T) {
	v := wrap(t, Mounting{})
	f := v.open("f", 0)
	v.inject(faults.Fault{Hold: true})
	write := background(t, func() error { return errOf(f.WriteString("x")) })
	v.awaitHits(1)
	insist.OK(t, os.WriteFile(fmt.Sprintf("%s/%d/abort", mountAt(t, "fusectl", 0, ""), v.connection), []byte("1"), 0))
	insist.Is(t, "the write", write(), unix.ECONNABORTED)
	v.call("Ended", v.Real, nil)
	insist.Equal(t, "the real file", contents(t, v.real("f")), "")
}
