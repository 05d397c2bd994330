package faultfs_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/posixtest"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// calmAndDelayed runs a test in both modes, with no fault and under a delay on every operation.
func calmAndDelayed(t *testing.T, test func(t *testing.T, v *volume)) {
	t.Run("no fault", func(t *testing.T) { inBothModes(t, test) })
	t.Run("delay", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, v *volume) {
			v.inject(faults.Fault{Ops: faults.All, Delay: 20 * time.Microsecond})
			test(t, v)
			if v.stats("").Hits == 0 {
				t.Error("the delay hit nothing")
			}
		})
	})
}

func TestPosix(t *testing.T) {
	suite := maps.Clone(posixtest.All)
	// It wants a process to conflict with its own POSIX lock, and so fails on a plain directory.
	delete(suite, "FcntlFlockLocksFile")
	calmAndDelayed(t, func(t *testing.T, v *volume) {
		for _, name := range slices.Sorted(maps.Keys(suite)) {
			if name == "OpenSymlinkRace" && strings.Contains(t.Name(), "/delay/") && testenv.Rounds(0, 1) == 0 {
				continue // it takes over 20 s under the delay, so only a soak runs it there
			}
			t.Run(name, func(t *testing.T) {
				defer func() {
					if t.Skipped() {
						t.Error("the suite skipped this, as if the filesystem lacked the feature")
					}
				}()
				v := v
				if name == "XAttrLarge" { // more than ext4 holds
					v = wrap(t, Mounting{Real: mountAt(t, "tmpfs", 0, ""), Cache: v.Cache})
				}
				insist.OK(t, os.Mkdir(v.path(name), 0o755))
				suite[name](t, v.path(name))
			})
		}
	})
}
