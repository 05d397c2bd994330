package ptrace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// WorkingDirectory stands for the working directory in [Swap.FD].
const WorkingDirectory = unix.AT_FDCWD

// SpareDescriptors is how many free descriptors a process needs for [Caller.Replace].
const SpareDescriptors = 3

// The layout of the page that a swap maps in the process.
const (
	pairAt, headerAt, controlAt = 0, 64, 128
	pageSize                    = 4096
	maxRights                   = 253 // the kernel's limit for one message
)

// Swap replaces one descriptor of a process with an open file of ours.
type Swap struct {
	FD          int
	CloseOnExec bool
	With        int
}

// Replace makes the swaps in order, and returns how many it made. It opens nothing in the process's
// name, so the process needs no permission for the files. spare is how many more descriptors it may have.
func (c *Caller) Replace(swaps []Swap, spare int) (done int, err error) {
	page, err := c.Call(unix.SYS_MMAP, 0, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, ^uintptr(0), 0)
	if err != nil {
		return 0, os.NewSyscallError("mmap", err)
	}
	defer func() {
		_, unmapped := c.Call(unix.SYS_MUNMAP, page, pageSize)
		err = errors.Join(err, unmapped)
	}()
	if _, err := c.Call(unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0, page+pairAt); err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	pair, err := c.readInts(page+pairAt, 2)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, c.close(pair)) }()
	socket, err := Copy(c.thread.pid, pair[0])
	if err != nil {
		return 0, err
	}
	defer unix.Close(socket)
	for batch := range slices.Chunk(swaps, max(1, min(maxRights, spare-len(pair)))) {
		received, err := c.pass(socket, pair[1], page, batch)
		for i := 0; err == nil && i < len(batch); i++ {
			if err = c.install(batch[i], received[i]); err == nil {
				done++
			}
		}
		if err := errors.Join(err, c.close(received)); err != nil {
			return done, err
		}
	}
	return done, nil
}

// pass sends the files over the socket and has the process receive them. It returns their numbers there.
func (c *Caller) pass(ours, theirs int, page uintptr, batch []Swap) ([]int, error) {
	files := make([]int, len(batch))
	for i, s := range batch {
		files[i] = s.With
	}
	rights := unix.UnixRights(files...)
	if err := unix.Sendmsg(ours, nil, rights, nil, unix.MSG_DONTWAIT); err != nil {
		return nil, os.NewSyscallError("sendmsg", err)
	}
	message := make([]byte, controlAt-headerAt+len(rights)) // a msghdr with only msg_control and msg_controllen
	binary.NativeEndian.PutUint64(message[32:], uint64(page+controlAt))
	binary.NativeEndian.PutUint64(message[40:], uint64(len(rights)))
	if err := c.write(page+headerAt, message); err != nil {
		return nil, err
	}
	if _, err := c.Call(unix.SYS_RECVMSG, uintptr(theirs), page+headerAt, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT); err != nil {
		return nil, os.NewSyscallError("recvmsg", err)
	}
	control, err := c.readInts(page+controlAt, len(rights)/4)
	if err != nil {
		return nil, err
	}
	received := control[unix.SizeofCmsghdr/4 : max(control[0], unix.SizeofCmsghdr)/4]
	if len(received) < len(batch) {
		return received, fmt.Errorf("only %d of %d files arrived: its descriptor table is full, or a security module forbids them", len(received), len(batch))
	}
	return received, nil
}

func (c *Caller) install(s Swap, received int) error {
	if s.FD == WorkingDirectory {
		_, err := c.Call(unix.SYS_FCHDIR, uintptr(received))
		return os.NewSyscallError("fchdir", err)
	}
	var flags uintptr
	if s.CloseOnExec {
		flags = unix.O_CLOEXEC
	}
	_, err := c.Call(unix.SYS_DUP3, uintptr(received), uintptr(s.FD), flags)
	return os.NewSyscallError("dup3", err)
}

// close closes rising descriptors, with one call for each run of them.
func (c *Caller) close(fds []int) error {
	for len(fds) > 0 {
		n := 1
		for n < len(fds) && fds[n] == fds[0]+n {
			n++
		}
		if _, err := c.Call(unix.SYS_CLOSE_RANGE, uintptr(fds[0]), uintptr(fds[n-1]), 0); err != nil {
			return os.NewSyscallError("close_range", err)
		}
		fds = fds[n:]
	}
	return nil
}

func (c *Caller) readInts(addr uintptr, n int) ([]int, error) {
	raw := make([]byte, 4*n)
	if err := c.read(addr, raw); err != nil {
		return nil, err
	}
	ints := make([]int, n)
	for i := range ints {
		ints[i] = int(int32(binary.NativeEndian.Uint32(raw[4*i:])))
	}
	return ints, nil
}

// Copy returns a descriptor of ours for the open file behind another process's descriptor.
func Copy(pid, fd int) (int, error) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1, os.NewSyscallError("pidfd_open", err)
	}
	defer unix.Close(process)
	ours, err := unix.PidfdGetfd(process, fd, 0)
	return ours, os.NewSyscallError("pidfd_getfd", err)
}
