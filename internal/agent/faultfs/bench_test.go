//go:build linux

package faultfs_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// chaosBlade mounts ChaosBlade's injector, and returns its directory and its control address.
func chaosBlade(b *testing.B) (dir, address string) {
	testenv.Program(b, "fusermount")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	insist.OK(b, err)
	insist.OK(b, listener.Close())
	real, dir, address := publicDir(b), publicDir(b), listener.Addr().String()
	before := stat(b, dir).Dev
	start(b, exec.Command(testenv.Program(b, "hookfs"), "--address="+address, "--original="+real, "--mountpoint="+dir))
	insist.Within(b, patience, "hookfs to mount", func() bool { return stat(b, dir).Dev != before })
	b.Cleanup(func() { insist.OK(b, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir, address
}

// workload prepares a directory, and returns the call to time.
type workload func(b *testing.B, dir string) func() error

func writing(size int, sync bool) workload {
	return func(b *testing.B, dir string) func() error {
		f, data := open(b, filepath.Join(dir, fmt.Sprint("write", size, sync)), 0), aligned(b, size)
		return func() error {
			if _, err := unix.Pwrite(int(f.Fd()), data, 0); err != nil || !sync {
				return err
			}
			return unix.Fsync(int(f.Fd()))
		}
	}
}

func warmReading(b *testing.B, dir string) func() error {
	f, buf := open(b, filepath.Join(dir, "read"), 0), aligned(b, 4096)
	insist.OK(b, errOf(f.Write(buf)))
	fd := int(f.Fd())
	return func() error { return errOf(unix.Pread(fd, buf, 0)) }
}

func openAndClose(path string, flags int) error {
	fd, err := unix.Open(path, flags, 0o644)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func opening(b *testing.B, dir string) func() error {
	path := filepath.Join(dir, "open")
	insist.OK(b, os.WriteFile(path, nil, 0o644))
	return func() error { return openAndClose(path, unix.O_RDONLY) }
}

func creating(_ *testing.B, dir string) func() error {
	path := filepath.Join(dir, "create")
	return func() error { return errors.Join(openAndClose(path, unix.O_WRONLY|unix.O_CREAT), unix.Unlink(path)) }
}

// BenchmarkNoFault takes short turns on each filesystem, so that they meet the same noise.
func BenchmarkNoFault(b *testing.B) {
	const turns = 41
	peer, _ := chaosBlade(b)
	dirs := []string{publicDir(b), wrap(b, Mounting{Cache: faults.Direct}).Dir, wrap(b, Mounting{Cache: faults.Page}).Dir, peer}
	for _, w := range []struct {
		name         string
		prepare      workload
		batch        int
		direct, page float64 // how many times as fast as the peer, if there is a target
	}{
		{"4 KiB write", writing(4096, false), 200, 1, 1},
		{"4 KiB write + fsync", writing(4096, true), 40, 1, 1},
		{"open + close", opening, 200, 1, 1},
		{"create + unlink", creating, 100, 1, 1},
		{"1 MiB write", writing(1<<20, false), 10, 3, 3},
		{"warm 4 KiB read", warmReading, 2000, 0, 1},
	} {
		calls, samples := make([]func() error, len(dirs)), make([][]time.Duration, len(dirs))
		for i, dir := range dirs {
			calls[i] = repeat(w.batch, w.prepare(b, dir))
		}
		for turn := range turns * len(dirs) {
			i := (turn + turn/len(dirs)) % len(dirs) // each goes first in turn
			samples[i] = append(samples[i], timed(b, calls[i]))
		}
		each := func(i int) float64 { return micros(median(samples[i])) / float64(w.batch) }
		fmt.Printf("     %s: plain %.2f µs; times that: direct %.2f, page %.2f, ChaosBlade %.2f\n", w.name, each(0), each(1)/each(0), each(2)/each(0), each(3)/each(0))
		for i, target := range []float64{w.direct, w.page} {
			if target > 0 {
				testenv.AtLeast(b, fmt.Sprintf("%s, %s mode", w.name, cacheModes[i]), each(3)/each(1+i), target, "times ChaosBlade's speed")
			}
		}
	}
}

func medianOf(b *testing.B, n int, do func() error) time.Duration {
	var samples []time.Duration
	for range n {
		samples = append(samples, timed(b, do))
	}
	return median(samples)
}

func BenchmarkAddedDelay(b *testing.B) {
	for _, cache := range cacheModes {
		v := wrap(b, Mounting{Cache: cache})
		write := writing(4096, false)(b, v.Dir)
		for delay := 100 * time.Microsecond; delay <= time.Second; delay *= 10 {
			base := medianOf(b, 501, write)
			v.inject(faults.Fault{Delay: delay})
			added := medianOf(b, max(3, min(501, int(time.Second/delay))), write) - base
			v.remove("")
			testenv.AtMost(b, fmt.Sprintf("error of a %v delay, %s mode", delay, cache), micros((added - delay).Abs()), 100+0.02*micros(delay), "µs")
		}
	}
}

func BenchmarkLargeWriteUnderDelay(b *testing.B) {
	buf := aligned(b, 2<<20)
	write := func(dir string, skew int) float64 {
		f := open(b, filepath.Join(dir, fmt.Sprint(skew)), 0)
		return micros(medianOf(b, 9, func() error { return errOf(f.WriteAt(buf[skew:][:1<<20], int64(skew))) })) / 1000
	}
	for _, cache := range cacheModes {
		v := wrap(b, Mounting{Cache: cache})
		v.inject(faults.Fault{Ops: faults.Write, Delay: 20 * ms})
		testenv.AtMost(b, fmt.Sprintf("aligned 1 MiB write under 20 ms, %s mode", cache), write(v.Dir, 0), 25, "ms")
		testenv.AtMost(b, fmt.Sprintf("unaligned 1 MiB write under 20 ms, %s mode", cache), write(v.Dir, 100), 25, "ms")
	}
	dir, address := chaosBlade(b)
	insist.Within(b, patience, "hookfs to take a fault", func() bool {
		reply, err := http.Post("http://"+address+"/inject", "application/json", strings.NewReader(`{"methods":["write"],"delay":20}`))
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	})
	fmt.Printf("     aligned 1 MiB write under 20 ms, ChaosBlade: %.0f ms\n", write(dir, 0))
}

func BenchmarkRemoval(b *testing.B) {
	for _, cache := range cacheModes {
		v := wrap(b, Mounting{Cache: cache})
		wait := sleepers(v)
		start := time.Now()
		v.remove("")
		wait()
		testenv.AtMost(b, fmt.Sprintf("removing a fault with 64 calls asleep, %s mode", cache), micros(time.Since(start))/1000, 100, "ms")
	}
}

// BenchmarkServerMemory keeps a fault on, so that its counts are part of the figure.
func BenchmarkServerMemory(b *testing.B) {
	v := wrap(b, Mounting{})
	v.inject(faults.Fault{Ops: faults.Write, Delay: time.Microsecond, Capacity: 1 << 40})
	peakAfter := func(from, to int) float64 {
		for i := from; i < to; i++ {
			dir := v.path(fmt.Sprint(i / 1000))
			if i%1000 == 0 {
				insist.OK(b, os.Mkdir(dir, 0o755))
			}
			insist.OK(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte("x"), 0o644))
		}
		_, peak, _ := strings.Cut(contents(b, fmt.Sprintf("/proc/%d/status", v.pid)), "VmHWM:")
		var kib float64
		insist.OK(b, errOf(fmt.Sscan(peak, &kib)))
		return kib / 1024
	}
	small := peakAfter(0, 10_000)
	testenv.AtMost(b, "server's peak memory at 10,000 files", small, 64, "MiB")
	testenv.AtMost(b, "server's peak memory at 100,000 files", peakAfter(10_000, 100_000), 10*small, "MiB")
}
