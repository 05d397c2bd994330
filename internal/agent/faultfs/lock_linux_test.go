package faultfs_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// lockOnRequest is another process: it waits for a POSIX lock on bytes 10 to 19, says so, and stays.
func lockOnRequest(path string) {
	fd, err := unix.Open(path, unix.O_RDWR, 0)
	fmt.Println("waiting")
	if err == nil {
		err = unix.FcntlFlock(uintptr(fd), unix.F_SETLKW, &unix.Flock_t{Type: unix.F_WRLCK, Start: 10, Len: 10})
	}
	fmt.Println(err)
	_, _ = fmt.Scanln()
}

func startLocker(t *testing.T, path string) (locker *exec.Cmd, granted func() error) {
	locker = self("locker", path)
	out := startPiped(t, locker)
	var word string
	insist.OK(t, errOf(fmt.Fscanln(out, &word)))
	return locker, background(t, func() error {
		if _, err := fmt.Fscanln(out, &word); word != "<nil>" {
			return fmt.Errorf("the locker said %q: %w", word, err)
		}
		return nil
	})
}

var lockKinds = map[string]func(f *os.File) error{
	"POSIX": func(f *os.File) error {
		return unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	},
	"OFD": func(f *os.File) error {
		return unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	},
	"flock": func(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) },
}

func TestLocksReachTheRealFile(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		for kind, lock := range lockKinds {
			inside, outside := v.open(kind, 0), open(t, v.real(kind), 0)
			insist.OK(t, lock(inside))
			insist.Is(t, kind+" from outside", lock(outside), unix.EAGAIN)
			insist.OK(t, inside.Close())
			insist.Within(t, patience, kind+" to go with its file", func() bool { return lock(outside) == nil })
			insist.Is(t, kind+" from inside", lock(v.open(kind, 0)), unix.EAGAIN)
		}
	})
}

func TestLockOwners(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		for kind, lock := range lockKinds {
			first, second := v.open(kind, 0), v.open(kind, 0)
			insist.OK(t, lock(first))
			insist.Equal(t, kind+" conflicts within a process", lock(second) != nil, kind != "POSIX")
			insist.OK(t, second.Close())
			insist.Equal(t, kind+" survives another descriptor's close", lock(open(t, v.real(kind), 0)) != nil, kind != "POSIX")
		}
	})
}

// The kernel reports the end of an open file after close has returned.
func TestLockIsFreeRightAfterClose(t *testing.T) {
	v := wrap(t, Mounting{})
	for kind, lock := range lockKinds {
		for range testenv.Rounds(300, 10000) {
			f := v.open(kind, 0)
			insist.OK(t, lock(f))
			insist.Is(t, kind+" is held", lockFromOutside(t, v.real(kind), lock), unix.EAGAIN)
			insist.OK(t, f.Close())
		}
	}
}

func lockFromOutside(t *testing.T, path string, lock func(*os.File) error) error {
	f := open(t, path, 0)
	defer f.Close()
	return lock(f)
}

func TestBlockingLock(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		f := v.open("f", 0)
		insist.OK(t, lockKinds["POSIX"](f))
		doomed, _ := startLocker(t, f.Name())
		patient, granted := startLocker(t, f.Name())
		insist.OK(t, doomed.Process.Kill())
		if background(t, doomed.Wait)() == nil {
			t.Error("a process that was killed while it waited exited cleanly")
		}

		insist.OK(t, unix.FcntlFlock(f.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_UNLCK, Start: 10}))
		insist.OK(t, granted())
		got := unix.Flock_t{Type: unix.F_RDLCK}
		insist.OK(t, unix.FcntlFlock(f.Fd(), unix.F_GETLK, &got))
		insist.Equal(t, "the conflict", got, unix.Flock_t{Type: unix.F_WRLCK, Start: 10, Len: 10, Pid: int32(patient.Process.Pid)})

		insist.OK(t, patient.Process.Kill())
		_ = patient.Wait()
		insist.OK(t, lockKinds["POSIX"](f))
	})
}
