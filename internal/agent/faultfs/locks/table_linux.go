package locks

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/faultfs/fds"
	"github.com/treacle-test/treacle/internal/parallel"
)

const (
	// lockPoll is how often a blocked lock is tried again, in case its holder is outside the mount.
	lockPoll = 10 * time.Millisecond
	// ReleaseLag is how long after a close its RELEASE may still be on its way. The kernel does not
	// wait for it, so the next call can meet a flock or OFD lock that is already dead.
	ReleaseLag = 100 * time.Millisecond
)

// Handle is the open file through which a lock is asked for.
type Handle struct {
	ID     uint64
	FD     int // of the real file
	Access int // O_RDONLY, O_WRONLY or O_RDWR
}

// lockOwner is a process, for POSIX locks, or an open file, for OFD and flock locks. The kernel
// does not say which of the first two a request is.
type lockOwner struct {
	id    uint64
	flock bool
}

// holder is an owner's own description of the real file. OFD locks on it conflict with other
// holders, and with users of the real directory, just as the owner's own would.
type holder struct {
	fd       int
	pid      uint32
	via      Handle // the handle last used; its release ends an open file's locks
	closedAt time.Time
}

// Table forwards one file's locks to the real inode.
type Table struct {
	mu      sync.Mutex
	holders map[lockOwner]*holder
	changed parallel.Change
}

// Closed drops a process's locks, as any close of the file does.
func (t *Table) Closed(h Handle, process uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for owner, held := range t.holders {
		if owner == (lockOwner{id: process}) {
			t.drop(owner)
		} else if held.via == h {
			held.closedAt = time.Now()
		}
	}
}

// Released drops the locks of an open file that has gone.
func (t *Table) Released(h Handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for owner, held := range t.holders {
		if held.via == h {
			t.drop(owner)
		}
	}
}

// drop unlocks first: a child that this process is starting has a copy of the descriptor for a moment.
func (t *Table) drop(owner lockOwner) {
	fd := t.holders[owner].fd
	_ = setLock(fd, owner, fuse.FileLock{Typ: unix.F_UNLCK, End: math.MaxInt64})
	unix.Close(fd)
	delete(t.holders, owner)
	t.changed.Announce()
}

// pause gives up the table's lock until a lock changes, or briefly. It reports false on an interrupt.
func (t *Table) pause(interrupted <-chan struct{}) bool {
	changed := t.changed.Next()
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-interrupted:
		return false
	case <-changed:
	case <-time.After(lockPoll):
	}
	return true
}

// closing reports whether the holder may belong to a file that was closed for good just before since.
func (held *holder) closing(h Handle, since time.Time) bool {
	return held.via != h && time.Since(held.closedAt) < ReleaseLag && time.Since(since) < ReleaseLag
}

func (t *Table) anyClosing(h Handle, since time.Time) bool {
	for _, held := range t.holders {
		if held.closing(h, since) {
			return true
		}
	}
	return false
}

// holder returns the owner's description, opening it if need be.
func (t *Table) holder(h Handle, owner lockOwner, since time.Time) (*holder, error) {
	// An open file's id is its address, which a new one can reuse before the old one's release arrives.
	for t.holders[owner] != nil && t.holders[owner].closing(h, since) {
		t.pause(nil)
	}
	if held := t.holders[owner]; held != nil {
		if held.via != h {
			held.via, held.closedAt = h, time.Time{}
		}
		return held, nil
	}
	// A process may take read and write locks through different handles, where the file allows both.
	fd, err := fds.OpenToKeep(unix.AT_FDCWD, fds.Path(h.FD), unix.O_RDWR, 0)
	if err != nil {
		if fd, err = fds.OpenToKeep(unix.AT_FDCWD, fds.Path(h.FD), h.Access, 0); err != nil {
			return nil, unix.ENOLCK
		}
	}
	if t.holders == nil {
		t.holders = map[lockOwner]*holder{}
	}
	t.holders[owner] = &holder{fd: fd, via: h}
	return t.holders[owner], nil
}

func ownerOf(in *fuse.LkIn) lockOwner {
	if in.LkFlags&fuse.LK_FLOCK != 0 {
		return lockOwner{in.Fh, true}
	}
	return lockOwner{in.Owner, false}
}

var flockOps = map[uint32]int{unix.F_RDLCK: unix.LOCK_SH, unix.F_WRLCK: unix.LOCK_EX, unix.F_UNLCK: unix.LOCK_UN}

func setLock(fd int, owner lockOwner, lock fuse.FileLock) error {
	if owner.flock {
		return unix.Flock(fd, flockOps[lock.Typ]|unix.LOCK_NB)
	}
	var real syscall.Flock_t
	lock.ToFlockT(&real)
	return syscall.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &real)
}

// pidOf finds the process behind a lock that the real filesystem knows only as an OFD lock.
func (t *Table) pidOf(lock fuse.FileLock, asker *holder) uint32 {
	span := fmt.Sprintf(" %d %d\n", lock.Start, lock.End)
	if lock.End == math.MaxInt64 {
		span = fmt.Sprintf(" %d EOF\n", lock.Start)
	}
	for owner, held := range t.holders {
		if held == asker || owner.flock {
			continue
		}
		if locks, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(held.fd)); strings.Contains(string(locks), span) {
			return held.pid
		}
	}
	return 0
}

// Try takes or drops a lock through a handle, or fails with EAGAIN.
func (t *Table) Try(h Handle, in *fuse.LkIn) error {
	start := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		if err := t.set(h, in, start); !errors.Is(err, unix.EAGAIN) || !t.anyClosing(h, start) {
			return err
		}
		t.pause(nil)
	}
}

// Wait is [Table.Try], but waits for the lock. It never blocks in the real filesystem, where a signal to the
// caller could not end the wait. It fails with EINTR on such a signal, or when the connection has ended.
func (t *Table) Wait(h Handle, in *fuse.LkIn, interrupted <-chan struct{}, ended func() bool) error {
	start := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		if err := t.set(h, in, start); !errors.Is(err, unix.EAGAIN) {
			return err
		}
		if !t.pause(interrupted) || ended() {
			return unix.EINTR // the kernel restarts the call if the signal's handler asks
		}
	}
}

func (t *Table) set(h Handle, in *fuse.LkIn, start time.Time) error {
	held, err := t.holder(h, ownerOf(in), start)
	if err != nil {
		return err
	}
	if err := setLock(held.fd, ownerOf(in), in.Lk); err != nil {
		return err
	}
	t.changed.Announce()
	if in.Lk.Typ != unix.F_UNLCK {
		held.pid = in.Lk.Pid
	}
	return nil
}

// Test finds a lock that conflicts with the one asked about.
func (t *Table) Test(h Handle, in *fuse.LkIn, out *fuse.LkOut) error {
	start := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; ; t.pause(nil) {
		held, err := t.holder(h, ownerOf(in), start)
		if err != nil {
			return err
		}
		var real syscall.Flock_t
		in.Lk.ToFlockT(&real)
		if err := syscall.FcntlFlock(uintptr(held.fd), unix.F_OFD_GETLK, &real); err != nil {
			return err
		}
		if real.Type != unix.F_UNLCK && t.anyClosing(h, start) {
			continue
		}
		out.Lk.FromFlockT(&real)
		if real.Pid < 0 {
			out.Lk.Pid = t.pidOf(out.Lk, held)
		}
		return nil
	}
}
