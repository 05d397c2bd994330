package attach

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/ptrace"
)

// survey opens the real directory, and refuses a place where a mount would do harm.
func survey(pid int, dir string, o Options) (*os.File, error) {
	switch _, err := os.Readlink(proc(pid, "ns/mnt")); {
	case os.Geteuid() != 0 || errors.Is(err, fs.ErrPermission):
		return nil, refuse("run as root", "mounting for process %d and tracing it take CAP_SYS_ADMIN and CAP_SYS_PTRACE", pid)
	case err != nil:
		return nil, refuse("check the number", "there is no running process %d", pid)
	case pid == os.Getpid():
		return nil, refuse("name another process", "process %d would serve its own files", pid)
	case !filepath.IsAbs(dir):
		return nil, refuse("give it as the process sees it", "%q is not an absolute path", dir)
	}
	real, err := resolve(pid, dir)
	if err != nil {
		return nil, refuse("give it as the process sees it", "process %d has no directory %q (%v)", pid, dir, errors.Unwrap(err))
	}
	if err := checkPlace(pid, dir, real, o); err != nil {
		real.Close()
		return nil, err
	}
	return real, nil
}

func checkPlace(pid int, dir string, real *os.File, o Options) error {
	var st unix.Statx_t
	if err := unix.Statx(int(real.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID|unix.STATX_TYPE, &st); err != nil {
		return &os.PathError{Op: "statx", Path: dir, Err: err}
	}
	root, _ := os.Readlink(proc(pid, "root"))
	rel, _ := below(root, pathOf(real))
	seen := filepath.Join("/", rel)
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return refuse("name its directory and select the file with the fault's path", "%s is not a directory", dir)
	}
	if seen == "/" {
		return refuse("name the data directory", "%s is the root directory of process %d", dir, pid)
	}
	if _, inside := below(pathOf(real), o.Journals); inside && namespaceOf(pid) == namespaceOf(os.Getpid()) {
		return refuse("name a directory below it", "%s holds Treacle's own journal", dir)
	}
	table, err := mountTable(pid)
	if err != nil {
		return err
	}
	for _, m := range table {
		if uint64(m.ID) == st.Mnt_id {
			if err := checkMount(dir, m); err != nil {
				return err
			}
		} else if _, inside := below(seen, m.Mountpoint); inside && uint64(m.Parent) == st.Mnt_id {
			return refuse("name a directory that has none", "%s has another mount below it, at %s", dir, m.Mountpoint)
		}
	}
	return nil
}

func checkMount(dir string, m *mountinfo.Info) error {
	switch {
	case m.FSType == "fuse.treacle":
		return refuse("end that run, or clear its remains with `treacle audit --repair`", "%s is already on Treacle's filesystem (%s)", dir, m.Source)
	case m.FSType == "fuse" || strings.HasPrefix(m.FSType, "fuse."):
		return refuse("", "%s is on another FUSE filesystem (%s)", dir, m.FSType)
	case strings.Contains(m.Optional, "shared:"):
		return refuse("start the workload under `unshare --mount` (in a pod, without mountPropagation: Bidirectional)",
			"%s is on the mount %s, whose propagation is shared, so a mount there would spread to other namespaces", dir, m.Mountpoint)
	case slices.Contains(strings.Split(m.Options, ","), "idmapped"):
		return refuse("run the pod without hostUsers: false", "%s is on an ID-mapped mount, where files would get the wrong owners", dir)
	}
	return nil
}

// checkUsers refuses processes that cannot be swapped, and what the mount would cut them off from.
func checkUsers(users []user) error {
	for _, u := range users {
		if u.spare < ptrace.SpareDescriptors {
			return refuse("raise its limit (`prlimit --nofile`)", "%s has too few free file descriptors: the swap needs %d", u, ptrace.SpareDescriptors)
		}
		for _, d := range u.descriptors {
			if d.kind == unix.S_IFIFO {
				return refuse("name a directory without it", "%s has the named pipe %s open, and new openers would get another pipe", u, d.path)
			}
		}
	}
	return nil
}

// serverReserve is how many descriptors the server needs besides those for the workload's open files.
const serverReserve = 256

// checkServer refuses more open files than the server can keep open for the workload.
func checkServer(server int, users []user) error {
	needed := 0
	for _, files := range group(users) {
		modes := map[int]bool{} // the opens of a file that have the same mode share a descriptor
		for _, f := range files {
			if f.flags&unix.O_PATH != 0 {
				continue
			}
			if f.kind == unix.S_IFREG {
				modes[f.flags&(unix.O_ACCMODE|unix.O_DIRECT|unix.O_NOATIME)] = true
			}
			if f.kind == unix.S_IFDIR || len(f.locks) > 0 {
				needed++
			}
		}
		needed += len(modes)
	}
	if room := freeDescriptors(server) - serverReserve; needed > room {
		return refuse("raise Treacle's hard limit (`ulimit -Hn`), name a directory with fewer open files",
			"the workload's open files would take %d of Treacle's file descriptors, and it can spare %d", needed, max(0, room))
	}
	return nil
}

// checkTracers refuses before any process is frozen what would fail the freeze.
func checkTracers(users []user) error {
	for _, u := range users {
		if tracer, _ := strconv.Atoi(field(readProc(u.pid, "status"), "TracerPid")); tracer != 0 {
			return refuse("detach that debugger or injector", "%s is already traced by process %d", u, tracer)
		}
	}
	return nil
}

// checkSockets refuses a directory with a bound socket: the kernel finds the listener by the real inode.
func checkSockets(pid int, real *os.File, users []user) error {
	dir, err := identify(int(real.Fd()), "")
	if err != nil {
		return err
	}
	bases := []string{"/"} // a relative name was bound from some working directory
	for _, u := range users {
		if cwd, err := os.Readlink(proc(u.pid, "cwd")); err == nil && !slices.Contains(bases, cwd) {
			bases = append(bases, cwd)
		}
	}
	seen := map[string]bool{}
	for line := range strings.Lines(readProc(pid, "net/unix")) {
		columns := strings.Fields(line)
		if len(columns) < 8 || strings.HasPrefix(columns[7], "@") {
			continue
		}
		name := strings.Join(columns[7:], " ")
		for _, base := range bases {
			path := name
			if !filepath.IsAbs(name) {
				path = filepath.Join(base, name)
			}
			if seen[path] {
				continue
			}
			seen[path] = true
			socket, err := resolve(pid, path)
			if err != nil {
				continue
			}
			id, _ := identify(int(socket.Fd()), "")
			rel, inside := below(pathOf(real), pathOf(socket))
			socket.Close()
			if inside && id.mount == dir.mount && id.kind == unix.S_IFSOCK {
				return refuse("name a directory without it", "the socket %s would refuse connections under the mount", rel)
			}
		}
	}
	return nil
}

// checkKernel refuses a kernel that cannot say which descriptors share a position.
func checkKernel() error {
	self := descriptor{pid: os.Getpid()}
	if compareFiles(self, self) != 0 {
		return refuse("", "this kernel has no kcmp call (CONFIG_KCMP), or a seccomp filter forbids it")
	}
	return nil
}
