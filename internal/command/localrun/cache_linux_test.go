package localrun

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// commitByMsync is a command that commits as LMDB does with MDB_WRITEMAP, and prints how long that took.
func commitByMsync(path string) {
	fd, _ := unix.Open(path, unix.O_RDWR, 0)
	mapped, _ := unix.Mmap(fd, 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	mapped[0] = 'm'
	start := time.Now()
	err := unix.Msync(mapped, unix.MS_SYNC)
	fmt.Println(time.Since(start), err)
	os.Exit(0)
}

// withDatabase returns a directory with a file, db, that was last changed long ago.
func withDatabase(t *testing.T) string {
	dir := t.TempDir()
	db := filepath.Join(dir, "db")
	insist.OK(t, errors.Join(os.WriteFile(db, []byte("old\n"), 0o644), os.Chtimes(db, time.Time{}, time.Unix(1e9, 0))))
	return dir
}

func TestDefaultDelayReachesMsync(t *testing.T) {
	self, err := os.Executable()
	insist.OK(t, err)
	out, err := command(t, withDatabase(t), "--delay", "50ms", self, "commit", "db").CombinedOutput()
	insist.OK(t, err)
	took, err := time.ParseDuration(strings.Fields(string(out))[0])
	if err != nil || took < 50*time.Millisecond || strings.Contains(string(out), "not reached") {
		t.Errorf("a commit under 50 ms gave:\n%s", out)
	}

	out, err = command(t, withDatabase(t), "--delay", "50ms", "--cache", "direct", "--may-miss", self, "commit", "db").CombinedOutput()
	if err != nil || !strings.Contains(string(out), `treacle: not reached: "db"`) {
		t.Errorf("a commit in direct mode ended with %v:\n%s", err, out)
	}
}

func TestOutsideWriterBreaksTheRun(t *testing.T) {
	dir := withDatabase(t)
	cmd := command(t, dir, "sh", "-c", "exec 3< db; read line <&3; echo ready; read line; true")
	var log strings.Builder
	cmd.Stderr = &log
	in, err := cmd.StdinPipe()
	insist.OK(t, err)
	out, err := cmd.StdoutPipe()
	insist.OK(t, err)
	insist.OK(t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	insist.OK(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "db"), []byte("new\n"), 0o644), in.Close()))
	_ = cmd.Wait()
	if code := cmd.ProcessState.ExitCode(); code != Failed || !strings.Contains(log.String(), `treacle: broken: "db" was changed from outside`) {
		t.Errorf("got exit code %d and:\n%s", code, &log)
	}
}

func TestUserWhoIsNotRootIsToldOfAnOutsideWriter(t *testing.T) {
	_, got := asUser(t, "666", "cat", "held")
	if !strings.Contains(got, `treacle: broken: "held" is open for writing outside`) || !strings.HasSuffix(got, "[125]\n") {
		t.Errorf("got:\n%s", got)
	}
}
