package power_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/power"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func inBothModes(t *testing.T, script string, test func(t *testing.T, v *volume)) {
	for _, cache := range cacheModes {
		t.Run(string(cache), func(t *testing.T) { test(t, wrap(t, Setup{Cache: cache}, script)) })
	}
}

// begin starts one step, and delivers its result.
func (v *volume) begin(text string) <-chan error {
	s := parse(v.t, text)[0]
	done := make(chan error, 1)
	go func(dir string) { done <- s.apply(dir) }(v.dir)
	return done
}

// beginHeldFsync returns when an fsync waits in the server, until the faults are cleared.
func (v *volume) beginHeldFsync(path string) <-chan error {
	v.call("Put", faults.Fault{Ops: faults.Fsync, Hold: true}, nil)
	done := v.begin("fsync " + path)
	insist.Eventually(v.t, "the fsync to be held", func() bool { return v.stats().Held == 1 })
	return done
}

func wantWaiting(t *testing.T, what string, done <-chan error) {
	t.Helper()
	select {
	case err := <-done:
		t.Fatalf("%s was answered before the kill: %v", what, err)
	case <-time.After(20 * time.Millisecond):
	}
}

func wantCaveat(t *testing.T, loss faults.Loss, want string) {
	t.Helper()
	if all := strings.Join(loss.Caveats, "\n"); !strings.Contains(all, want) {
		t.Errorf("no caveat has %q:\n%s", want, all)
	}
}

func TestNothingIsAcknowledgedAfterACut(t *testing.T) {
	s := startServer(t)
	for _, text := range []string{
		"write f 1b", "append f 1b", "dsync f 1b", "msync f 1b", "truncate f 0_", "allocate f 9000_", "punch f 1_", "chmod f", "fsync f", "fsync .",
		"create g", "mkdir g", "symlink g", "link f g", "rename f g", "unlink f", "rmdir d",
	} {
		v := s.wrap(t, Setup{}, old+"; mkdir d")
		v.do("cut")
		done := v.begin(text)
		wantWaiting(t, text, done)
		v.do("fail")
		insist.Is(t, text, <-done, unix.EIO)
		v.want("d/ " + intact)
	}
}

func TestAnFsyncInFlightNeverSucceeds(t *testing.T) {
	v := wrap(t, Setup{}, old)
	v.run("write f 10b")
	done := v.beginHeldFsync("f")
	v.do("cut")
	v.do("clear")
	wantWaiting(t, "the fsync", done)
	v.rollBack(0)
	insist.Is(t, "the fsync", <-done, unix.EIO)
	v.want(intact)
}

// The kernel lets nothing write to a file during its fsync, except through another mount.
func TestAWriteDuringAnFsyncCanBeLost(t *testing.T) {
	for errno, want := range map[faults.Errno]string{0: "f=10b,4086a,10b,4086a", faults.EIO: intact} {
		v := wrap(t, Setup{Cache: faults.Direct}, old)
		v.run("write f 10b; write f 10b@4096")
		done := v.beginHeldFsync("f")
		v.mount()
		v.run("write f 5c; append f 5c; create g")
		v.call("Put", faults.Fault{Ops: faults.Fsync, Delay: time.Microsecond, Errno: errno}, nil)
		insist.Equal(t, "the fsync failed", <-done != nil, errno != 0)
		v.rollBack(0)
		v.want(want)
	}
}

func TestTheLogOutlivesAMountButAMountNotACut(t *testing.T) {
	inBothModes(t, old, func(t *testing.T, v *volume) {
		v.run("append f 10b")
		v.call("Unmount", true, nil)
		v.mount()
		v.run("append f 10c")
		insist.Equal(t, "bytes lost", v.rollBack(0).Bytes, 20)
		insist.Is(t, "a write to the old mount", <-v.begin("append f 1x"), unix.EIO)

		v.mount()
		v.run("append f 10d; fsync f; append f 10e")
		insist.Equal(t, "bytes lost at the second cut", v.rollBack(0).Bytes, 10)
		v.want("f=8192a,10d")
	})
}

