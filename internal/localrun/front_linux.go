package localrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// answer is the keeper's one message to the front. The front sends a plan, and then signals' numbers.
type answer struct {
	Result Result
	Error  string
}

// catchSignals returns the signals to pass on. One that the user had ignored, as nohup does, stays ignored.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

func front(p plan) (Result, error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	if err := adoptOrphans(); err != nil {
		return Result{}, err
	}
	inherited := descendants() // a shell that execs this program can leave it children
	keeper, socket, err := startStage(keeperName, namespaces(), p.Command...)
	if err != nil {
		return Result{}, fmt.Errorf("make a mount namespace: %w; run as root, or allow unprivileged user namespaces", err)
	}
	defer socket.Close()

	done := make(chan struct{})
	defer close(done)
	go func() {
		send := json.NewEncoder(socket)
		for err := send.Encode(p); err == nil; {
			select {
			case s := <-signals:
				err = send.Encode(s.(syscall.Signal))
			case <-done:
				return
			}
		}
	}()
	var a answer
	err = json.NewDecoder(socket).Decode(&a)
	died := keeper.Wait()
	if err != nil {
		endDescendants(0, inherited)
		reapAll()
		return Result{}, errors.Join(fmt.Errorf("the process that served %s died, so the command was killed", p.Dir), died)
	}
	if a.Error != "" {
		return a.Result, errors.New(a.Error)
	}
	return a.Result, nil
}

// keeperCapabilities let the keeper of a user who is not root mount, and then do what the kernel
// has allowed the command. They hold only within the new user namespace.
var keeperCapabilities = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_CHOWN}

func namespaces() *unix.SysProcAttr {
	attr := &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = keeperCapabilities
	}
	return attr
}
