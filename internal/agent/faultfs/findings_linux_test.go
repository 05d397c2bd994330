package faultfs_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func (r *Remote) Findings(_ bool, found *faultfs.Findings) error {
	*found = r.server.Findings()
	return nil
}

func (v *volume) findings() (found faultfs.Findings) {
	v.call("Findings", true, &found)
	return found
}

// wantFindings takes a part of the one sentence that each list must have, or "" for an empty list.
func (v *volume) wantFindings(unreached, failure string) {
	v.t.Helper()
	is := func(list []string, part string) bool {
		return part == "" && len(list) == 0 || part != "" && len(list) == 1 && strings.Contains(list[0], part)
	}
	if found := v.findings(); !is(found.Unreached, unreached) || !is(found.Failures, failure) {
		v.t.Fatalf("got %q, want unreached %q and failure %q", found, unreached, failure)
	}
}

func (v *volume) awaitClosed() {
	insist.Within(v.t, patience, "the last release", func() bool {
		var handles int
		v.call("Handles", true, &handles)
		return handles == 0
	})
}

func TestFindingsAreBoundedAndEachKeptOnce(t *testing.T) {
	var all faultfs.Findings
	for i := range 100 {
		all = all.With(faultfs.Findings{Unreached: []string{"same"}, Failures: []string{fmt.Sprint(i)}})
	}
	insist.Equal(t, "unreached", len(all.Unreached), 1)
	insist.Equal(t, "failures", len(all.Failures), 21)
	insist.Equal(t, "the last says that there are more", strings.Contains(all.Failures[20], "more"), true)
}

func TestDirectModeNamesAMappingThatFaultsMiss(t *testing.T) {
	t.Run("a brief store", func(t *testing.T) {
		v := wrap(t, Mounting{Cache: faults.Direct})
		v.inject(faults.Fault{Delay: 1000, Path: "db"})
		for _, name := range []string{"unselected", "db"} {
			f := v.sized(name, 0, block)
			insist.OK(t, errors.Join(writer(f, 10)(), unix.Fallocate(int(f.Fd()), 0, 0, 2*block), os.Chtimes(f.Name(), longAgo, longAgo)))
			v.wantFindings("", "")
			mapped, err := unix.Mmap(int(f.Fd()), 0, block, unix.PROT_WRITE, unix.MAP_SHARED)
			insist.OK(t, err)
			mapped[0] = 'm'
			insist.OK(t, errors.Join(unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped), f.Close()))
		}
		v.wantFindings(`"db"`, "")
	})
	t.Run("loads alone", func(t *testing.T) {
		v := wrap(t, Mounting{Cache: faults.Direct, Shared: true})
		mapShared(t, v.sized("db", 0, block), block)
		v.sized("unmapped", 0, block)
		v.inject(faults.Fault{Ops: faults.Read, Delay: 1000})
		insist.Within(t, patience, "the mapping to be found", func() bool { return len(v.findings().Unreached) > 0 })
		v.wantFindings(`"db" is mapped`, "")
	})
}

// The mount is made for a volume that is not stacked, so the kernel refuses a file of an overlay below it.
func TestRefusedPassthroughIsAFailure(t *testing.T) {
	layers := mountAt(t, "tmpfs", 0, "")
	for _, name := range []string{"lower", "upper", "work", "volume/stacked"} {
		insist.OK(t, os.MkdirAll(filepath.Join(layers, name), 0o755))
	}
	real := filepath.Join(layers, "volume")
	insist.OK(t, unix.Mount("overlay", real+"/stacked", "overlay", 0, fmt.Sprintf("lowerdir=%[1]s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", layers)))
	v := wrap(t, Mounting{Real: real, Cache: faults.Direct})
	v.open("plain", 0)
	v.wantFindings("", "")
	f := v.sized("stacked/f", 0, block)
	insist.Is(t, "a shared mapping", errOf(unix.Mmap(int(f.Fd()), 0, block, unix.PROT_WRITE, unix.MAP_SHARED)), unix.ENODEV)
	v.wantFindings("", `mappings of "stacked/f"`)
}
