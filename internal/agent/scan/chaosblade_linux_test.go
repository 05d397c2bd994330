package scan_test

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func TestChaosBladesRealInjector(t *testing.T) {
	testenv.Program(t, "fusermount")
	dir := standin.Tmpfs(t)
	insist.OK(t, os.Mkdir(dir+"/db", 0o755), os.Mkdir(dir+"/fuse-db", 0o755))
	req := residue.Request{Dirs: []string{dir}}
	expect(t, req)

	cmd := &exec.Cmd{Path: testenv.Program(t, "hookfs"), Dir: t.TempDir(),
		Args: []string{"chaos_fuse", "--address=127.0.0.1:0", "--original=" + dir + "/fuse-db", "--mountpoint=" + dir + "/db"}}
	insist.OK(t, cmd.Start())
	defer standin.Kill(cmd.Process.Pid, unix.SIGKILL)
	insist.Eventually(t, "the mount", func() bool { return len(run(t, req).Traces) == 3 })
	insist.OK(t, exec.Command("sh", "-c", `echo rows > "$0"`, dir+"/db/table").Run())
	behind := "directory chaosblade " + dir + "/fuse-db data"
	expect(t, req, "process chaosblade "+dir+"/db live", "mount chaosblade "+dir+"/db live", behind)

	standin.Stop(t, cmd.Process.Pid)
	expect(t, req, "process chaosblade "+dir+"/db stopped", "mount chaosblade "+dir+"/db stopped", behind)

	standin.Kill(cmd.Process.Pid, unix.SIGKILL)
	said := repair(t, expect(t, req, "mount chaosblade "+dir+"/db dead", behind))
	says(t, said, "`mv "+dir+"/fuse-db "+dir+"/db`")
	expect(t, req, behind)

	insist.OK(t, os.Remove(dir+"/db"), os.Rename(dir+"/fuse-db", dir+"/db"))
	expect(t, req)
	intact(t, dir+"/db/table")
}
