package report

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

const ms = time.Millisecond

var epoch = time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC)

// sampleTest is a made-up test that passed, with a minute of load at one sample a second.
func sampleTest(name string, start time.Time) Test {
	at := func(seconds int) time.Time { return start.Add(time.Duration(seconds) * time.Second) }
	random := rand.New(rand.NewPCG(uint64(start.Unix()), 1))
	load := Load{Name: "etcd", ReadBack: true, Latency: Latency{3 * ms, 260 * ms, 1900 * ms}, LongestOutage: 3100 * ms, Recovery: 3100 * ms}
	for second := 10; second < 70; second++ {
		s := Sample{At: at(second), Width: time.Second, Requests: 380 + random.Int64N(60)}
		s.Latency.P50 = 2*ms + time.Duration(random.Int64N(int64(ms)))
		if second >= 20 && second < 45 {
			s.Requests, s.Latency.P50 = s.Requests/12, s.Latency.P50*10+200*ms
		}
		s.Latency.P99 = s.Latency.P50 * time.Duration(20+random.Int64N(15)) / 10
		s.Latency.Max = s.Latency.P99 * 2
		if second >= 52 && second < 55 {
			s.Requests, s.Errors, s.Latency = 40, 40, Latency{}
		}
		load.Requests, load.Errors, load.Series = load.Requests+s.Requests, load.Errors+s.Errors, append(load.Series, s)
	}
	load.Acknowledged = load.Requests - load.Errors
	return Test{
		Suite: "databases", Name: name, Start: start, Took: 78 * time.Second, Seed: 42,
		Rerun:    []string{"go", "test", "./databases", "-ginkgo.focus=" + name},
		Versions: map[string]string{"kubernetes": "v1.37.0", "kernel": "6.12.0"},
		Timeline: []Event{
			{at(0), EventDeploy, "etcd.yaml"}, {at(20), EventInject, "slow-wal on etcd-0"}, {at(45), EventRemove, "slow-wal"},
			{at(52), EventKill, "pod etcd-0"}, {at(55), EventRestart, "pod etcd-0, container etcd"},
		},
		Faults: []Fault{{
			Name: "slow-wal", Spec: "delay fsync by 200ms on member/wal/*", Target: "pod etcd-0", Start: at(20), End: at(45),
			Claims: []Claim{{Name: "data-etcd-0", Node: "worker", Cache: "direct", Calls: []Calls{
				{Op: "fsync", Path: "member/wal/0000000000000000-0000000000000000.wal", Matched: 118, Hits: 118, Delay: Latency{200 * ms, 201 * ms, 203 * ms}},
			}}},
		}},
		Loads: []Load{load},
		Teardown: []Stage{
			{"remove faults", at(70), 12 * ms, 10 * time.Second},
			{"look for residue", at(70), 640 * ms, 10 * time.Second},
			{"delete", at(71), 6200 * ms, 30 * time.Second},
		},
	}
}

// sampleTests has each of the record's parts, and three verdicts.
func sampleTests(start time.Time) []Test {
	dirty := sampleTest("etcd keeps committing", start)
	dirty.Problems = []Problem{{Dirty, "deletion took 34s, over its budget of 30s"}}
	dirty.Teardown[2].Took, dirty.Evidence = 34*time.Second, "etcd-keeps-committing"
	dirty.Findings = []Finding{
		{Kind: "directory", Owner: "toda", Node: "worker2", Pod: "etcd-0", Container: "etcd", Path: "/var/lib/__chaosfs__etcd__"},
		{Kind: "unchecked", Name: "pvc-81f2", Detail: "a CSI volume's directory cannot be known"},
		{Kind: "process", Name: "toda", Node: "worker", Ignored: "there before the test"},
		{
			Kind: "claim", Name: "data-etcd-1", Detail: "Terminating for 30s, finalizer kubernetes.io/pvc-protection, mounted by pod backup-x7k (Completed)",
			Evidence: []string{"Normal  Killing  pod/etcd-1  Stopping container etcd"},
		},
	}
	failed := sampleTest("PostgreSQL loses no commit when its disk fills", start.Add(80*time.Second))
	failed.Problems = []Problem{{Failed, "2 acknowledged writes were lost\nfirst: key-1041"}}
	failed.Loads[0].Name, failed.Loads[0].Lost, failed.Loads[0].LostKeys = "postgres", 2, []string{"key-1041", "key-1042"}
	sweep := sampleTest("etcd under rising fsync delay", start.Add(160*time.Second))
	sweep.Loads, sweep.Sweep = nil, &Sweep{Variable: "delay", Points: []SweepPoint{
		{"1ms", 4100, 0, Latency{4 * ms, 11 * ms, 20 * ms}, nil},
		{"10ms", 2300, 0, Latency{14 * ms, 31 * ms, 50 * ms}, nil},
		{"100ms", 380, 0, Latency{110 * ms, 320 * ms, 400 * ms}, nil},
		{"500ms", 70, 0, Latency{530 * ms, 1500 * ms, 1600 * ms}, []string{"p99 under 1s"}},
		{"2s", 24, 15, Latency{2100 * ms, 4900 * ms, 5000 * ms}, []string{"p99 under 1s", "no errors"}},
	}}
	return []Test{dirty, failed, sweep, sampleTest("Redis survives a kill", start.Add(240*time.Second))}
}

