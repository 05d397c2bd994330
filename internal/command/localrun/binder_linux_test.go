package localrun

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func shellCheck(t *testing.T, script string) Check {
	dir := t.TempDir()
	return Check{Dir: dir, Store: t.TempDir(), Command: []string{"sh", "-c", `cd "$0"; ` + script, dir}}
}

func requireGone(t *testing.T, printed []byte) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(string(printed)))
	insist.OK(t, err)
	if err := unix.Kill(pid, 0); !errors.Is(err, unix.ESRCH) {
		t.Errorf("process %d outlived its check: %v", pid, err)
	}
}

func TestACheckWorksOnTheStoreAndLeavesNoProcess(t *testing.T) {
	c := shellCheck(t, "cat > given; rm -f mine; setsid sleep 1000 & echo $!; trap '' TERM; kill 0; exit 3")
	c.Stdin = []byte("text")
	insist.OK(t, os.WriteFile(filepath.Join(c.Dir, "mine"), []byte("kept"), 0o644))
	r, err := c.Run(t.Context())
	if got := fmt.Sprintf("%v, %d, [%s], [%s]", err, r.ExitCode, listing(t, c.Store), listing(t, c.Dir)); got != "<nil>, 3, [given=text], [mine=kept]" {
		t.Errorf("got %s\n%s", got, r.Stderr)
	}
	requireGone(t, r.Stdout)
}

func TestACancelledCheckEndsItsProcesses(t *testing.T) {
	c := shellCheck(t, "trap '' TERM; setsid sleep 1000 & echo $!; echo 1 > f; wait")
	ctx, cancel := context.WithCancel(t.Context())
	var r TrialResult
	ended := make(chan error, 1)
	go func() {
		var err error
		r, err = c.Run(ctx)
		ended <- err
	}()
	insist.Within(t, patience, "the write", func() bool { return listing(t, c.Store) == "f=1" })
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	requireGone(t, r.Stdout)
}

func TestACheckWithNoStoreDoesNotRun(t *testing.T) {
	c := shellCheck(t, "echo 1 > f")
	c.Store += "/missing"
	if _, err := c.Run(t.Context()); err == nil || listing(t, c.Dir) != "" {
		t.Errorf("got %v, and the directory has %q", err, listing(t, c.Dir))
	}
}

// checkHere is the main function of a process that runs a script on the store "store", at the directory "dir".
func checkHere(script string) {
	r, err := Check{Dir: "dir", Store: "store", Command: []string{"sh", "-c", script}}.Run(context.Background())
	fmt.Printf("%s%s%v", r.Stdout, r.Stderr, err)
	os.Exit(r.ExitCode)
}

func TestACheckByAUserWhoIsNotRootHasNoCapabilities(t *testing.T) {
	home, err := os.MkdirTemp("", "localrun") // the user cannot enter a t.TempDir
	insist.OK(t, err)
	t.Cleanup(func() { insist.OK(t, os.RemoveAll(home)) })
	self, err := os.Executable()
	insist.OK(t, err)
	cmd := exec.Command("sh", "-ec", `chmod 755 .; mkdir dir store; echo stored > store/f; cp "$1" treacle
		exec "$2" --reuid 4321 --regid 4321 --clear-groups ./treacle check "$3"`,
		"sh", self, testenv.Program(t, "setpriv"), `id -u; cat dir/f; grep -E 'Cap(Eff|Amb)' /proc/self/status`)
	cmd.Dir = home
	out, err := cmd.CombinedOutput()
	if want := "4321\nstored\nCapEff:\t0000000000000000\nCapAmb:\t0000000000000000\n<nil>"; err != nil || string(out) != want {
		t.Errorf("got %v and %q, want %q", err, out, want)
	}
}
