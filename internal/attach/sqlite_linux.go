package attach

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// SQLite keeps a table of its process's locks, keyed on device and inode, and relies on it because the
// kernel's POSIX locks never conflict within a process. Our mount has another device number. Were a
// database swapped, two connections with different keys would lock one file as one owner, both would
// write, and commits would vanish without an error. So a connection stays on the side where it began;
// the server's locks on the real inode do conflict with those of the other side.

type database int

const (
	notDatabase database = iota
	journalled           // locks only the file itself
	writeAhead           // also opens and locks NAME-shm, by name, on its first read
	unwritten            // empty, so it may become either
)

// sniff tells a SQLite database from the real file, since an idle one holds no lock.
func sniff(real int, d descriptor) database {
	// An empty or encrypted database has no header, but few others open a whole number of pages like this.
	likely := d.flags&(unix.O_ACCMODE|unix.O_NOFOLLOW|unix.O_APPEND) == unix.O_RDWR|unix.O_NOFOLLOW && databaseOf(d.path) == ""
	id, err := identify(real, "")
	var header [20]byte
	n, _ := unix.Pread(real, header[:], 0)
	switch {
	case string(header[:16]) == "SQLite format 3\x00" && header[18] == 2:
		return writeAhead
	case string(header[:16]) == "SQLite format 3\x00":
		return journalled
	case likely && n == 0:
		return unwritten
	case likely && err == nil && id.size%512 == 0:
		return journalled
	}
	return notDatabase
}

// databaseOf returns the database that a log or its index belongs to, or "".
func databaseOf(path string) string {
	for _, suffix := range []string{"-wal", "-shm", "-journal"} {
		if name, ok := strings.CutSuffix(path, suffix); ok {
			return name
		}
	}
	return ""
}

// halfOpen reports whether a connection has yet to open its lock file. Were the mount to come or go
// now, it would open that on the other side, under the wrong key.
func halfOpen(u user, d descriptor, kind database) bool {
	if strings.HasSuffix(d.path, deleted) {
		return false
	}
	return kind == unwritten && len(d.locks) == 0 ||
		kind == writeAhead && !slices.ContainsFunc(u.descriptors, func(o descriptor) bool {
			return o.path == d.path+"-shm"
		}) && !slices.ContainsFunc(d.locks, func(l lock) bool { return l.Write }) // locking_mode=EXCLUSIVE has none
}
