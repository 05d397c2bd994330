package helper

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/protocol"
)

const (
	baseSpec     = "/etc/containerd/cri-base.json"
	originalSpec = baseSpec + ".before-treacle"
	changeLock   = "/run/treacle-change.lock"
)

// loadedStamp exists once containerd has been restarted with the hook.
var loadedStamp = filepath.Join(protocol.ProgramDir, "loaded")

// Install keeps the node usable until lease ends, and then restores it if nobody else uses it.
// users is [UsersLock], which the caller locked before it put this program on the node.
func Install(users *os.File, hook bool, lease io.Reader, out io.Writer) error {
	signal.Ignore(unix.SIGPIPE, unix.SIGHUP)
	unix.CloseOnExec(int(users.Fd()))
	var err error
	if hook {
		err = installHook()
	}
	if err == nil {
		fmt.Fprintln(out, protocol.Ready)
		_, _ = io.Copy(io.Discard, lease) // however it ends, it has ended
	}
	return errors.Join(err, leave(users, uninstall))
}

// leave gives up a share of the users' lock. The last to leave restores the node, and newcomers wait until it has.
func leave(users *os.File, restore func() error) error {
	defer users.Close() // Without a later use, the garbage collector would close it, and release the lock, during restore.
	// Of two that leave together, both unlock before either tries, so one of them is the last.
	_ = unix.Flock(int(users.Fd()), unix.LOCK_UN)
	if unix.Flock(int(users.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil
	}
	return restore()
}

func installHook() error {
	if _, err := os.Stat("/dev/fuse"); err != nil {
		return fmt.Errorf("the node has no /dev/fuse; run `modprobe fuse` on the machine that runs its container, then create the cluster again: %w", err)
	}
	lock := flock.New(changeLock)
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	// By rename: while the hook's file is missing, no container on the node can start.
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Link(self, hookPath+".new"); err != nil {
		return err
	}
	defer os.Remove(hookPath + ".new") // renaming a file onto itself leaves both names
	if err := os.Rename(hookPath+".new", hookPath); err != nil {
		return err
	}
	if _, err := os.Stat(loadedStamp); err == nil {
		return nil
	}

	spec, err := os.ReadFile(baseSpec)
	if err != nil {
		return fmt.Errorf("wrapping needs containerd's base spec, which kind's node images have: %w", err)
	}
	if spec, err = withHook(spec); err != nil {
		return fmt.Errorf("%s: %w", baseSpec, err)
	}
	if err := copyOriginal(); err != nil {
		return err
	}
	if err := replace(baseSpec, spec); err != nil {
		return err
	}
	if err := restartContainerd(); err != nil {
		return err
	}
	return os.WriteFile(loadedStamp, nil, 0o644)
}

// copyOriginal keeps the base spec, unless an interrupted installation has done so.
func copyOriginal() error {
	if err := os.Link(baseSpec, originalSpec); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// uninstall removes the hook's file only after containerd has stopped naming it.
func uninstall() error {
	switch err := os.Rename(originalSpec, baseSpec); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	default:
		if err := restartContainerd(); err != nil {
			return err
		}
	}
	// These stay while they hold a dead run's traces, for an audit to find.
	for _, dir := range []string{markerDir(""), socketPath(""), mountsDir, stateDir} {
		_ = os.Remove(dir)
	}
	return os.RemoveAll(protocol.ProgramDir)
}

// restartContainerd leaves running containers alone. systemd would refuse a sixth start in ten seconds.
func restartContainerd() error {
	awaitQuietRuntime()
	for _, verb := range []string{"reset-failed", "restart"} {
		if out, err := exec.Command("systemctl", verb, "containerd").CombinedOutput(); err != nil {
			return fmt.Errorf("systemctl %s containerd: %w: %s", verb, err, out)
		}
	}
	return nil
}

// awaitQuietRuntime waits, for a while, until no container is being made. A restart kills runc, and under
// cgroup v1 that can leave the new container frozen, which then keeps its node from being deleted.
func awaitQuietRuntime() {
	const quiet, patience = 300 * time.Millisecond, 15 * time.Second
	start := time.Now()
	for busy := start; time.Since(busy) < quiet && time.Since(start) < patience; time.Sleep(20 * time.Millisecond) {
		names, _ := filepath.Glob("/proc/[0-9]*/comm")
		for _, file := range names {
			if name, _ := os.ReadFile(file); bytes.HasPrefix(name, []byte("runc")) {
				busy = time.Now()
			}
		}
	}
}

func replace(path string, content []byte) error {
	if err := os.WriteFile(path+".new", content, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