// hostile holds what would do harm in a page, an XML or Markdown document, a path, a shell or a terminal.
const hostile = "../../</title></pre><script>document.title='owned'</script><img src=x onerror=alert(1)>]]>&amp;" +
	" \"$(touch owned)\" `touch owned` '|[link](http://localhost/)\n```\n# heading\r\x1b[2J\x07\xff\u202e\uffff\\"

// hostileTest has hostile text in every field that takes any.
func hostileTest(start time.Time) Test {
	const h = hostile
	t := sampleTest(h, start)
	t.Suite, t.Evidence, t.Versions = h, "javascript:alert(1)//"+h, map[string]string{h: h}
	t.Problems = []Problem{{Failed, h}}
	t.Timeline = []Event{{start.Add(30 * time.Second), EventKill, h}, {start, h, h}}
	t.Faults[0].Name, t.Faults[0].Spec, t.Faults[0].Target = h, h, h
	t.Faults[0].Claims = []Claim{{h, h, h, []Calls{{Op: h, Path: h}}}}
	t.Loads[0].Name, t.Loads[0].LostKeys = h, []string{h}
	t.Loads[0].Windows = []Window{{Name: h, Start: t.Faults[0].Start, Took: time.Second, Missed: []string{h}}}
	t.Sweep = &Sweep{h, []SweepPoint{{Value: h, Missed: []string{h}}}}
	t.Teardown[0].Name = h
	t.Skipped = h
	t.Unchecked = []string{h}
	t.Restarts = []Restart{{h, h, 1, h}}
	t.Findings = []Finding{{h, h, h, h, h, h, h, h, true, h, []string{h}, ""}, {Kind: h, Ignored: h}}
	return t
}

// writeRun saves tests into a new directory below parent, as one run or shard with the given ID.
func writeRun(t testing.TB, parent, name, id string, tests ...Test) string {
	t.Helper()
	t.Setenv(layout.RunVariable, id)
	dir := filepath.Join(parent, name)
	for _, test := range tests {
		insist.OK(t, save(dir, test))
	}
	_, err := Write(dir)
	insist.OK(t, err)
	return dir
}

// sampleHistory merges twenty nights, of which the last is sampleTests, and returns the output directory.
func sampleHistory(t *testing.T) string {
	t.Helper()
	history, out := t.TempDir(), t.TempDir()
	for day := range 20 {
		tests := sampleTests(epoch.AddDate(0, 0, day))
		if day < 19 {
			tests[0].Problems, tests[0].Teardown[2].Took = nil, time.Duration(6000+day%3*400)*ms
			tests[1].Problems = tests[1].Problems[:day%4/3]
			tests = append(tests, sampleTest("Redis rewrites its log", tests[3].Start))
		}
		writeRun(t, history, tests[0].Start.Format(time.DateOnly), "", tests...)
	}
	_, err := Merge(out, history)
	insist.OK(t, err)
	return out
}

func readText(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	insist.OK(t, err)
	return string(data)
}

func TestMain(m *testing.M) {
	os.Unsetenv(layout.RunVariable)
	os.Exit(m.Run())
}

// save stores a record as a running test does.
func save(dir string, t Test) error {
	data, err := renderJSON(Run{Format: Format, ID: os.Getenv(layout.RunVariable), Tests: []Test{t}})
	if err != nil {
		return err
	}
	return layout.WriteAtomically(filepath.Join(dir, layout.RecordsDir, t.recordName()), data)
}
