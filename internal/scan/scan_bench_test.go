//go:build linux

package scan_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/standin"
	"github.com/treacle-test/treacle/internal/testenv"
)

// BenchmarkScan scans 30 containers with 5 processes and 1,000 files each, then with ten times both.
func BenchmarkScan(b *testing.B) {
	const processes, directories, files = 5, 50, 20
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
				must(b, os.MkdirAll(dir, 0o755))
				for f := range files {
					must(b, os.WriteFile(fmt.Sprint(dir, "/", f), nil, 0o644))
				}
			}
		}
	}
	median := func() float64 {
		var times []float64
		for range 7 {
			start := time.Now()
			expect(b, everything, "directory toda db-29 "+sibling)
			times = append(times, time.Since(start).Seconds()*1000)
		}
		slices.Sort(times)
		return times[len(times)/2]
	}
	standin.Toda(b, containers[29].PID, data, "directory")
	grow(0)
	small := median()
	for step := 1; step < 10; step++ {
		grow(step)
	}
	large := median()
	testenv.AtMost(b, "scan of a node with 30 containers", small, 250, "ms")
	testenv.AtMost(b, fmt.Sprintf("scan with ten times the processes and files (%.0f ms)", large), large/small, 10, "times as long")
}
