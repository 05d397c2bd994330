package faultfs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs/door"
	"github.com/treacle-test/treacle/internal/agent/faultfs/fds"
	"github.com/treacle-test/treacle/internal/agent/faultfs/fusedev"
	"github.com/treacle-test/treacle/internal/agent/faultfs/space"
	"github.com/treacle-test/treacle/internal/agent/power"
	"github.com/treacle-test/treacle/internal/agent/rules"
)

// Options configure a mount.
type Options struct {
	// Rules are the faults to apply. They never apply to this process, to a process named
	// treacle-node, or to a container runtime that is setting a container up.
	Rules *rules.Set
	// Cache is the cache mode, by default page. A direct mount fails where the kernel cannot do it.
	Cache faults.Cache
	// Source is the mount's source field, which names its owner.
	Source string
	// Shared says that others use the real directory too. The kernel then caches no name or
	// attribute, where it otherwise keeps them for a second.
	Shared bool
	// Attached says that the mount comes and goes while its users run. It then has a [door.Door].
	Attached bool
	// SubPath is where root lies on the volume from which the rules' paths start.
	SubPath string
	// Power, if set, logs every change, so that the volume can lose power. After its next cut the mount refuses them all.
	Power *power.Log
}

// Server serves one mounted volume.
type Server struct {
	dir        string
	connection uint32
	fs         *filesystem
	door       *door.Door
	done       chan struct{}
}

// ErrNoPassthrough is what [Mount] lacks when it refuses the direct cache mode.
var ErrNoPassthrough = errors.New("FUSE passthrough: Linux 6.9 or later, and root on the host")

// Mount mounts the directory root at dir, in the calling thread's mount namespace, with the type
// fuse.treacle and root's ro, noexec, nosuid and nodev. It takes over root, which may be an O_PATH
// descriptor, and closes it on failure or when serving ends. It never accesses the new mount.
func Mount(dir string, root *os.File, o Options) (*Server, error) {
	defer root.Close()
	fs, err := newFilesystem(root, o)
	if err != nil {
		return nil, fmt.Errorf("open the volume %s: %w", root.Name(), err)
	}
	if err := fs.usePower(o); err != nil {
		fs.nodes.close()
		return nil, err
	}
	s := &Server{dir: dir, fs: fs, done: make(chan struct{})}
	tree, err := s.start(o)
	if err != nil {
		fs.nodes.close()
		return nil, fmt.Errorf("mount FUSE at %s: %w", dir, err)
	}
	// Until it is attached, this descriptor alone keeps the mount, and so the server, alive.
	defer unix.Close(tree)
	// A kernel that would allow passthrough gets as far as rejecting the descriptor.
	if _, errno := fs.kernel.RegisterBackingFd(&fuse.BackingMap{Fd: -1}); fs.direct() && errno != unix.EBADF {
		return nil, fmt.Errorf("the direct cache mode needs %w; use the page mode", ErrNoPassthrough)
	}
	if fs.uncached && fs.kernel.KernelSettings().Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP == 0 {
		return nil, errors.New("power loss in the direct cache mode needs Linux 6.6 or later; use the page mode")
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS); err != nil {
		return nil, fmt.Errorf("mount FUSE at %s: %w", dir, err)
	}
	return s, nil
}

// start makes a detached mount and serves it.
func (s *Server) start(o Options) (tree int, err error) {
	fs := s.fs
	var real unix.Statfs_t
	if err := unix.Fstatfs(fs.nodes.root.held.FD, &real); err != nil {
		return -1, err
	}
	if fs.conn.Device, err = unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return -1, fmt.Errorf("open /dev/fuse: %w; load the fuse module, and let this user read and write the device", err)
	}
	tree, s.connection, err = fusedev.NewMount(fs.conn.Device, cmp.Or(o.Source, "treacle"), real.Flags)
	if err != nil {
		unix.Close(fs.conn.Device)
		return -1, err
	}
	opts := fusedev.Options(fs.cache, real)
	if o.Power != nil {
		opts.ExtraCapabilities |= fuse.CAP_DIRECT_IO_ALLOW_MMAP
	}
	if fs.kernel, err = fuse.NewServer(fs, "/dev/fd/"+strconv.Itoa(fs.conn.Device), opts); err != nil {
		unix.Close(tree)
		return -1, err
	}
	fs.space = space.NewMeter(fs.nodes.root.held.FD, max(512, real.Bsize), fs.nodes)
	stopWatching := fs.rules.Watch(fs.rulesChanged)
	go fs.renewDrops(s.done)
	go fs.watchMappings(s.connection, s.done)
	fs.power = o.Power.Plug(fs.writeBack)
	front := s.front(o)
	leave := fds.Join(fds.Sharer{MakeRoom: fs.nodes.dropRecent, Fail: fs.notes.failure})
	go func() {
		fs.conn.Serve(front, fs.kernel, opts)
		stopWatching()
		leave()
		fs.power.Unplug()
		fs.close()
		close(s.done)
	}()
	return tree, nil
}

// Cache is the cache mode in use.
func (s *Server) Cache() faults.Cache {
	if s.fs.uncached {
		return faults.Direct
	}
	return s.fs.cache
}

// Findings is what the filesystem could not reach, and how it failed, so far. It can be called after serving ends.
func (s *Server) Findings() Findings {
	s.fs.eachHandle(s.fs.checkIdle)
	return s.fs.notes.read()
}

// Suspend exempts every new call from the rules, until it is called with false.
func (s *Server) Suspend(suspended bool) { s.fs.suspended.Store(suspended) }

// Connection is the mount's number under /sys/fs/fuse/connections.
func (s *Server) Connection() uint32 { return s.connection }

// Handles is the number of files and directories that are open on the mount. The kernel reports
// a close a moment after it happens.
func (s *Server) Handles() int { return s.fs.handles.count() }

// Done is closed when the last mount and open file have gone, and the real volume has been let go.
func (s *Server) Done() <-chan struct{} { return s.done }

// Detach unmounts the directory given to [Mount], in the calling thread's mount namespace. It does
// not wait: open files and copies of the mount are served until they go.
func (s *Server) Detach() error {
	if err := unix.Unmount(s.dir, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach %s: %w", s.dir, err)
	}
	return nil
}
