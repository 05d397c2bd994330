package helper

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/faultfs/threads"
)

// pause holds the processes of one container stopped.
//
// It uses SIGSTOP and not the freezer. Under cgroup v1, the freezer never finishes with a thread that waits in a
// fault, and a frozen process cannot be killed, so its pod could not be deleted.
type pause struct {
	holders int // The lock of the grips guards this.
	release chan struct{}
	inForce chan struct{} // It is closed when the processes have been stopped, or when the container turns out to be starting.
	ended   chan struct{}
	stopped atomic.Int64
}

func startPause(container string) *pause {
	p := &pause{release: make(chan struct{}), inForce: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		pidfds := p.stopAll(container)
		<-p.release
		for _, fd := range pidfds {
			_ = unix.PidfdSendSignal(fd, unix.SIGCONT, nil, 0) // It may have been killed.
			unix.Close(fd)
		}
	}()
	<-p.inForce
	return p
}

// stopAll looks again until it finds no new process, since one may have been forking. It leaves alone what was stopped already.
func (p *pause) stopAll(container string) (pidfds []int) {
	answer := sync.OnceFunc(func() { close(p.inForce) })
	defer answer()
	seen := map[int]bool{}
	for quiet := 0; quiet < 2; quiet++ {
		// Until the runtime's process has become the workload, the others are its hooks, and it waits for them.
		first := firstProcess(container)
		pids := containerPIDs(container)
		if isRuntime(first) {
			pids = nil
			quiet = 0
			answer()
		}
		for _, pid := range pids {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
			if seen[pid] || isRuntime(pid) || bytes.Contains(stat, []byte(") T ")) {
				continue
			}
			seen[pid] = true
			quiet = 0
			if fd, err := unix.PidfdOpen(pid, 0); err == nil {
				pidfds = append(pidfds, fd)
				if unix.PidfdSendSignal(fd, unix.SIGSTOP, nil, 0) == nil {
					p.stopped.Add(1)
				}
			}
		}
		select {
		case <-p.release:
			return pidfds
		case <-time.After(2 * time.Millisecond):
		}
	}
	return pidfds
}

// isRuntime reports whether a process is runc or crun, which has yet to become the container's command.
func isRuntime(pid int) bool {
	comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	name := strings.TrimSuffix(string(comm), "\n")
	if _, err := strconv.Atoi(name); err != nil {
		return threads.IsRuntimeName(name)
	}
	// crun runs itself again from a descriptor, and before Linux 6.14 it then has that number for a name.
	// Only such a process's arguments are read, since reading them can wait for a thread that is in a fault.
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	program, _, _ := strings.Cut(string(arguments), "\x00")
	return filepath.Base(program) == "crun"
}

func (p *pause) end() {
	close(p.release)
	<-p.ended
}
