package attach

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/ptrace"
)

// freezeBudget is how long a thread may take to stop. It stops only once its call to the disk has returned.
const freezeBudget = 5 * time.Second

// side is the directory as one mount shows it: the real mount, or ours.
type side struct {
	site  site
	mount uint64
	path  string // what the kernel puts before the names of its files
}

// user is a process with descriptors, or its working directory, on one side.
type user struct {
	pid         int
	name        string
	spare       int // free descriptors
	descriptors []descriptor
}

func (u user) String() string { return fmt.Sprintf("%s (pid %d)", u.name, u.pid) }

type descriptor struct {
	identity
	pid, fd     int
	process     string
	path        string // from the directory
	flags       int
	closeOnExec bool
	position    int64
	locks       []lock
}

func (d descriptor) file(why string) File {
	return File{PID: d.pid, Process: d.process, Path: d.path, Why: why}
}

// references yields a process's working directory and descriptors on this side. What it closes meanwhile is left out.
func (s side) references(pid int) iter.Seq[descriptor] {
	return func(yield func(descriptor) bool) {
		find := func(fd int, link string) bool {
			id, err := identify(unix.AT_FDCWD, link)
			if err != nil || id.mount != s.mount {
				return true
			}
			path, _ := os.Readlink(link)
			rel, inside := below(s.path, path)
			return !inside || yield(descriptor{identity: id, pid: pid, fd: fd, path: rel})
		}
		if !find(ptrace.WorkingDirectory, proc(pid, "cwd")) {
			return
		}
		fds, _ := numbers(proc(pid, "fd"))
		for _, fd := range fds {
			if !find(fd, proc(pid, "fd/"+strconv.Itoa(fd))) {
				return
			}
		}
	}
}

func (s side) usedBy(pid int) bool {
	for range s.references(pid) {
		return true
	}
	return false
}

func (s side) inventory(pid int) user {
	u := user{pid: pid, name: strings.TrimSpace(readProc(pid, "comm"))}
	limit := descriptorLimit(pid)
	fds, _ := numbers(proc(pid, "fd"))
	u.spare = limit - len(slices.DeleteFunc(fds, func(fd int) bool { return fd >= limit }))
	for d := range s.references(pid) {
		d.process, d.flags = u.name, unix.O_PATH
		if d.fd != ptrace.WorkingDirectory {
			info := readProc(pid, "fdinfo/"+strconv.Itoa(d.fd))
			flags, _ := strconv.ParseInt(field(info, "flags"), 8, 64)
			d.flags, d.closeOnExec = int(flags)&keptFlags, flags&unix.O_CLOEXEC != 0
			d.position, _ = strconv.ParseInt(field(info, "pos"), 10, 64)
			d.locks = parseLocks(info)
		}
		if d.fd >= limit { // the limit was lowered, and dup3 obeys it
			u.spare = 0
		}
		u.descriptors = append(u.descriptors, d)
	}
	return u
}

// keptFlags are those that describe an open file and not how it was made.
const keptFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK | unix.O_SYNC | unix.O_DSYNC | unix.O_DIRECT |
	unix.O_NOATIME | unix.O_NOFOLLOW | unix.O_PATH

// descriptorLimit reads /proc, since prlimit on another user's process takes CAP_SYS_RESOURCE.
func descriptorLimit(pid int) int {
	_, rest, _ := strings.Cut(readProc(pid, "limits"), "Max open files")
	limit := 1 << 30
	_, _ = fmt.Sscan(rest, &limit) // unlimited, or ended
	return limit
}

// users looks at running processes, so what it finds may be out of date.
func (s side) users() ([]user, error) {
	members, err := s.site.members()
	var users []user
	for _, pid := range members {
		if u := s.inventory(pid); len(u.descriptors) > 0 {
			users = append(users, u)
		}
	}
	return users, err
}

// freeze freezes users until no other is left, and adds them to those already frozen.
func (s side) freeze(f *ptrace.Freezer, frozen []user) ([]user, error) {
	var added []int
	for {
		members, err := s.site.members()
		if err != nil {
			return frozen, err
		}
		fresh := slices.DeleteFunc(members, func(pid int) bool {
			return slices.Contains(added, pid) || slices.ContainsFunc(frozen, func(u user) bool { return u.pid == pid }) || !s.usedBy(pid)
		})
		if len(fresh) == 0 {
			break
		}
		// Parents first: one that is in vfork cannot stop until its child has run.
		eldest := slices.DeleteFunc(slices.Clone(fresh), func(pid int) bool {
			parent, _ := strconv.Atoi(field(readProc(pid, "status"), "PPid"))
			return slices.Contains(fresh, parent)
		})
		if err := f.Freeze(eldest, freezeBudget); err != nil {
			return frozen, err
		}
		added = append(added, eldest...)
	}
	for _, pid := range added { // only now: a running child moves the position that it shares with its frozen parent
		frozen = append(frozen, s.inventory(pid))
	}
	return frozen, nil
}

// mappings lists the files of this side that are mapped into memory. Our mount is known by its device,
// since it may have no path any more.
func (s side) mappings(why string) []File {
	members, _ := s.site.members()
	ours := fmt.Sprintf("%02x:%02x", unix.Major(s.site.Device), unix.Minor(s.site.Device))
	var files []File
	for _, pid := range members {
		for line := range strings.Lines(readProc(pid, "maps")) {
			head, path, named := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
			rel, inside := below(s.path, "/"+path)
			if named && inside && (s.mount != s.site.Mount || strings.Fields(head)[3] == ours) {
				files = append(files, File{PID: pid, Process: strings.TrimSpace(readProc(pid, "comm")), Path: rel, Why: why})
			}
		}
	}
	return files
}

// distinct sorts files, and names each once for each reason.
func distinct(files []File) []File {
	key := func(f File) string { return f.Path + "\x00" + f.Why }
	slices.SortStableFunc(files, func(a, b File) int { return strings.Compare(key(a), key(b)) })
	return slices.CompactFunc(files, func(a, b File) bool { return key(a) == key(b) })
}