func TestAFaultCutsAtItsCallAndOnlyOnce(t *testing.T) {
	v := wrap(t, Setup{Model: faults.PowerModel{Names: faults.NamesKept}}, old)
	v.call("Put", faults.Fault{PowerLoss: true, Ops: faults.Rename, After: 2}, nil)
	v.run("rename f g; rename g h")
	done := v.begin("rename h i")
	var at faults.Call
	v.call("AwaitCut", true, &at)
	insist.Equal(t, "the call", at.String(), `rename "h" to "i"`)
	wantWaiting(t, "the third rename", done)
	v.rollBack(0)
	insist.Is(t, "the third rename", <-done, unix.EIO)
	v.want("h=8192a")

	v.mount()
	v.run("rename h j")
	insist.Equal(t, "hits", v.stats().Hits, 1)
}

func TestACutInTheMiddleOfAnFsync(t *testing.T) {
	v := wrap(t, Setup{}, old)
	v.call("Put", faults.Fault{PowerLoss: true, Ops: faults.Fsync, Delay: 30 * time.Millisecond}, nil)
	v.run("write f 10b")
	done := v.begin("fsync f")
	v.call("AwaitCut", true, nil)
	if waited := v.stats().Delay.Max; waited < 30*time.Millisecond {
		t.Errorf("the cut came %v into the fsync", waited)
	}
	v.rollBack(0)
	insist.Is(t, "the fsync", <-done, unix.EIO)
	v.want(intact)
}

func TestRefusals(t *testing.T) {
	v := wrap(t, Setup{NoLog: true}, "")
	if err := v.remote.Call("Remote.Put", faults.Fault{PowerLoss: true}, nil); err == nil || !strings.Contains(err.Error(), "keeps no log") {
		t.Errorf("a power loss on a volume with no log: %v", err)
	}
	v.call("Arm", Setup{Real: v.Real, Attached: true}, nil)
	if err := v.remote.Call("Remote.Mount", t.TempDir(), nil); err == nil || !strings.Contains(err.Error(), "attached volume cannot lose power") {
		t.Errorf("an attached mount with a log: %v", err)
	}
}

func TestAFailedFsyncDropsItsPages(t *testing.T) {
	inBothModes(t, old, func(t *testing.T, v *volume) {
		v.run("write f 10b; write f 10b@4096; append f 10c")
		insist.Is(t, "the first fsync", v.failFsync("f"), unix.EIO)
		v.run("fsync f; write f 1d@5000; fsync f")
		v.do("sync")
		insist.Equal(t, "what reads see", readTree(t, v.dir).String(), "f=10b,4086a,10b,894a,1d,3191a,10c")
		loss := v.rollBack(0)
		v.want("f=4096a,10b,894a,1d,3191a,10_")
		insist.Equal(t, "the loss", loss.Data[0], faults.LostData{Path: "f", Bytes: 20, Dropped: 20})
	})
}

func TestAnInterruptedFsyncDropsNothing(t *testing.T) {
	v := wrap(t, Setup{}, old)
	v.call("Put", faults.Fault{Ops: faults.Fsync, Errno: faults.Errno(unix.EINTR), Count: 1}, nil)
	v.run("write f 10b")
	insist.Is(t, "the first fsync", <-v.begin("fsync f"), unix.EINTR)
	v.run("fsync f")
	v.rollBack(0)
	v.want("f=10b,8182a")
}

