package helper

import (
	"crypto/rand"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
)

func TestMain(m *testing.M) { standin.Main(m) }

// sleepIn starts a process in a new cgroup of the tests' own hierarchy.
func sleepIn(t *testing.T, name string) int {
	t.Helper()
	dir := filepath.Join("/run/cgroup", name)
	insist.OK(t, os.Mkdir(dir, 0o755))
	t.Cleanup(func() { insist.OK(t, os.Remove(dir)) })
	group, err := os.Open(dir)
	insist.OK(t, err)
	defer group.Close()
	cmd := exec.Command("sleep", "3600")
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(group.Fd())}
	insist.OK(t, cmd.Start())
	t.Cleanup(func() { standin.Kill(cmd.Process.Pid, unix.SIGKILL) })
	return cmd.Process.Pid
}

func TestConmonIsNotItsContainer(t *testing.T) {
	for driver, suffix := range map[string]string{"systemd": ".scope", "cgroupfs": ""} {
		t.Run(driver, func(t *testing.T) {
			id := hex.EncodeToString([]byte(rand.Text() + rand.Text()))[:64]
			sleepIn(t, "crio-conmon-"+id+suffix) // It starts first, as conmon does.
			workload := sleepIn(t, "crio-"+id+suffix)
			if pids, first := containerPIDs(id), firstProcess(id); !slices.Equal(pids, []int{workload}) || first != workload {
				t.Errorf("the container is process %d, and was taken for %v, of which %d is the first", workload, pids, first)
			}
		})
	}
}

func TestTheProbeMountsAndLeavesNoMount(t *testing.T) {
	before, err := os.ReadFile("/proc/self/mountinfo")
	insist.OK(t, err)
	if probed, err := Probe(t.Context(), protocol.None{}); probed.Obstacle != "" || err != nil {
		t.Errorf("got %q, %v", probed.Obstacle, err)
	}
	if after, err := os.ReadFile("/proc/self/mountinfo"); string(after) != string(before) || err != nil {
		t.Errorf("the mounts were\n%s\nand are\n%s\n%v", before, after, err)
	}
}

func TestTheProbeNamesWhatANodeLacks(t *testing.T) {
	insist.OK(t, unix.Mount("tmpfs", "/dev", "tmpfs", 0, "")) // in the tests' own mount namespace
	defer func() { insist.OK(t, unix.Unmount("/dev", unix.MNT_DETACH)) }()
	if probed, err := Probe(t.Context(), protocol.None{}); !strings.Contains(probed.Obstacle, "/dev/fuse") || err != nil {
		t.Errorf("got %q, %v", probed.Obstacle, err)
	}
}
