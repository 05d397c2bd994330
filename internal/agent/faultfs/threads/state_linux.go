package threads

import (
	"bytes"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The functions here read only a few files of /proc. Most others wait for a
// thread that is in exec, which may itself be waiting for the request at hand.

// IsTool reports whether a thread belongs to this process, to Treacle's helper or to a container runtime.
func (id *Identity) IsTool(tid uint32) bool {
	if unix.Tgkill(id.pid, int(tid), 0) == nil {
		return true
	}
	comm, _ := readProc(tid, "comm", make([]byte, 32))
	name := strings.TrimSuffix(string(comm), "\n")
	return name == "treacle-node" || IsRuntimeName(name)
}

// IsRuntimeName reports whether runc or crun has this name in a container, until it becomes the container's command.
func IsRuntimeName(name string) bool {
	return name == "crun" || name == "memfd:crun_clon" || strings.HasPrefix(name, "runc:[")
}

// Fate says whether a thread will go on.
type Fate int

// The fates.
const (
	Running Fate = iota
	Killed       // SIGKILL is pending
	Exiting      // or gone
)

// statusBuffers keep a thread's status off the stack, which would stay large for the rest of a wait.
var statusBuffers = sync.Pool{New: func() any { return new([8192]byte) }}

// FateOf returns a thread's fate.
func FateOf(tid uint32) Fate {
	buf := statusBuffers.Get().(*[8192]byte)
	defer statusBuffers.Put(buf)
	status, err := readProc(tid, "status", buf[:])
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return Exiting
	}
	for _, field := range []string{"SigPnd", "ShdPnd"} {
		if pending, _ := strconv.ParseUint(procField(status, field), 16, 64); pending&(1<<(unix.SIGKILL-1)) != 0 {
			return Killed
		}
	}
	// A thread that is exiting has given up its memory before it closes its files.
	if procField(status, "Threads") != "" && procField(status, "VmSize") == "" {
		return Exiting
	}
	return Running
}

// Traced reports whether a tracer has attached to a thread.
func Traced(tid uint32) bool {
	status, _ := readProc(tid, "status", make([]byte, 8192))
	tracer := procField(status, "TracerPid")
	return tracer != "" && tracer != "0"
}

// FinishedCalls changes whenever the thread returns from a read or a write. Where the kernel keeps
// no such count it is constant, and the shape alone decides.
func FinishedCalls(tid uint32) string {
	counts, _ := readProc(tid, "task/"+strconv.Itoa(int(tid))+"/io", make([]byte, 256))
	return procField(counts, "syscr") + " " + procField(counts, "syscw")
}

// InPageFault reports whether a thread that waits for a request is outside any system call.
func InPageFault(tid uint32) bool {
	for range 100 {
		state, _ := readProc(tid, "task/"+strconv.Itoa(int(tid))+"/syscall", make([]byte, 16))
		if !bytes.HasPrefix(state, []byte("running")) {
			return bytes.HasPrefix(state, []byte("-1 "))
		}
		time.Sleep(time.Millisecond) // it has sent the request, and is about to sleep
	}
	return false
}

func readProc(tid uint32, name string, buf []byte) ([]byte, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(int(tid))+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buf)
	return buf[:max(0, n)], err
}

// procField returns the value of a "name: value" line, other than the first, of a file in /proc.
func procField(text []byte, name string) string {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	value, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(bytes.TrimSpace(value))
}
