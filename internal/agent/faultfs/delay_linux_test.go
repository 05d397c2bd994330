package faultfs_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

const ms = time.Millisecond

func atLeast(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got < want {
		t.Errorf("%s took %v, want at least %v", what, got, want)
	}
}

func writer(f *os.File, size int) func() error {
	data := make([]byte, size)
	return func() error { return errOf(unix.Pwrite(int(f.Fd()), data, 0)) }
}

func repeat(n int, do func() error) func() error {
	return func() (err error) {
		for i := 0; i < n && err == nil; i++ {
			err = do()
		}
		return err
	}
}

func TestOneDelayForEachCall(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		buf := aligned(t, 2<<20)
		for i, c := range []struct {
			name        string
			flags       int
			skew, start int
			sizes       []int
		}{
			{"aligned", 0, 0, 0, []int{1 << 20, 1 << 20}},
			{"unaligned in memory", 0, 100, 0, []int{1 << 20, 1 << 20}},
			{"unaligned in the file", 0, 0, 100, []int{1 << 20, 8192}},
			{"across a page", 0, 0, 4000, []int{200}},
			{"two calls that look like one", 0, 100, 0, []int{1<<20 - 100, 100}},
			{"two small calls that look like one", 0, 0, 4000, []int{96, 104}},
			{"synchronous", unix.O_SYNC, 100, 100, []int{1 << 20, 10}},
		} {
			f, at := v.open(fmt.Sprint(i), c.flags), int64(c.start)
			v.inject(faults.Fault{Ops: faults.Write | faults.Fsync, Delay: 5 * ms})
			for _, size := range c.sizes {
				atLeast(t, c.name, timed(t, func() error { return errOf(f.WriteAt(buf[c.skew:][:size], at)) }), 5*ms)
				at += int64(size)
			}
			insist.Equal(t, c.name+": hits", v.remove("").Hits, int64(len(c.sizes)))
		}
	})
}

func TestReadsHitByMode(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		insist.OK(t, os.WriteFile(v.real("f"), make([]byte, 1<<20), 0o644))
		f, buf := v.open("f", 0), aligned(t, 2<<20)[100:][:1<<20]
		read := func() error { return errOf(f.ReadAt(buf, 0)) }
		v.inject(faults.Fault{Ops: faults.Read, Delay: 2 * ms})
		atLeast(t, "a cold read", timed(t, read), 2*ms)
		cold := v.stats("").Hits
		insist.OK(t, repeat(20, read)())
		if warm := v.stats("").Hits - cold; v.Cache == faults.Direct {
			insist.Equal(t, "hits of warm reads", warm, 20)
		} else if warm >= 20*cold {
			t.Errorf("20 warm reads had %d hits, and a cold one %d", warm, cold)
		}
	})
}

func TestFsyncCoversDirectoriesAndSynchronousWrites(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		dir, err := os.Open(v.Dir)
		insist.OK(t, err)
		defer dir.Close()
		plain := v.open("f", 0)
		v.inject(faults.Fault{Ops: faults.Fsync, Delay: 5 * ms})
		for name, do := range map[string]func() error{
			"fsync": plain.Sync, "a directory": dir.Sync, "fdatasync": func() error { return unix.Fdatasync(int(plain.Fd())) },
			"O_SYNC": writer(v.open("f", unix.O_SYNC), 10), "O_DSYNC": writer(v.open("f", unix.O_DSYNC), 10),
			"RWF_DSYNC": func() error { return errOf(unix.Pwritev2(int(plain.Fd()), [][]byte{{1}}, 0, unix.RWF_DSYNC)) },
		} {
			atLeast(t, name, timed(t, do), 5*ms)
		}
		insist.OK(t, writer(plain, 10)())
		insist.Equal(t, "hits", v.stats("").Hits, 6)
	})
}

func TestDelayShapes(t *testing.T) {
	v := wrap(t, Mounting{})
	write := writer(v.open("f", 0), 1)
	sample := func(f faults.Fault, n int) (took []time.Duration) {
		v.inject(f)
		defer v.remove("")
		for range n {
			took = append(took, timed(t, write))
		}
		return took
	}
	jitter := sample(faults.Fault{Delay: 10 * ms, Jitter: 8 * ms}, 20)
	atLeast(t, "the fastest call under jitter", slices.Min(jitter), 2*ms)
	atLeast(t, "the slowest call under jitter", slices.Max(jitter), 15*ms)
	atLeast(t, "the slowest call with a tail", slices.Max(sample(faults.Fault{Delay: ms / 10, P99: 20 * ms}, 200)), 10*ms)

	v.inject(faults.Fault{RampTo: time.Minute, For: 10 * time.Minute})
	insist.Within(t, patience, "a ramp to grow", func() bool { return v.stats("").Delay.Max >= 20*ms || write() != nil })
	v.remove("")

	start := time.Now()
	v.inject(faults.Fault{Every: time.Hour, Lasting: 200 * ms})
	insist.OK(t, write())
	atLeast(t, "a stall", time.Since(start), 200*ms)
	hits := v.stats("").Hits
	insist.OK(t, write())
	insist.Equal(t, "hits between stalls", v.remove("").Hits, hits)
}

