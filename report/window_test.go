package report

import (
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// windowedTest is sampleTest with a baseline, a window under its fault that misses a bound, and one after its kill.
func windowedTest(start time.Time) Test {
	t := sampleTest("etcd keeps committing", start)
	at := func(seconds time.Duration) time.Time { return start.Add(seconds * time.Second) }
	miss := "expected p99 at most 3x the baseline, but it was 720ms, 90x the baseline's 8ms"
	t.Problems = []Problem{{Failed, miss}}
	t.Loads[0].Windows = []Window{
		{Name: Baseline, Start: at(10), Took: 10 * time.Second, Requests: 4100, Throughput: 410, Latency: Latency{2500 * time.Microsecond, 8 * ms, 15 * ms}},
		{Name: "slow disk", Start: at(21), Took: 20 * time.Second, Requests: 680, Throughput: 34, Latency: Latency{225 * ms, 720 * ms, 1400 * ms}, Missed: []string{miss}},
		{Start: at(52), Took: 10 * time.Second, Requests: 2990, Errors: 120, Throughput: 287, Latency: Latency{2600 * time.Microsecond, 9 * ms, 20 * ms}, LongestOutage: 3100 * ms, Recovery: 3100 * ms},
	}
	return t
}

func TestWindowsStandBesideTheirBaseline(t *testing.T) {
	test := windowedTest(epoch)
	testenv.Golden(t, "windows.txt", strings.Join(test.WindowLines(), "\n")+"\n")
	dir := writeRun(t, t.TempDir(), "run", "", test)
	testenv.Golden(t, "windows.md", readText(t, dir, "summary.md"))
	page := readText(t, dir, "report.html")
	for text, want := range map[string]bool{"720ms (<b>90x</b>)": true, "under slow-wal": true, "<dt>p99</dt>": false} {
		if strings.Contains(page, text) != want {
			t.Errorf("whether the page has %q is not %v", text, want)
		}
	}
}

func TestAWindowIsComparedWithTheLastBaselineThatHadEnded(t *testing.T) {
	window := func(name string, from, to, p50 time.Duration) Window {
		return Window{Name: name, Start: epoch.Add(from * time.Second), Took: (to - from) * time.Second, Latency: Latency{P50: p50 * ms}}
	}
	load := Load{Windows: []Window{window("", 0, 1, 5), window(Baseline, 1, 2, 10), window(Baseline, 2, 5, 20), window("", 3, 4, 40), window("", 5, 6, 60)}}
	var got []string
	for _, row := range tabulate(Test{}, load).Rows {
		got = append(got, row.Cells[2].Note)
	}
	if got := strings.Join(got, ","); got != ",,2x,4x,3x" {
		t.Errorf("the multiples are %s", got)
	}
}

func TestManyWindowsAreCutShortInATerminal(t *testing.T) {
	lines := Test{Loads: []Load{{Name: "none"}, {Windows: make([]Window, mostWindowRows+3)}}}.WindowLines()
	if len(lines) != mostWindowRows+2 || lines[len(lines)-1] != "3 more are in report.html." {
		t.Errorf("got %q", lines)
	}
}
