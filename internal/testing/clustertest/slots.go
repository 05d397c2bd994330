package clustertest

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// SlotsVariable names a directory of lock files, by which all the packages on one cluster share one limit.
const SlotsVariable = "TREACLE_TEST_SLOTS"

// slots is how many tests use the cluster at once. A test waits for Kubernetes most of the time, so it takes
// several to keep a core busy; with more than that, short budgets run out.
var slots = min(4*runtime.NumCPU(), 20)

// queue lets only one test of this process look for a free slot.
var queue sync.Mutex

// Parallel is t.Parallel for a test that puts work on the cluster: it also waits for a slot, and holds it
// until the test and its cleanups have ended. A test that only starts such subtests calls t.Parallel, since
// parents could otherwise hold every slot. Without [SlotsVariable], the limit is that of go test.
func Parallel(t *testing.T) {
	t.Helper()
	t.Parallel()
	Occupy(t, 1)
}

// Occupy waits for some slots, and holds them until the test has ended. Only one test may ask for several,
// since two could each get half of what they need.
func Occupy(t *testing.T, n int) {
	t.Helper()
	dir := os.Getenv(SlotsVariable)
	if dir == "" {
		return
	}
	queue.Lock()
	defer queue.Unlock()
	for range min(n, slots) {
		slot := freeSlot(t, dir)
		t.Cleanup(func() { insist.OK(t, slot.Close()) })
	}
	began := time.Now()
	// The time that go test gives includes the wait.
	t.Cleanup(func() { t.Logf("on the cluster for %.1fs", time.Since(began).Seconds()) })
}

func freeSlot(t *testing.T, dir string) *flock.Flock {
	for ; ; time.Sleep(200 * time.Millisecond) {
		for i := range slots {
			if slot := flock.New(filepath.Join(dir, strconv.Itoa(i))); Must(slot.TryLock())(t) {
				return slot
			}
		}
	}
}