func TestSyncMakesAllDurableWithDirtyMappings(t *testing.T) {
	inBothModes(t, old, func(t *testing.T, v *volume) {
		f, err := os.OpenFile(v.dir+"/f", os.O_RDWR, 0)
		insist.OK(t, err)
		mapping, err := unix.Mmap(int(f.Fd()), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		insist.OK(t, err)
		insist.OK(t, f.Close())
		copy(mapping, "bb")
		v.run("create g 10c")
		v.do("sync")
		copy(mapping, "x")
		insist.OK(t, unix.Munmap(mapping))
		v.rollBack(0)
		v.want("f=2b,8190a g=10c")
	})
}

func TestClosingKeepsEverythingAndLetsGo(t *testing.T) {
	v := wrap(t, Setup{}, old)
	v.run("create g 10b; unlink f")
	v.do("close")
	v.run("append g 1c; mkdir d")
	v.call("Unmount", true, nil)
	insist.Equal(t, "descriptors", v.held(), 0)
	insist.Equal(t, "the loss", v.rollBack(0).String(), "nothing")
	v.want("d/ g=10b,1c")
}

func TestOldChangesAreDurable(t *testing.T) {
	v := wrap(t, Setup{Model: faults.PowerModel{Age: time.Millisecond}}, old)
	v.run("create g 10b; unlink f")
	v.call("Unmount", true, nil)
	insist.Eventually(t, "the log to let go of the files", func() bool { return v.held() == 0 })
	v.mount()
	v.run("append g 1c")
	time.Sleep(2 * time.Millisecond) // the age
	v.rollBack(0)
	v.want("g=10b,1c")
}

func TestTheLossIsListed(t *testing.T) {
	v := wrap(t, Setup{}, old+"; mkdir d; create d/g 100g; create gone 5x")
	v.run("create t 99x; unlink t; fsync .; write f 3b@10; append d/g 50h; truncate gone 1_; rename gone d/h")
	loss := v.rollBack(0)
	wantCaveat(t, loss, "sync and syncfs do not reach")
	loss.Caveats = nil
	if diff := cmp.Diff(faults.Loss{
		Files: 2, Bytes: 53, Names: 2,
		Data:   []faults.LostData{{Path: "d/g", Bytes: 50}, {Path: "f", Bytes: 3}},
		Undone: []faults.Call{{Op: faults.Setattr, Path: "gone"}, {Op: faults.Rename, Path: "gone", NewPath: "d/h"}},
	}, loss); diff != "" {
		t.Error(diff)
	}
}

func TestASeedReplays(t *testing.T) {
	s := startServer(t)
	cut := func(seed int64) string {
		v := s.wrap(t, Setup{Model: faults.PowerModel{Data: faults.DataHoles, Sector: 512, Names: faults.NamesPrefix}}, old+"; create g 9000a")
		v.run("write f 8192b; append f 9000c; write g 9000d; create h 5000e; rename h i")
		v.rollBack(seed)
		return readTree(t, v.Real).String()
	}
	insist.Equal(t, "the same seed", cut(7), cut(7))
	insist.Equal(t, "another seed gives the same", cut(7) == cut(8), false)
}

func TestWhatWasDeletedComesBackWhole(t *testing.T) {
	real := publicDir(t)
	run(t, real, "mkdir d; create d/f 10a@100000000; symlink d/s")
	insist.OK(t, unix.Mkfifo(real+"/d/p", 0o600))
	names := []string{"d/f", "d/s", "d/p"}
	describe := func() (all string) {
		for _, name := range append(names, "d") {
			var st unix.Stat_t
			insist.OK(t, unix.Lstat(real+"/"+name, &st))
			if name == "d" {
				st.Mtim = unix.Timespec{} // its entries are made again
			}
			value := make([]byte, 10)
			_, _ = unix.Lgetxattr(real+"/"+name, "user.x", value) // only some have it
			target, _ := os.Readlink(real + "/" + name)
			all += fmt.Sprintln(name, st.Mode, st.Uid, st.Gid, st.Size, st.Blocks < 100, st.Mtim, string(value), target)
		}
		return all
	}
	for _, name := range append(names, "d") {
		insist.OK(t, os.Lchown(real+"/"+name, 12, 34))
	}
	for _, name := range []string{"d", "d/f"} {
		insist.OK(t, unix.Chmod(real+"/"+name, 0o6751))
		insist.OK(t, unix.Setxattr(real+"/"+name, "user.x", []byte(name), 0))
	}
	before := describe()
	v := wrap(t, Setup{Real: real}, "")
	insist.OK(t, os.RemoveAll(v.dir+"/d"))
	v.rollBack(0)
	insist.Equal(t, "the directory", describe(), before)
}

func TestAnOutsidersFileIsNeverRemoved(t *testing.T) {
	v := wrap(t, Setup{}, old)
	v.run("create g; rename f h; create i")
	run(t, v.Real, "unlink g; create g 1x; create f 1y")
	if err := v.remote.Call("Remote.RollBack", 0, nil); err == nil || !strings.Contains(err.Error(), `undo create "g": the name was changed from outside`) {
		t.Errorf("the rollback gave %v", err)
	}
	v.want("f=1y g=1x h=8192a")
}

func TestAtABoundTheOldestChangesSurvive(t *testing.T) {
	s := startServer(t)
	for _, c := range []struct {
		bounds               power.Bounds
		script, want, caveat string
	}{
		{power.Bounds{Pages: 3}, "write f 8192x; write g 8192x", "f=8192x g=8192b h=16384c", "12KiB of overwritten data"},
		{power.Bounds{Pages: 3}, "write f 1x; truncate h 0_; write g 1x", "f=1x,8191a g=8192b h", "12KiB of overwritten data"},
		{power.Bounds{Pages: 3}, "write f 1x; punch h 16384_", "f=1x,8191a g=8192b h=16384_", "12KiB of overwritten data"},
		{power.Bounds{Marks: 2}, "mkdir i; mkdir j; mkdir k", "f=8192a g=8192b h=16384c i/", "2 changes"},
		{power.Bounds{Descriptors: 6}, "mkdir i; mkdir j; mkdir k", "f=8192a g=8192b h=16384c i/", "6 files and directories"},
		{power.Bounds{Deleted: 12288}, "unlink f; unlink g", "g=8192b h=16384c", "12KiB of deleted files"},
	} {
		v := s.wrap(t, Setup{Bounds: c.bounds}, "create f 8192a; create g 8192b; create h 16384c")
		v.run(c.script)
		wantCaveat(t, v.rollBack(0), c.caveat)
		v.want(c.want)
	}
}

func TestHolesAndAppendsTakeNoRoom(t *testing.T) {
	v := wrap(t, Setup{Bounds: power.Bounds{Pages: 300}}, "create f 10a; allocate f 4000000_; create g")
	v.run("append g 4000000b; truncate f 5_")
	insist.Equal(t, "caveats", len(v.rollBack(0).Caveats), 1)
	v.want("f=10a,3999990_ g")
}

func TestDeletedFilesDoNotFillTheRealDisk(t *testing.T) {
	real := publicDir(t)
	insist.OK(t, unix.Mount("tmpfs", real, "tmpfs", 0, "size=1m"))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(real, unix.MNT_DETACH)) })
	v := wrap(t, Setup{Real: real}, "create f 200000a")
	v.run("unlink f; create g")
	v.call("Unmount", true, nil) // which leaves only the log holding the file
	v.mount()
	v.run("allocate g 1000000_")
	wantCaveat(t, v.rollBack(0), "the real disk was full")
}

