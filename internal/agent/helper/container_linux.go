package helper

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/protocol"
)

// Resolve follows a path's symlinks inside a running container. The part that does not exist yet is
// kept as written, and so is the whole path if the container has exited.
func Resolve(lookup protocol.Lookup) (string, error) {
	resolved := lookup.Path
	pid := firstProcess(lookup.ContainerID)
	if pid == 0 {
		return resolved, nil
	}
	err := mounts.InProcess(pid, func() error {
		for dir, rest := lookup.Path, ""; dir != "/"; dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
			if target, err := filepath.EvalSymlinks(dir); err == nil {
				resolved = filepath.Join(target, rest)
				break
			}
		}
		return nil
	})
	if err != nil && !slices.Contains(containerPIDs(lookup.ContainerID), pid) {
		return lookup.Path, nil
	}
	return resolved, err
}

// Kill sends SIGKILL to every process of these containers.
func Kill(containers []string) error { return signalContainers(containers, unix.SIGKILL) }

func signalContainers(containers []string, signal unix.Signal) error {
	for _, id := range containers {
		for _, pid := range containerPIDs(id) {
			if err := unix.Kill(pid, signal); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("signalling process %d: %w", pid, err)
			}
		}
	}
	return nil
}

// containerPIDs lists the live processes in a container's cgroup, in order, whatever the runtime.
func containerPIDs(id string) []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || id == "" {
			continue
		}
		cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
		if _, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)); err == nil && inContainer(string(cgroups), id) {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// inContainer reads a process's cgroup file. CRI-O gives each container's monitor, conmon, a cgroup of its own
// whose name has the same id. conmon runs in the node's mount namespace, and must outlive the container to report its end.
func inContainer(cgroups, id string) bool {
	return strings.Contains(cgroups, id) && !strings.Contains(cgroups, "-conmon-"+id)
}

// firstProcess finds the oldest process of a container, or else 0.
func firstProcess(id string) (first int) {
	oldest := uint64(math.MaxUint64)
	for _, pid := range containerPIDs(id) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		const startTime = 19 // counted from the field after the name
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > startTime {
			if started, _ := strconv.ParseUint(string(fields[startTime]), 10, 64); started < oldest {
				first = pid
				oldest = started
			}
		}
	}
	return first
}
