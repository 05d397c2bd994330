package faultfs_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

const descriptorLimit = 256

func (v *volume) failures() string { return strings.Join(v.findings().Failures, "\n") }

func TestOpenFilesGetNearlyAllTheDescriptors(t *testing.T) {
	for _, cache := range cacheModes {
		t.Run(string(cache), func(t *testing.T) {
			v := wrap(t, Mounting{Cache: cache, Descriptors: descriptorLimit})
			for i := range descriptorLimit - 32 {
				// Each directory is one more inode whose descriptor the server would like to keep.
				insist.OK(t, os.Mkdir(v.path(fmt.Sprint(i)), 0o755))
				insist.OK(t, errOf(v.open(fmt.Sprint(i, "/f"), 0).WriteString("x")))
			}
			insist.Equal(t, "failures", v.failures(), "")
		})
	}
}

func TestRunningOutOfDescriptorsIsAFailure(t *testing.T) {
	keep := func(t *testing.T, path string) (*os.File, error) {
		f, err := os.Open(path)
		if err == nil {
			t.Cleanup(func() { f.Close() })
		}
		return f, err
	}
	for name, c := range map[string]struct {
		take func(t *testing.T, v *volume, name string) error
		want error
	}{
		"files": {func(t *testing.T, v *volume, name string) error {
			insist.OK(t, os.WriteFile(v.real(name), nil, 0o644))
			return errOf(keep(t, v.path(name)))
		}, unix.EMFILE},
		"new files": {func(t *testing.T, v *volume, name string) error {
			f, err := os.Create(v.path(name))
			t.Cleanup(func() { f.Close() })
			return err
		}, unix.EMFILE},
		"directories": {func(t *testing.T, v *volume, _ string) error { return errOf(keep(t, v.Dir)) }, unix.EMFILE},
		"locks": {func(t *testing.T, v *volume, _ string) error {
			return unix.Flock(int(v.open("first", 0).Fd()), unix.LOCK_SH)
		}, unix.ENOLCK},
	} {
		t.Run(name, func(t *testing.T) {
			v := wrap(t, Mounting{Descriptors: descriptorLimit})
			first := v.open("first", 0)
			var err error
			for i := 0; i < descriptorLimit && err == nil; i++ {
				insist.Equal(t, "failures before any error", v.failures(), "")
				err = c.take(t, v, fmt.Sprint(i))
			}
			insist.Is(t, "one too many", err, c.want)
			if got := v.failures(); !strings.Contains(got, "ran out of file descriptors at its limit of 256") || strings.Contains(got, "\n") {
				t.Errorf("the failures are %q", got)
			}
			insist.OK(t, errOf(first.WriteString("what is open still works")))
			insist.OK(t, os.MkdirAll(v.path("and/so/do/paths"), 0o755))
		})
	}
}

func TestInjectedEMFILEIsNoFailure(t *testing.T) {
	v := wrap(t, Mounting{})
	v.inject(faults.Fault{Ops: faults.Create, Errno: faults.Errno(unix.EMFILE)})
	insist.Is(t, "create", errOf(os.Create(v.path("f"))), unix.EMFILE)
	insist.Equal(t, "failures", v.failures(), "")
}

func TestSleepersNeedNoDescriptors(t *testing.T) {
	const depth = 4 * descriptorLimit
	v := wrap(t, Mounting{Descriptors: descriptorLimit})
	f := v.open("deep", unix.O_DIRECT)
	insist.OK(t, f.Truncate(2*depth*block))
	v.inject(faults.Fault{Every: time.Hour, Lasting: 300 * ms}) // they all wake at one moment
	insist.OK(t, writeDeeply(t, f, aligned(t, depth*block))())
	insist.Equal(t, "failures", v.failures(), "")
}