func TestDirectModeStillSendsEveryRead(t *testing.T) {
	v := wrap(t, Setup{Cache: faults.Direct}, old)
	f, err := os.Open(v.dir + "/f")
	insist.OK(t, err)
	defer f.Close()
	v.call("Put", faults.Fault{Ops: faults.Read, Delay: time.Microsecond}, nil)
	for range 5 {
		insist.OK(t, errOf(f.ReadAt(make([]byte, 10), 0)))
	}
	insist.Equal(t, "hits", v.stats().Hits, 5)
}

func TestTheModelCanBeChosenAtTheCut(t *testing.T) {
	v := wrap(t, Setup{}, old)
	v.run("create g 10b; rename g f")
	v.call("SetModel", faults.PowerModel{Names: faults.NamesKept}, nil)
	v.rollBack(0)
	v.want("f")
}

// A container's own files are on an overlay, and those from its image are copied up at their first change.
func TestACutOnAnOverlay(t *testing.T) {
	layers := t.TempDir()
	insist.OK(t, unix.Mount("tmpfs", layers, "tmpfs", 0, ""))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(layers, unix.MNT_DETACH)) })
	run(t, layers, "mkdir lower; mkdir upper; mkdir work; mkdir merged")
	run(t, layers+"/lower", "mkdir d; create d/f 10a; symlink d/s; create g 10b; create h 10c; create i 10d; create j 10e; create k 10f")
	insist.OK(t, unix.Mount("overlay", layers+"/merged", "overlay", 0, fmt.Sprintf("lowerdir=%s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)))
	v := wrap(t, Setup{Real: layers + "/merged"}, "create new 10g")
	before := readTree(t, v.Real).String()
	v.run("unlink d/f; unlink d/s; rmdir d; write g 5x; truncate h 1_; append h 5y; rename i j; link k l; unlink k; append new 1z; unlink new; mkdir e")
	v.rollBack(0)
	v.want(before)
}
