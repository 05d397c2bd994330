//go:build linux

package attach

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// BenchmarkPause measures as the workload sees it: the longest gap between two ticks of a 1 ms timer in
// the parent process, which is frozen first and thawed with the rest.
func BenchmarkPause(b *testing.B) {
	for _, c := range []struct {
		processes, files int
		limit            float64
	}{{25, 300, 100}, {1, 5000, 1000}} {
		name := fmt.Sprintf("%d processes and %d files", c.processes, c.files)
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			p := r.python(fmt.Sprintf(`
processes, files = %d, %d
hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]; resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
ready, tell = os.pipe()
def hold(): return [create("%%d-%%d" %% (os.getpid(), i)) for i in range(files // processes)]
for _ in range(processes - 1): fork(lambda: (hold(), os.write(tell, b"."), time.sleep(3600))); os.read(ready, 1)
mine, ticks = hold(), []
ticker = Repeat(lambda n: ticks.append(time.monotonic()))
def longest():
    ticker.advance(); seen = ticks[:]; del ticks[:-1]
    return 1000 * max(b - a for a, b in zip(seen, seen[1:]))`, c.processes, c.files))
			longest := func() float64 { ms, _ := strconv.ParseFloat(p.do("longest()"), 64); return ms }
			var attaching, removing, removal []float64
			for range 5 {
				table := r.mounts(p.pid)
				longest()
				a, _ := r.attach(p.pid)
				attaching = append(attaching, longest())
				p.expect("all(map(wrapped, mine))", "True")
				longest()
				start := time.Now()
				insist.OK(b, a.Remove(b.Context()))
				r.verifyUntouched(p.pid, table)
				removal = append(removal, time.Since(start).Seconds()*1000)
				removing = append(removing, longest())
			}
			testenv.AtMost(b, "pause on attach, worst of 5, "+name, slices.Max(attaching), c.limit, "ms")
			testenv.AtMost(b, "pause on removal, worst of 5, "+name, slices.Max(removing), c.limit, "ms")
			testenv.AtMost(b, "removal to verified clean, worst of 5, "+name, slices.Max(removal), 1000, "ms")
		})
	}
}
