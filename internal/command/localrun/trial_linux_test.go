package localrun

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/power"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func shellTrial(dir, script string) Trial {
	return Trial{Dir: dir, WorkDir: dir, Command: []string{"sh", "-c", script}, Env: append(os.Environ(), "GORACE=atexit_sleep_ms=0")}
}

// listing gives each file of a directory with its content.
func listing(t *testing.T, dir string) string {
	entries, err := os.ReadDir(dir)
	insist.OK(t, err)
	var files []string
	for _, entry := range entries {
		content, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // none for a directory
		files = append(files, entry.Name()+"="+strings.TrimSpace(string(content)))
	}
	return strings.Join(files, " ")
}

func TestTrialsCutAtEachPointOfACopy(t *testing.T) {
	dir := t.TempDir()
	insist.OK(t, os.WriteFile(filepath.Join(dir, "mine"), []byte("kept"), 0o644))
	for after, want := range []string{
		`create "new", 137, [], "go"`,
		`write "new", 137, [], "go"`,
		`fsync "new", 137, [], "go"`,
		`rename "new" to "f", 137, [new=given], "go"`,
		`fsyncdir ".", 137, [new=given], "go"`,
		`<nil>, 4, [f=given], "godone"`,
	} {
		t.Run(fmt.Sprint(after), func(t *testing.T) {
			t.Parallel()
			trial := shellTrial(dir, "mkdir d; rmdir d; printf g; printf o; read line; echo $line > new; sync new; mv new f; sync .; printf done; exit 4")
			trial.Store = t.TempDir()
			trial.Stdin = []byte("given\n")
			trial.StartAfter = "go"
			trial.At = &faults.Fault{After: int64(after)}
			r, err := trial.Run(t.Context())
			insist.OK(t, err)
			if got := fmt.Sprintf("%v, %d, [%s], %q", r.Cut, r.ExitCode, listing(t, trial.Store), r.Stdout); got != want || !r.Started {
				t.Errorf("got %s, want %s\n%s", got, want, r.Stderr)
			}
			if got := listing(t, dir); got != "mine=kept" {
				t.Errorf("the directory under the mount has %s", got)
			}
		})
	}
}

func TestWhatSurvivesATrial(t *testing.T) {
	elsewhere := t.TempDir()
	insist.OK(t, unix.Mount("tmpfs", elsewhere, "tmpfs", 0, ""))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(elsewhere, unix.MNT_DETACH)) })
	for script, want := range map[string]string{
		"echo 1 > f": "",
		"echo 1 > f; sync --file-system .; echo 2 > g":                "f=1",
		"echo 1 > f; sync --file-system " + elsewhere:                 "",
		"echo 1 > f; sync f; echo 2 >> f; kill -KILL $$":              "f=1",
		"trap '' TERM; (while :; do echo 1 > f; done) & : > g; :":     "",
		"echo 1 > f; setsid sh -c 'sleep 1000; sync f' & echo 2 >> f": "",
	} {
		dir := t.TempDir()
		r, err := shellTrial(dir, script).Run(t.Context())
		insist.OK(t, err)
		if got := listing(t, dir); got != want || r.Loss.Caveats != nil {
			t.Errorf("%s left %q, want %q; the caveats are %q", script, got, want, r.Loss.Caveats)
		}
	}
}

// A real sync would stall the machine's other tests. After a cut it is trapped all the same, and never made.
func TestSyncIsTrappedAndNotAcknowledgedAfterACut(t *testing.T) {
	log := power.NewLog(faults.PowerModel{})
	log.FailWaiting()
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the filter ends with the thread
		listener, err := trapSyncs()
		if err == nil {
			go honourSyncs(listener, log, nil)
			_, _, err = unix.Syscall(unix.SYS_SYNC, 0, 0, 0)
		}
		result <- err
	}()
	if err := <-result; !errors.Is(err, unix.EIO) {
		t.Errorf("sync gave %v, want EIO", err)
	}
}

func TestALossNamesSyncsThatCannotBeTrapped(t *testing.T) {
	self, err := os.Executable()
	insist.OK(t, err)
	inner := t.TempDir()
	r, err := shellTrial(t.TempDir(), fmt.Sprintf("%s exec --dir %s --power-loss mkdir %[2]s/d", self, inner)).Run(t.Context())
	if err != nil || !strings.Contains(string(r.Stderr), "sync and syncfs do not reach") {
		t.Errorf("a run inside another gave %v:\n%s", err, r.Stderr)
	}
}

func TestAUserWhoIsNotRootCanLosePower(t *testing.T) {
	dir, out := asUser(t, "666", "--power-loss", "--cache", "direct", "sh", "-ec",
		"echo 1 > f; echo 2 > g; sync --file-system .; echo 3 >> f; chmod 0 f g; rm -f g; echo 4 > h")
	if got := listing(t, dir); got != "f=1 g=2 held=" || !strings.HasSuffix(out, "[0]\n") {
		t.Errorf("the cut left %s:\n%s", got, out)
	}
}

func TestACancelledTrialEndsAndKeepsOrLoses(t *testing.T) {
	for keep, want := range map[bool]string{true: "f=1", false: ""} {
		dir := t.TempDir()
		trial := shellTrial(dir, "echo 1 > f; sleep 1000")
		trial.KeepPower = keep
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			_, err := trial.Run(ctx)
			ended <- err
		}()
		insist.Within(t, patience, "the write", func() bool { return listing(t, dir) == "f=1" })
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) || listing(t, dir) != want {
			t.Errorf("with KeepPower %v: got %v and %q, want %q", keep, err, listing(t, dir), want)
		}
	}
}

func TestATrialThatCannotRunIsAnError(t *testing.T) {
	dir := t.TempDir()
	for want, trial := range map[string]Trial{
		"command not found": {Dir: dir, Command: []string{"no-such-command"}},
		"sector: it must":   {Dir: dir, Command: []string{"true"}, Model: faults.PowerModel{Data: faults.DataTorn, Sector: 7}},
		"no such file":      {Dir: dir, Command: []string{"true"}, Store: dir + "/missing"},
	} {
		if _, err := trial.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
