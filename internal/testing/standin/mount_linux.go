package standin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// SilentMount mounts a FUSE filesystem at dir in the mount namespace of pid, and starts a process
// with the command line argv[0] serve argv[1:] that holds its channel and never answers. Whatever
// touches the mount blocks, as under an hour's delay. It returns that process.
func SilentMount(t testing.TB, pid int, dir, fsType, source string, argv ...string) int {
	t.Helper()
	channel, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	insist.OK(t, err)
	defer channel.Close()
	insist.OK(t, mounts.InProcess(pid, func() error {
		return unix.Mount(source, dir, fsType, 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", channel.Fd()))
	}))
	cmd := &exec.Cmd{Path: "/bin/sh", Args: append([]string{argv[0], "serve"}, argv[1:]...), Dir: t.TempDir(), ExtraFiles: []*os.File{channel}}
	_, err = cmd.StdinPipe()
	insist.OK(t, errors.Join(err, os.WriteFile(cmd.Dir+"/serve", []byte("read line\n"), 0o644)), cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	insist.Eventually(t, "its command line", func() bool {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", cmd.Process.Pid))
		return len(text) > 0
	})
	return cmd.Process.Pid
}

// Wrap leaves what a fixture of Treacle's has on a node: a helper, a mount over the container's
// volume, and the marker of a namespace named as the fixture. It returns the helper.
func Wrap(t testing.TB, c *Container, fixture string) int {
	t.Helper()
	marker := "/var/lib/treacle/namespaces/" + fixture
	insist.OK(t, os.MkdirAll(marker, 0o755), os.WriteFile(marker+"/owner", []byte(fixture+"\n"), 0o644))
	t.Cleanup(func() { insist.OK(t, os.RemoveAll(marker)) })
	return SilentMount(t, c.PID, "/var/lib/data", "fuse.treacle", "treacle:"+fixture, "treacle-node", "--id", fixture)
}