func TestCapsAreShared(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		twoWriters := func() error {
			other := background(t, repeat(10, writer(v.open("a", 0), 100_000)))
			return errors.Join(repeat(10, writer(v.open("b", 0), 100_000))(), other())
		}
		v.inject(faults.Fault{Bandwidth: 10_000_000})
		atLeast(t, "2 MB at 10 MB/s", timed(t, twoWriters), 200*ms)
		v.inject(faults.Fault{IOPS: 100})
		atLeast(t, "20 calls at 100 a second", timed(t, twoWriters), 200*ms)

		// A read pays for the bytes that it gets, not for its buffer.
		insist.OK(t, os.WriteFile(v.real("small"), []byte("x"), 0o644))
		v.inject(faults.Fault{Bandwidth: 100})
		insist.OK(t, background(t, func() error { return errOf(v.open("small", 0).Read(make([]byte, 1<<20))) })())
	})
}

func TestFaultsStack(t *testing.T) {
	v := wrap(t, Mounting{})
	write := writer(v.open("f", 0), 1)
	v.inject(faults.Fault{Name: "a", Delay: 20 * ms})
	v.inject(faults.Fault{Name: "b", Delay: 30 * ms, Errno: faults.EROFS, Count: 1})
	v.inject(faults.Fault{Name: "c", Errno: faults.EIO, Count: 1})
	start := time.Now()
	insist.Is(t, "the first error", write(), unix.EROFS)
	atLeast(t, "two delays", time.Since(start), 50*ms)
	insist.Is(t, "the error that was hidden", write(), unix.EIO)
	insist.OK(t, write())
}

func TestWaitsEnd(t *testing.T) {
	v := wrap(t, Mounting{})
	write := writer(v.open("f", 0), 1)
	for name, c := range map[string]struct {
		fault faults.Fault
		end   func()
	}{
		"release": {faults.Fault{Hold: true}, func() { v.call("Release", "", nil) }},
		"update":  {faults.Fault{Delay: time.Hour}, func() { v.inject(faults.Fault{Delay: ms}) }},
		"removal": {faults.Fault{Delay: time.Hour, Errno: faults.EIO}, func() { v.remove("") }},
		"expiry":  {faults.Fault{Hold: true}, func() { v.inject(faults.Fault{Hold: true, For: 20 * ms}) }},
	} {
		insist.OK(t, os.Truncate(v.real("f"), 0))
		v.inject(c.fault)
		result := background(t, write)
		v.awaitHits(1)
		insist.Equal(t, name+": the file while the write waits", contents(t, v.real("f")), "")
		c.end()
		insist.OK(t, errors.Join(result(), background(t, write)()))
		insist.Equal(t, name+": calls still held", v.remove("").Held, 0)
	}
}

// sleepers puts 64 writes to sleep for an hour, and returns a wait for them all.
func sleepers(v *volume) (wait func()) {
	var writes, results []func() error
	for i := range 64 {
		writes = append(writes, writer(v.open(fmt.Sprint(i), 0), 4096))
	}
	v.inject(faults.Fault{Delay: time.Hour})
	for _, write := range writes {
		results = append(results, background(v.t, write))
	}
	v.awaitHits(64)
	return func() {
		for _, result := range results {
			insist.OK(v.t, result())
		}
	}
}

func TestRemovalWakesEverySleeper(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		wait := sleepers(v)
		insist.Equal(t, "rows", len(v.remove("").Calls), 64)
		wait()
	})
}

func TestSignalsNeitherShortenADelayNorLeak(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		write := writer(v.open("f", 0), 1)
		v.inject(faults.Fault{Delay: 100 * ms})
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var done atomic.Bool
		defer done.Store(true)
		go func(tid int) {
			for ; !done.Load(); time.Sleep(ms) {
				_ = unix.Tgkill(os.Getpid(), tid, unix.SIGURG)
			}
		}(unix.Gettid())
		atLeast(t, "three writes", timed(t, repeat(3, write)), 300*ms)
		insist.Equal(t, "hits, which a restarted call would add to", v.stats("").Hits, 3)
	})
}

// dirtyMapping is another process: it exits with a page that must be written back.
func dirtyMapping(path string) {
	fd, _ := unix.Open(path, unix.O_RDWR, 0)
	mapped, _ := unix.Mmap(fd, 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	mapped[0] = 'm'
	_ = unix.Msync(mapped, unix.MS_SYNC)
}

func TestKillEndsADelayedCaller(t *testing.T) {
	kill := func(t *testing.T, v *volume, ops faults.Op, cmd *exec.Cmd) {
		v.inject(faults.Fault{Ops: ops, Delay: time.Hour})
		defer v.remove("")
		start(t, cmd)
		v.awaitHits(1)
		insist.OK(t, cmd.Process.Kill())
		insist.Equal(t, "the end", fmt.Sprint(background(t, cmd.Wait)()), "signal: killed")
	}
	inBothModes(t, func(t *testing.T, v *volume) {
		// The killed process closes the file as it exits, and that must not wait either.
		kill(t, v, faults.Write|faults.Flush, exec.Command(testenv.Program(t, "perl"), "-e", `open F, ">", shift; syswrite F, "x"`, v.path("f")))
		insist.Equal(t, "what a killed write wrote", contents(t, v.real("f")), "")
		insist.OK(t, os.WriteFile(v.real("cold"), make([]byte, 1<<20), 0o644))
		kill(t, v, faults.Read, exec.Command(testenv.Program(t, "cksum"), v.path("cold")))
		if v.Cache == faults.Page { // writeback belongs to no thread, yet the process waits for it
			kill(t, v, faults.Write, self("mapper", v.path("cold")))
		}
	})
}
