package attach

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/ptrace"
)

// deleted is what the kernel appends to the path of a file that has lost its name.
const deleted = " (deleted)"

// Why a file stays where it is.
const (
	whyPOSIX   = "takes POSIX locks"
	whySQLite  = "a SQLite database, which takes POSIX locks"
	whyLog     = "the log of an open SQLite database"
	whyLease   = "has a lease"
	whyAwaited = "locked, and another process waits for the lock"
	whyDeleted = "deleted or renamed while open"
	whySpecial = "neither a file nor a directory"
	whyFull    = "its process has too few free file descriptors"
	whyMapped  = "mapped into memory"
	whyOpening = "a SQLite connection that has not read yet, so the mount stays until it does or closes"
)

// crossing moves files from one side to the other.
type crossing struct {
	from     side
	onto     *os.File // the directory on the other side
	real     *os.File
	backing  backing // when leaving a live server
	awaited  map[uint64]bool
	posix    map[uint64]bool // inodes found to have POSIX locks through the server
	ordinary map[uint64]bool // inodes known not to be databases
	twins    map[twinKey][]int
	files    []*openFile
}

type twinKey struct {
	inode uint64
	path  string
	flags int
}

func newCrossing(from side, onto, real *os.File) *crossing {
	return &crossing{from: from, onto: onto, real: real, ordinary: map[uint64]bool{}, twins: map[twinKey][]int{}}
}

func (c *crossing) leaving() bool { return c.from.mount == c.from.site.Mount }

// prepare does ahead of the freeze what takes longest, for the files that are open now. It returns
// whether any may be movable, and those that are not.
func (c *crossing) prepare(users []user) (movable bool, staying []File) {
	c.awaited = awaited() // too slow for the pause: it waits for a grace period of the kernel's
	why := c.obstacles(users)
	for _, u := range users {
		for _, d := range u.descriptors {
			if why[d.inode] != "" {
				staying = append(staying, d.file(why[d.inode]))
				continue
			}
			if twin, err := c.open(c.onto, d, d.flags); err == nil {
				key := twinKey{d.inode, d.path, d.flags}
				c.twins[key] = append(c.twins[key], twin)
			}
			movable = true
		}
	}
	return movable, staying
}

// obstacles says, by inode, why files must stay.
func (c *crossing) obstacles(users []user) map[uint64]string {
	why := map[uint64]string{}
	databases := map[string]bool{}
	for _, u := range users {
		for _, d := range u.descriptors {
			switch {
			case d.kind != unix.S_IFREG && d.kind != unix.S_IFDIR:
				why[d.inode] = whySpecial
			case slices.ContainsFunc(d.locks, func(l lock) bool { return l.Kind == "LEASE" }):
				why[d.inode] = whyLease
			case c.database(d) != notDatabase:
				why[d.inode], databases[d.path] = whySQLite, true
			case c.posix[d.inode] || slices.ContainsFunc(d.locks, func(l lock) bool { return !l.movable() }):
				why[d.inode] = whyPOSIX
			case c.awaited[d.inode]:
				why[d.inode] = whyAwaited
			case u.spare < ptrace.SpareDescriptors:
				why[d.inode] = whyFull
			}
		}
	}
	for _, u := range users {
		for _, d := range u.descriptors {
			// A log takes no lock and may come onto the mount. But it stays with a connection whose
			// locks are the server's, which must not be able to write once the server is dead.
			if databases[databaseOf(d.path)] && why[d.inode] == "" && (c.leaving() || strings.HasSuffix(d.path, "-shm")) {
				why[d.inode] = whyLog
			}
		}
	}
	return why
}

func (c *crossing) database(d descriptor) database {
	if d.kind != unix.S_IFREG || d.flags&unix.O_PATH != 0 || d.flags&unix.O_ACCMODE == unix.O_WRONLY || c.ordinary[d.inode] ||
		slices.ContainsFunc(d.locks, func(l lock) bool { return l.Kind == "LEASE" }) { // opening it would break the lease
		return notDatabase
	}
	real, err := c.open(c.real, d, unix.O_RDONLY|unix.O_NOATIME|unix.O_NONBLOCK)
	if err != nil {
		return notDatabase
	}
	defer unix.Close(real)
	kind := sniff(real, d)
	c.ordinary[d.inode] = kind == notDatabase && (d.size > 0 || d.flags&unix.O_NOFOLLOW == 0)
	return kind
}

// opening finds a SQLite connection for which the mount must not come or go just now.
func (c *crossing) opening(users []user) *File {
	for _, u := range users {
		for _, d := range u.descriptors {
			kind := c.database(d)
			if kind != notDatabase && c.leaving() {
				d.locks = c.backing.locks(d.inode)
			}
			if halfOpen(u, d, kind) {
				return new(d.file(whyOpening))
			}
		}
	}
	return nil
}

// plan chooses the frozen users' files to move and opens their twins. It returns those that stay.
func (c *crossing) plan(users []user) (staying []File, err error) {
	why := c.obstacles(users)
	for _, files := range group(users) {
		inode := files[0].inode
		c.files = append(c.files, files...) // from here on they hold descriptors of ours
		if why[inode] == "" {
			if posix, err := c.backing.attribute(files); err != nil {
				return nil, err
			} else if posix {
				why[inode], c.posix[inode] = whyPOSIX, true
			}
		}
		for _, f := range files {
			if why[inode] != "" {
				staying = append(staying, f.file(why[inode]))
			} else if err := c.pair(f); errors.Is(err, os.ErrNotExist) {
				staying = append(staying, f.file(whyDeleted))
			} else if err != nil {
				return nil, fmt.Errorf("opening %s again for %s (pid %d): %w", f.path, f.process, f.pid, err)
			}
		}
	}
	return staying, nil
}

func (c *crossing) pair(f *openFile) (err error) {
	key := twinKey{f.inode, f.path, f.flags}
	if ready := c.twins[key]; len(ready) > 0 {
		f.twin, c.twins[key] = ready[0], ready[1:]
	} else if f.twin, err = c.open(c.onto, f.descriptor, f.flags); err != nil {
		return err
	}
	if f.position != 0 {
		_, err = unix.Seek(f.twin, f.position, 0)
	}
	return err
}

// open opens the same inode from the given directory. A real file that has no name is reached through the server.
func (c *crossing) open(dir *os.File, d descriptor, flags int) (int, error) {
	if d.kind == unix.S_IFDIR {
		flags |= unix.O_DIRECTORY
	}
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	for _, path := range slices.Compact([]string{d.path, strings.TrimSuffix(d.path, deleted)}) {
		// Look before opening: the name may now be a pipe's or a device's.
		var st unix.Stat_t
		if err := unix.Fstatat(int(c.real.Fd()), path, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil || st.Ino != d.inode {
			continue
		}
		fd, err := unix.Openat2(int(dir.Fd()), path, &how)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return -1, err
		}
		if id, err := identify(fd, ""); err == nil && id.inode == d.inode {
			return fd, nil
		}
		unix.Close(fd)
	}
	for _, held := range c.backing.fds[d.inode] {
		fd, err := unix.Open(c.backing.link(held), flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		if id, err := identify(fd, ""); err == nil && id.inode == d.inode {
			return fd, nil
		}
		unix.Close(fd)
	}
	return -1, os.ErrNotExist
}

// close lets go of our descriptors. That asks the server once for each, so it is done after the thaw.
func (c *crossing) close() {
	for _, f := range c.files {
		unix.Close(f.old)
		unix.Close(f.twin)
	}
	for _, fds := range c.twins {
		for _, fd := range fds {
			unix.Close(fd)
		}
	}
}
