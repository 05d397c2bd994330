package scan_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
)

func TestEachTraceIsNamedAndThenGone(t *testing.T) {
	for leave, want := range map[string][]string{
		"process":    {"process toda db-0 " + data + " live"},
		"directory":  {"directory toda db-0 " + sibling},
		"dead-mount": {"mount toda db-0 " + data + " dead"},
		"stopped":    {"thread db-0"},
		"traced":     {"process toda db-0 " + data + " live", "thread toda db-0"},
	} {
		t.Run(leave, func(t *testing.T) {
			c, other := standin.NewContainer(t, "db-0"), standin.NewContainer(t, "db-1")
			expect(t, inPod(c))
			standin.Toda(t, c.PID, data, leave)
			insist.Eventually(t, "the signal to arrive", func() bool { return len(run(t, inPod(c)).Traces) > 0 })
			expect(t, inPod(other))
			first, traces := expect(t, everything, want...), expect(t, inPod(c), want...)
			if first[0].Key() != traces[0].Key() {
				t.Errorf("the key changed from %s to %s", first[0].Key(), traces[0].Key())
			}
			if f := traces[0].Finding("worker"); f.Node != "worker" || f.Namespace != "shop" || f.Container != "db" || f.Detail == "" {
				t.Errorf("the finding does not say where: %+v", f)
			}
			t.Log(repair(t, traces))
			insist.Eventually(t, "the trace to go", func() bool { return len(run(t, everything).Traces) == 0 })
			says(t, repair(t, traces), "already")
		})
	}
}

// The freezer stands for a busy machine, on which the tracee has yet to act on its tracer's SIGSTOP.
func TestATraceeDoesNotStopAfterItsRepair(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	thaw := c.Freeze(t)
	standin.Toda(t, c.PID, data, "traced")
	repair(t, expect(t, inPod(c), "process toda db-0 "+data+" live", "thread toda db-0"))
	thaw()
	insist.Eventually(t, "it to act on its signals", func() bool {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID))
		return strings.Contains(string(status), "SigPnd:\t0000000000000000") && !strings.Contains(string(status), "State:\tR")
	})
	expect(t, everything)
}

func inject(t *testing.T) (*standin.Container, int) {
	c := standin.NewContainer(t, "db-0")
	toda := standin.Toda(t, c.PID, data, "all")
	insist.OK(t, exec.Command("sh", "-c", `echo rows > "$0"`, c.Path(data+"/table")).Run())
	return c, toda
}

func intact(t *testing.T, path string) {
	t.Helper()
	if text, err := os.ReadFile(path); string(text) != "rows\n" {
		t.Fatalf("%s holds %q: %v", path, text, err)
	}
}

const displaced = "mount toda db-0 " + sibling + " data"

func TestRepairLetsTodaPutTheVolumeBack(t *testing.T) {
	c, toda := inject(t)
	expect(t, inPod(c), "process toda db-0 "+data+" live", "mount toda db-0 "+data+" live", displaced)
	standin.Stop(t, toda)
	traces := expect(t, inPod(c), "process toda db-0 "+data+" stopped", "mount toda db-0 "+data+" stopped", displaced)
	says(t, repair(t, traces), "SIGTERM")
	intact(t, c.Path(data+"/table"))
	repair(t, expect(t, inPod(c), "directory toda db-0 "+sibling))
	expect(t, everything)
}

func TestRepairLeavesADisplacedVolumeAndSaysHowToGetItBack(t *testing.T) {
	c, toda := inject(t)
	standin.Kill(toda, unix.SIGKILL)
	want := []string{"mount toda db-0 " + data + " dead", displaced}
	said := repair(t, expect(t, inPod(c), want...))
	says(t, said, "`umount -l "+data+"`, then `mount --move "+sibling+" "+data+"`")
	expect(t, inPod(c), want...)
	intact(t, c.Path(sibling+"/table"))

	c.Do(t, func() error { return unix.Unmount(data, unix.MNT_DETACH) })
	expect(t, inPod(c), displaced)
	c.Do(t, func() error { return unix.Mount(sibling, data, "", unix.MS_MOVE, "") })
	intact(t, c.Path(data+"/table"))
	expect(t, inPod(c), "directory toda db-0 "+sibling)
}

func TestAFailedInjectionLeavesItsDirectoryOnTheVolume(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	insist.OK(t, os.MkdirAll(c.Volume+"/primary/tables", 0o755))
	if exec.Command(standin.Program("toda"), "--container", c.ID, "--path", data+"/primary/tables").Run() == nil {
		t.Fatal("toda moved a directory that is no mount point")
	}
	both := residue.Request{Pods: []string{c.PodUID}, Dirs: []string{c.Volume}}
	inside := expect(t, both, "directory toda db-0 "+data+"/primary/__chaosfs__tables__")
	standin.Kill(c.PID, unix.SIGKILL)
	outside := expect(t, both, "directory toda "+c.Volume+"/primary/__chaosfs__tables__")
	if inside[0].Key() != outside[0].Key() {
		t.Errorf("one directory has the keys %s and %s", inside[0].Key(), outside[0].Key())
	}
	repair(t, outside)
	expect(t, both)
}

func TestTodaThatOutlivesItsContainerStillBelongsToThePod(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	standin.Toda(t, c.PID, data, "process")
	standin.Kill(c.PID, unix.SIGKILL)
	expect(t, inPod(c), "process toda "+data+" live")
}

func TestTodaInAPlainMountNamespace(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command("sleep", "3600")
	cmd.SysProcAttr = &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	insist.OK(t, os.Mkdir(dir+"/my data", 0o755), cmd.Start())
	defer standin.Kill(cmd.Process.Pid, unix.SIGKILL)
	insist.OK(t, exec.Command("nsenter", "-m", "-t", strconv.Itoa(cmd.Process.Pid), "mount", "-t", "tmpfs", "none", dir+"/my data").Run())
	standin.Toda(t, cmd.Process.Pid, dir+"/my data", "displaced")

	// From outside, the mount point looks like an empty directory, whose removal would lose the volume.
	traces := expect(t, residue.Request{Everything: true, Dirs: []string{dir}}, "mount toda "+dir+"/__chaosfs__my data__ data")
	says(t, repair(t, traces), "mount --move '"+dir+"/__chaosfs__my data__'")
}

func TestRepairSparesADirectoryThatHasBecomeAMountPoint(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	insist.OK(t, os.Mkdir(c.Volume+"/__chaosfs__wal__", 0o755))
	traces := expect(t, residue.Request{Dirs: []string{c.Volume}}, "directory toda "+c.Volume+"/__chaosfs__wal__")
	c.Do(t, func() error { return unix.Mount("none", data+"/__chaosfs__wal__", "tmpfs", 0, "") })
	says(t, repair(t, traces), "something is mounted on it")
	expect(t, inPod(c), "mount toda db-0 "+data+"/__chaosfs__wal__ data")
}

func TestRepairActsOnlyOnTheVeryThing(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	standin.Toda(t, c.PID, data, "process")
	standin.Toda(t, c.PID, data, "dead-mount")
	standin.Toda(t, c.PID, data, "directory")
	want := []string{"process toda db-0 " + data + " live", "mount toda db-0 " + data + " dead", "directory toda db-0 " + sibling}
	traces := expect(t, inPod(c), want...)
	for i := range traces { // as if each had been succeeded by another of its name
		traces[i].Started++
		traces[i].Device++
	}
	repair(t, traces)
	expect(t, inPod(c), want...)
}
