package attach

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func TestOpenFilesMoveBothWaysUnchanged(t *testing.T) {
	r := newRig(t)
	p := r.python(`
os.mkdir("sub"); os.chdir("sub")
f = create("f"); os.write(f, b"ab"); twin = os.dup(f); os.set_inheritable(twin, True)
apart = os.open("f", os.O_RDONLY)
log = create("log", os.O_WRONLY | os.O_APPEND | os.O_DSYNC)
parent, handle = os.open("..", os.O_RDONLY), os.open("f", os.O_PATH)
outside = create(DIR + "-sibling")
for i in range(3000): os.close(create("entry%d" % i))
listing = os.scandir("."); names = [next(listing).name]
go, told = os.pipe(); heard, done = os.pipe()
def child():
    while os.read(go, 1): os.write(f, b"c"); os.write(done, b".")
fork(child)
def child_writes(): os.write(told, b"."); os.read(heard, 1)
mine = [f, twin, apart, log, parent, handle]
def state(): return [(fcntl.fcntl(d, fcntl.F_GETFL) & ~os.O_DIRECTORY, os.get_inheritable(d), os.fstat(d).st_ino) for d in mine], os.getcwd(), os.listdir("/proc/self/fd")
os.setuid(65534) # it could no longer open any of them
`)
	table, state := r.mounts(p.pid), p.do("state()")

	a, hits := r.attach(p.pid)
	p.expect(`all(map(wrapped, mine + ["."])), wrapped(outside)`, "(True, False)")
	p.expect("state()", state)
	p.do(`os.write(f, b"1"); os.write(twin, b"2"); child_writes(); os.write(log, b"x"); names += [next(listing).name for _ in range(1500)]`)
	p.expect(`os.read(apart, 3)`, "b'ab1'")
	if hits() != 4 || len(a.Uncovered()) > 0 {
		t.Errorf("%d hits, want 4; uncovered: %v", hits(), a.Uncovered())
	}

	insist.OK(t, a.Remove(t.Context()))
	insist.OK(t, a.Remove(t.Context()))
	p.expect(`any(map(wrapped, mine + ["."]))`, "False")
	p.expect("state()", state)
	p.do(`child_writes(); os.write(f, b"3"); names += [e.name for e in listing]`)
	p.expect(`os.read(apart, 9), len(names), len(set(names))`, "(b'2cc3', 3002, 3002)")
	r.verifyUntouched(p.pid, table)
}

func TestFilesOpenedDuringTheFaultComeOff(t *testing.T) {
	r := newRig(t)
	p := r.python(`os.chdir("/")`)
	a, _ := r.attach(p.pid)
	p.do(`
os.mkdir(DIR + "/new"); os.chdir(DIR + "/new")
files = gone, moved, odd = create("gone"), create("moved"), create("odd\n (deleted)")
for f in files: os.write(f, b"kept")
os.unlink("gone")`)
	insist.OK(t, os.Rename(filepath.Join(r.dir, "new/moved"), filepath.Join(r.dir, "elsewhere")))
	insist.OK(t, a.Remove(t.Context()))
	p.expect(`{(wrapped(f), os.write(f, b"!"), os.pread(f, 9, 0)) for f in files}, os.getcwd() == DIR + "/new"`, "({(False, 1, b'kept!')}, True)")
}

func TestLocksFollowTheirFiles(t *testing.T) {
	r := newRig(t)
	p := r.python(`
whole, ranged = create("flock"), create("ofd")
bystander = os.open("ofd", os.O_RDWR)
os.write(whole, b"x" * 4096); pin = mmap.mmap(whole, 0)
fcntl.flock(whole, fcntl.LOCK_EX); ofd_lock(ranged, 5, 10)`)
	verify := func(want bool, names ...string) {
		t.Helper()
		for _, name := range names {
			if r.locked(name) != want {
				t.Fatalf("%s locked: %t, want %t", name, !want, want)
			}
		}
	}
	a, _ := r.attach(p.pid)
	p.expect(`wrapped(whole), wrapped(ranged)`, "(True, True)")
	verify(true, "flock", "ofd")
	p.do(`late = create("late"); fcntl.flock(late, fcntl.LOCK_SH)`)
	insist.OK(t, a.Remove(t.Context()))
	verify(true, "flock", "ofd", "late")
	p.do(`ofd_lock(bystander, 0, 5); ofd_lock(bystander, 15); os.close(bystander)`)
	verify(true, "ofd")
	p.do(`fcntl.flock(whole, fcntl.LOCK_UN); os.close(ranged); os.close(late)`)
	verify(false, "flock", "ofd", "late")
}

