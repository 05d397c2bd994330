package helper

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// collect closes every file to which nothing refers. Finalizers run one after another, so those of
// one collection have ended once a finalizer of the next has run.
func collect() {
	for range 2 {
		done := make(chan struct{})
		runtime.SetFinalizer(new([64]byte), func(*[64]byte) { close(done) })
		runtime.GC()
		<-done
	}
}

func TestOnlyTheLastUserRestoresTheNodeAndNewcomersWaitForIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "users")
	join := func() *os.File {
		users, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
		insist.OK(t, err, unix.Flock(int(users.Fd()), unix.LOCK_SH))
		return users
	}
	newcomer := flock.New(path)
	defer newcomer.Close()
	restores := 0
	restore := func() error {
		restores++
		collect()
		joined, err := newcomer.TryRLock()
		insist.Equal(t, "a newcomer joined while the node was being restored", joined, false)
		return err
	}
	first := join()
	last := join()
	insist.OK(t, leave(first, restore))
	insist.Equal(t, "restores while a user stays", restores, 0)
	insist.OK(t, leave(last, restore))
	insist.Equal(t, "restores", restores, 1)
	joined, err := newcomer.TryRLock()
	insist.OK(t, err)
	insist.Equal(t, "a newcomer joined afterwards", joined, true)
}
