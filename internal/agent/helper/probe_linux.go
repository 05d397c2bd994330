package helper

import (
	"context"
	"fmt"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/protocol"
)

// Probe makes the kind of mount that attaching needs, where no other process sees it, and takes it away again.
// A kernel's version does not settle this: passthrough can be left out of a new kernel, or added to an old one.
func Probe(context.Context, protocol.None) (protocol.Probed, error) {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // The thread and its mount namespace end with the goroutine.
		done <- tryDirectMount()
	}()
	if err := <-done; err != nil {
		// Attaching has no page mode to fall back on.
		return protocol.Probed{Obstacle: strings.TrimSuffix(err.Error(), "; use the page mode")}, nil
	}
	return protocol.Probed{}, nil
}

func tryDirectMount() error {
	const stage = "/run"
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	}
	if err == nil {
		err = unix.Mount("tmpfs", stage, "tmpfs", 0, "")
	}
	if err != nil {
		return fmt.Errorf("making a private mount: %w", err)
	}
	root, err := mounts.OpenPath(stage)
	if err != nil {
		return err
	}
	server, err := faultfs.Mount(stage, root, faultfs.Options{Rules: rules.NewSet(), Cache: faults.Direct, Shared: true})
	if err != nil {
		return err
	}
	return server.Detach()
}
