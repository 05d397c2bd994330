package standin

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// Container is laid out as containerd lays one out: an overlay as the root of a mount namespace,
// a cgroup named for its pod, a bundle with its names, and a volume at /var/lib/data.
type Container struct {
	PodUID, ID string
	PID        int
	Volume     string // the directory on the node
	cgroup     *os.File
}

// NewContainer starts the container "db" of a pod in the namespace "shop". It needs [Main].
func NewContainer(t testing.TB, pod string) *Container {
	t.Helper()
	id := make([]byte, 32)
	rand.Read(id)
	dir := t.TempDir()
	c := &Container{
		PodUID: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16]),
		ID:     fmt.Sprintf("%x", id), Volume: dir + "/volume",
	}
	podGroup := cgroups + "/kubepods-besteffort-pod" + strings.ReplaceAll(c.PodUID, "-", "_") + ".slice"
	group := podGroup + "/cri-containerd-" + c.ID + ".scope"
	bundle := "/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + c.ID
	hosts := dir + "/pods/" + c.PodUID + "/etc-hosts"
	for _, d := range []string{
		group, bundle, filepath.Dir(hosts), c.Volume, dir + "/layer", dir + "/work", dir + "/root",
		dir + "/image/usr", dir + "/image/etc", dir + "/image/dev", dir + "/image/var/lib/data",
	} {
		insist.OK(t, os.MkdirAll(d, 0o755))
	}
	spec := fmt.Sprintf(`{"annotations": {"io.kubernetes.cri.sandbox-namespace": "shop", "io.kubernetes.cri.sandbox-name": %q, "io.kubernetes.cri.container-name": "db"}}`, pod)
	var err error
	c.cgroup, err = os.Open(group)
	insist.OK(t, err, os.WriteFile(bundle+"/config.json", []byte(spec), 0o644),
		os.WriteFile(hosts, nil, 0o644), os.WriteFile(dir+"/image/etc/hosts", nil, 0o644))
	t.Cleanup(func() { insist.OK(t, c.cgroup.Close(), os.Remove(group), os.Remove(podGroup)) })
	for _, name := range []string{"bin", "lib", "lib64"} {
		insist.OK(t, os.Symlink("usr/"+name, dir+"/image/"+name))
	}

	done := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		err := enterRoot(dir, hosts)
		if err == nil {
			c.PID, err = c.sleep(t)
		}
		done <- err
	}()
	insist.OK(t, <-done)
	return c
}

func enterRoot(dir, hosts string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	root := dir + "/root"
	err := errors.Join(
		unix.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%[1]s/image,upperdir=%[1]s/layer,workdir=%[1]s/work", dir)),
		unix.Mount("/usr", root+"/usr", "", unix.MS_BIND, ""),
		unix.Mount("", root+"/usr", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
		unix.Mount("/dev", root+"/dev", "", unix.MS_BIND, ""),
		unix.Mount("", root+"/dev", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""),
		unix.Mount(hosts, root+"/etc/hosts", "", unix.MS_BIND, ""),
		unix.Mount(dir+"/volume", root+"/var/lib/data", "", unix.MS_BIND, ""),
		unix.Chdir(root),
	)
	if err != nil {
		return err
	}
	return errors.Join(unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

func (c *Container) sleep(t testing.TB) (int, error) {
	return c.start(t, &exec.Cmd{Path: "/usr/bin/sleep", Args: []string{"sleep", "3600"}})
}

func (c *Container) start(t testing.TB, cmd *exec.Cmd) (int, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(c.cgroup.Fd())}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	t.Cleanup(func() { Kill(cmd.Process.Pid, unix.SIGKILL) })
	return cmd.Process.Pid, nil
}

// Start starts a process in the container. Its Path is as the container sees it.
func (c *Container) Start(t testing.TB, cmd *exec.Cmd) (pid int) {
	t.Helper()
	c.Do(t, func() (err error) { pid, err = c.start(t, cmd); return err })
	return pid
}

// Do runs fn in the container's mount namespace.
func (c *Container) Do(t testing.TB, fn func() error) {
	t.Helper()
	insist.OK(t, mounts.InProcess(c.PID, fn))
}

// Path is a path in the container, as the node reaches it.
func (c *Container) Path(path string) string { return fmt.Sprintf("/proc/%d/root%s", c.PID, path) }

// Freeze keeps the container's processes off the processor, and so from their signals, until thaw is called.
func (c *Container) Freeze(t testing.TB) (thaw func()) {
	t.Helper()
	set := func(frozen string) {
		t.Helper()
		insist.OK(t, os.WriteFile(c.cgroup.Name()+"/cgroup.freeze", []byte(frozen), 0))
		insist.Eventually(t, "the cgroup's freezer", func() bool {
			events, _ := os.ReadFile(c.cgroup.Name() + "/cgroup.events")
			return strings.Contains(string(events), "frozen "+frozen)
		})
	}
	set("1")
	return func() { set("0") }
}