func TestUncoveredFilesAreListed(t *testing.T) {
	r := newRig(t)
	p := r.python(`
posix = create("posix"); fcntl.lockf(posix, fcntl.LOCK_EX); second = os.open("posix", os.O_RDONLY)
gone = create("gone"); os.unlink("gone")
leased = create("leased"); fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
mapped = create("mapped"); os.write(mapped, b"x" * 4096); view = mmap.mmap(mapped, 0)
idle = sqlite3.connect("idle.db"); idle.execute("create table t(x)"); idle.commit()
wanted = create("wanted"); fcntl.flock(wanted, fcntl.LOCK_EX)
fork(lambda: fcntl.flock(os.open("wanted", os.O_RDWR), fcntl.LOCK_EX))
while not any("->" in l and ":%d " % os.fstat(wanted).st_ino in l for l in open("/proc/locks")): time.sleep(0.01)`)
	a, _ := r.attach(p.pid)
	testenv.Golden(t, "uncovered.txt", reasons(a.Uncovered())+"\n")
	p.expect(`any(map(wrapped, [posix, second, gone, leased, wanted])), fcntl.fcntl(leased, fcntl.F_GETLEASE) == fcntl.F_WRLCK`, "(False, True)")
	insist.OK(t, a.Remove(t.Context()))
	if !r.locked("posix") || !r.locked("wanted") {
		t.Error("a lock was lost")
	}
}

func TestDrainingIsNeverClean(t *testing.T) {
	for name, c := range map[string]struct{ hold, use, release, want string }{
		"POSIX lock": {`f = create("f"); fcntl.lockf(f, fcntl.LOCK_EX)`, `os.write(f, b"x")`, `os.close(f)`, "f: " + whyPOSIX},
		"mapping":    {`f = create("f"); os.write(f, b"x"); m = mmap.mmap(f, 0)`, `m[0] = 1`, `m.close()`, "f: " + whyMapped},
		"SQLite":     {`c = sqlite3.connect("db"); c.execute("create table t(x)")`, `c.execute("create table u(x)")`, `c.close()`, "db: " + whySQLite},
		"half-open SQLite": {`c = sqlite3.connect("db"); c.execute("pragma journal_mode=wal"); c.close(); c = sqlite3.connect("db")`,
			`assert wrapped(DIR)`, `c.close()`, "db: " + whyOpening},
		"mount on ours": {`os.mkdir("m"); mount("none", "m", "tmpfs")`, `assert os.path.ismount("m")`, `libc.umount(b"m")`,
			".: the mount stays until DIR/m, which was mounted on it, is unmounted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			p := r.python("")
			table := r.mounts(p.pid)
			a, hits := r.attach(p.pid)
			p.do(c.hold)
			var draining *Draining
			if err := a.Remove(t.Context()); !errors.As(err, &draining) || r.general(reasons(draining.Files)) != c.want {
				t.Fatalf("got %v, want draining for %s", err, c.want)
			}
			before := hits()
			if p.do(c.use); hits() > before {
				t.Error("the fault still hits")
			}
			p.do(c.release)
			insist.Eventually(t, "the removal to finish", func() bool { return a.Remove(t.Context()) == nil })
			r.verifyUntouched(p.pid, table)
		})
	}
}

func TestRemovalDoesNotWaitForADelay(t *testing.T) {
	r := newRig(t)
	p := r.python(`f = create("f")`)
	set := rules.NewSet()
	insist.OK(t, set.Put("stall", faults.Fault{Delay: time.Hour, Ops: faults.All}, 1)) // which must not catch the swap either
	a, err := Start(t.Context(), p.pid, r.dir, set, r.options())
	insist.OK(t, err)
	p.do(`writer = Repeat(lambda n: os.write(f, b"x"))`)
	insist.Eventually(t, "a stalled write", func() bool { return set.Stats("stall").Hits > 0 })
	insist.OK(t, a.Remove(t.Context()))
	p.expect("writer.advance()", "None")
}

func TestAttachmentEndsWithItsNamespace(t *testing.T) {
	r := newRig(t)
	p := r.python(`f = create("f")`)
	a, _ := r.attach(p.pid)
	kill(p.cmd)
	select {
	case <-a.Done():
	case <-time.After(time.Minute):
		t.Fatal("the attachment outlived the workload by a minute")
	}
	insist.OK(t, a.Remove(t.Context()))
	if left, _ := os.ReadDir(r.journals); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestCancelledStartLeavesNothing(t *testing.T) {
	r := newRig(t)
	p := r.python(`f = create("f")`)
	table := r.mounts(p.pid)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if a, err := Start(ctx, p.pid, r.dir, rules.NewSet(), r.options()); a != nil || !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, %v", a, err)
	}
	p.expect("wrapped(f)", "False")
	r.verifyUntouched(p.pid, table)
}

func TestForkingAndSpawningWorkload(t *testing.T) {
	r := newRig(t)
	p := r.python(`
f = create("f")
spawner = Repeat(lambda n: subprocess.run(["sh", "-c", "printf x; printf y > a; mv a $0/b", DIR], stdout=f, check=True))
many = [create("many%d" % i) for i in range(600)]`)
	for range testenv.Rounds(5, 100) {
		a, hits := r.attach(p.pid)
		p.expect("spawner.advance(), all(map(wrapped, many))", "(None, True)")
		if hits() == 0 {
			t.Fatal("no hits")
		}
		insist.OK(t, a.Remove(t.Context()))
	}
	p.expect("spawner.finish() == os.fstat(f).st_size, spawner.error", "(True, None)")
}
