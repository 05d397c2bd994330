package scan_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/scan"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func TestDirectoriesAreFoundAnywhereAndNeverEmptied(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	full := c.Path("/opt/a/b/__chaosfs__c_")
	insist.OK(t, os.MkdirAll(full, 0o755), os.WriteFile(full+"/table", []byte("rows\n"), 0o644),
		os.Mkdir(c.Volume+"/../__chaosfs__volume__", 0o755), os.Mkdir(c.Volume+"/../__chaosfs__volume2__", 0o755))
	req := residue.Request{Pods: []string{c.PodUID}, Dirs: []string{c.Volume + "/"}}
	const kept = "directory toda db-0 /opt/a/b/__chaosfs__c_ data"
	said := repair(t, expect(t, req, kept, "directory toda "+strings.TrimSuffix(c.Volume, "volume")+"__chaosfs__volume__"))
	says(t, said, "it is not empty")
	expect(t, req, kept)
	intact(t, full+"/table")
}

func TestDirectoryBesideAMountPointOfTheMachine(t *testing.T) {
	dir := standin.Tmpfs(t)
	insist.OK(t, os.Mkdir(dir+"/db", 0o755), unix.Mount("none", dir+"/db", "tmpfs", 0, ""), os.Mkdir(dir+"/__chaosfs__db__", 0o755))
	repair(t, expect(t, everything, "directory toda "+dir+"/__chaosfs__db__"))
	expect(t, everything)
}

func TestLookAlikesAreNoTraces(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	for _, dir := range []string{"s3", "lxcfs", "layers", "toda", "x__chaosfs__y", "fuse-3.10/lib", "fuse-utils/bin", "utils/bin"} {
		insist.OK(t, os.MkdirAll(c.Volume+"/"+dir, 0o755))
	}
	insist.OK(t, os.WriteFile(c.Volume+"/__chaosfs__file__", nil, 0o644), os.WriteFile(c.Volume+"/toda.txt", nil, 0o644))
	standin.SilentMount(t, c.PID, data+"/s3", "fuse.s3fs", "toda", "s3fs", "toda")
	standin.SilentMount(t, c.PID, data+"/lxcfs", "fuse.lxcfs", "lxcfs", "lxcfs")
	standin.Kill(standin.SilentMount(t, c.PID, data+"/layers", "fuse", "fuse-overlayfs", "fuse-overlayfs"), unix.SIGKILL)
	c.Start(t, &exec.Cmd{Path: "/usr/bin/tail", Args: []string{"tail", "-f", data + "/toda.txt"}})
	expect(t, residue.Request{Everything: true, Dirs: []string{c.Volume}})
}

func TestASuspendedProcessOutsideAContainerCountsOnlyIfItUsesTheVolume(t *testing.T) {
	cmd := exec.Command("sleep", "3600")
	cmd.Dir = t.TempDir()
	insist.OK(t, cmd.Start())
	defer standin.Kill(cmd.Process.Pid, unix.SIGKILL)
	standin.Stop(t, cmd.Process.Pid)
	expect(t, everything)
	expect(t, residue.Request{Everything: true, Dirs: []string{cmd.Dir}}, "thread")
}

func TestLinksAreNotFollowedOut(t *testing.T) {
	c, outside := standin.NewContainer(t, "db-0"), t.TempDir()
	insist.OK(t, os.Mkdir(outside+"/__chaosfs__x__", 0o755), os.Symlink(outside, c.Volume+"/out"), os.Symlink(".", c.Volume+"/loop"),
		os.Symlink(outside, c.Path("/out")), os.Symlink(outside, c.Volume+"/__chaosfs__link__"))
	req := residue.Request{Pods: []string{c.PodUID}, Dirs: []string{c.Volume}}
	expect(t, req)
	expect(t, residue.Request{Dirs: []string{c.Volume + "/loop/out"}}, "directory toda "+outside+"/__chaosfs__x__") // the caller's own path is resolved

	insist.OK(t, os.MkdirAll(c.Volume+"/sub/__chaosfs__x__", 0o755))
	traces := expect(t, residue.Request{Dirs: req.Dirs}, "directory toda "+c.Volume+"/sub/__chaosfs__x__")
	insist.OK(t, os.Rename(c.Volume+"/sub", c.Volume+"/old"), os.Symlink(outside, c.Volume+"/sub"))
	repair(t, traces)
	_, err := os.Stat(outside + "/__chaosfs__x__")
	insist.OK(t, err)
}

func TestWhatCannotBeEnteredIsReported(t *testing.T) {
	dir := standin.Tmpfs(t)
	insist.OK(t, os.Mkdir(dir+"/s3", 0o755))
	standin.SilentMount(t, os.Getpid(), dir+"/s3", "fuse.s3fs", "s3fs", "s3fs")
	expect(t, residue.Request{Dirs: []string{dir}})
	result := run(t, residue.Request{Dirs: []string{dir + "/s3", dir + "/s3/below"}, Exists: []string{dir + "/s3/below"}})
	if len(result.Blind) != 3 || len(result.Traces)+len(result.Present) != 0 {
		t.Fatalf("want three blind spots and nothing else, got %+v", result)
	}
	says(t, result.Blind[1].Finding("worker").Detail, dir+"/s3 is a mount of type fuse.s3fs")
}

func TestAMountWithNoServerInSightThatDoesNotAnswerIsStopped(t *testing.T) {
	dir := standin.Tmpfs(t)
	insist.OK(t, os.Mkdir(dir+"/db", 0o755))
	channel, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	insist.OK(t, err)
	insist.OK(t, unix.Mount("toda", dir+"/db", "fuse", 0, "fd="+strconv.Itoa(channel)+",rootmode=40000,user_id=0,group_id=0"))
	// A descriptor in flight on a socket keeps the connection open, and no process shows it.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	insist.OK(t, err, unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(channel), nil, 0), unix.Close(channel), unix.Close(pair[0]))
	req := residue.Request{Dirs: []string{dir + "/db"}}
	expect(t, req, "mount toda "+dir+"/db stopped")
	insist.OK(t, unix.Close(pair[1]))
	repair(t, expect(t, req, "mount toda "+dir+"/db dead"))
	expect(t, req)
}

func TestExists(t *testing.T) {
	dir := t.TempDir()
	insist.OK(t, os.Mkdir(dir+"/empty", 0o755), os.MkdirAll(dir+"/full/x", 0o755), os.Symlink("/nowhere", dir+"/link"))
	got := run(t, residue.Request{Exists: []string{dir + "/empty", dir + "/full", dir + "/link", dir + "/none", dir + "/link/none"}})
	want := residue.Result{Present: []residue.Present{{Path: dir + "/empty"}, {Path: dir + "/full", HoldsData: true}, {Path: dir + "/link", HoldsData: true}}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAScanThatCannotFinishIsAnError(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := scan.Run(ctx, everything); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled scan gave %v", err)
	}
	if _, err := scan.Run(t.Context(), residue.Request{Dirs: []string{"data"}}); err == nil {
		t.Error("a relative path was accepted")
	}
}

func TestProcessesThatComeAndGoAreNoBlindSpots(t *testing.T) {
	churn := exec.Command("sh", "-c", "while :; do unshare -m true; done")
	insist.OK(t, churn.Start())
	defer standin.Kill(churn.Process.Pid, unix.SIGKILL)
	for range testenv.Rounds(300, 5000) {
		expect(t, everything)
	}
}
