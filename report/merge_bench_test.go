package report

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// BenchmarkAYearOfNights runs `treacle report` on 365 reports of 100 tests, each with a minute of load.
func BenchmarkAYearOfNights(b *testing.B) {
	const nights, tenth = 365, 37
	treacle := filepath.Join(b.TempDir(), "treacle")
	if out, err := exec.Command("go", "build", "-o", treacle, "../cmd/treacle").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	history, size := b.TempDir(), 0
	var dirs []string
	for day := range nights {
		var run Run
		for i := range 100 {
			test := sampleTests(epoch.AddDate(0, 0, day).Add(time.Duration(i) * time.Minute))[3]
			test.Name = fmt.Sprint("test ", i)
			if (day+i)%41 == 0 {
				test.Problems = []Problem{{Failed, "p99 was 2s"}}
			}
			run.Tests = append(run.Tests, test)
		}
		run.settle()
		data, err := renderJSON(run)
		insist.OK(b, err)
		dirs, size = append(dirs, filepath.Join(history, fmt.Sprint(day))), size+len(data)
		insist.OK(b, layout.WriteAtomically(filepath.Join(dirs[day], layout.ReportFile), data))
	}
	measure := func(dirs []string) (seconds, mebibytes float64) {
		command := exec.Command(treacle, append([]string{"report", "--out", b.TempDir()}, dirs...)...)
		command.Stderr = os.Stderr
		start := time.Now()
		insist.OK(b, command.Run())
		mebibytes = float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
		if runtime.GOOS == "darwin" {
			mebibytes /= 1024
		}
		return time.Since(start).Seconds(), mebibytes
	}
	for b.Loop() {
		fewSeconds, fewMiB := measure(dirs[:tenth])
		seconds, mebibytes := measure(dirs)
		fmt.Printf("report: %d MiB of JSON; %d nights take %.2f s and %.0f MiB\n", size>>20, tenth, fewSeconds, fewMiB)
		testenv.AtMost(b, "report of 365 nights of 100 tests", seconds, 5, "s")
		testenv.AtMost(b, "its peak memory", mebibytes, 500, "MiB")
		testenv.AtMost(b, "its time a night, over that of a tenth", seconds/nights/(fewSeconds/tenth), 1.25, "times")
		testenv.AtMost(b, "its memory a night, over that of a tenth", mebibytes/nights/(fewMiB/tenth), 1.25, "times")
	}
}
