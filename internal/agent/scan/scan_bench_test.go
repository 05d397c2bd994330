//go:build linux

package scan_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// BenchmarkScan scans 30 containers with 5 processes and 1,000 files each, then with ten times both.
func BenchmarkScan(b *testing.B) {
	const processes, directories, files = 5, 50, 20
	b.Setenv("TMPDIR", "/run") // a tmpfs, on which 300,000 files are made quickly
	var containers []*standin.Container
	for i := range 30 {
		containers = append(containers, standin.NewContainer(b, fmt.Sprint("db-", i)))
	}
	grow := func(step int) {
		for _, c := range containers {
			for range processes - max(0, 1-step) { // a container starts with one
				c.Start(b, &exec.Cmd{Path: "/usr/bin/sleep", Args: []string{"sleep", "3600"}})
			}
			for d := range directories {
				dir := fmt.Sprintf("%s/%d/%d", []string{c.Volume, c.Path("/opt")}[d%2], step, d)
				insist.OK(b, os.MkdirAll(dir, 0o755))
				for f := range files {
					insist.OK(b, os.WriteFile(fmt.Sprint(dir, "/", f), nil, 0o644))
				}
			}
		}
	}
	// Growth is judged in processor time, which other work on the machine disturbs less.
	median := func() (wall, cpu float64) {
		var walls, cpus []float64
		for range 9 {
			start, before := time.Now(), processorTime(b)
			expect(b, everything, "directory toda db-29 "+sibling)
			walls, cpus = append(walls, time.Since(start).Seconds()*1000), append(cpus, processorTime(b)-before)
		}
		slices.Sort(walls)
		slices.Sort(cpus)
		return walls[4], cpus[4]
	}
	standin.Toda(b, containers[29].PID, data, "directory")
	grow(0)
	wall, cpu := median()
	for step := 1; step < 10; step++ {
		grow(step)
	}
	largeWall, largeCPU := median()
	fmt.Printf("wall time %.0f ms, then %.0f ms; processor time %.0f ms, then %.0f ms\n", wall, largeWall, cpu, largeCPU)
	testenv.AtMost(b, "scan of a node with 30 containers", wall, 250, "ms")
	testenv.AtMost(b, "scan with ten times the processes and files", largeCPU/cpu, 10, "times the processor time")
}

// processorTime is in milliseconds.
func processorTime(b *testing.B) float64 {
	var now unix.Timespec
	insist.OK(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
	return float64(now.Nano()) / 1e6
}
