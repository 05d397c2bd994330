package localrun

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/agent/rules"
)

const (
	// leftoverGrace is how long processes that outlive the command have between SIGTERM and SIGKILL.
	leftoverGrace = 2 * time.Second
	// drainBudget is how long the last closes have to reach the server.
	drainBudget = 2 * time.Second
)

// keep is the keeper's main function.
func keep(front *os.File) int {
	runtime.LockOSThread() // the command is killed when the thread that started it ends
	own := catchSignals()
	receive := json.NewDecoder(front)
	var p plan
	if err := receive.Decode(&p); err != nil {
		return Failed
	}
	p.Command = os.Args[2:]
	forwarded := make(chan syscall.Signal)
	go func() {
		defer close(forwarded)
		for s := syscall.Signal(0); receive.Decode(&s) == nil; {
			_ = json.NewEncoder(front).Encode(answer{Heard: true}) // the next read notices a dead front
			forwarded <- s
		}
	}()
	a := answer{Result: Result{Dir: p.Dir, Seed: p.Seed, Faults: []FaultResult{}}}
	if err := serve(p, &a.Result, forwarded, own); err != nil {
		a.Error = err.Error()
	}
	if json.NewEncoder(front).Encode(a) != nil {
		return Failed
	}
	return 0
}

func serve(p plan, result *Result, forwarded <-chan syscall.Signal, own <-chan os.Signal) error {
	k := keeper{plan: p, set: rules.NewSet()}
	k.outage = newOutage(p, k.set)
	// The working directory that was inherited may be the real one, beneath the mount.
	if inherited, _ := unix.Getwd(); p.WorkDir == "" && strings.HasPrefix(inherited+"/", p.Dir+"/") {
		k.WorkDir = inherited
	}
	server, err := k.mount()
	if err != nil {
		return err
	}
	result.Cache = server.Cache()
	runErr := k.run(result, forwarded, own)

	k.outage.strike()
	k.set.Clear()
	if leftovers := endDescendants(leftoverGrace, nil); k.outage == nil {
		result.Leftovers = leftovers
	}
	reapAll()
	result.NeverStarted = k.cue != nil && !k.cue.given()
	if k.cue != nil {
		k.cue.flush()
	}
	_ = server.Detach() // the namespace ends with this process in any case
	select {
	case <-server.Done():
	case <-time.After(drainBudget):
	}
	result.Findings = server.Findings()
	result.PowerLoss, err = k.outage.rollBack()
	return errors.Join(runErr, err)
}

// keeper is the state of the process that serves the mount.
type keeper struct {
	plan
	set     *rules.Set
	outage  *outage
	cue     *cue     // nil if the faults begin at once
	devices []uint64 // of the real directory and of the mount
}

// startLauncher returns when the launcher has found the command, and has only exec left to do.
func (k *keeper) startLauncher(started func(*os.Process)) (*os.Process, *os.File, error) {
	var syncs string
	if k.outage != nil {
		syncs = reportSyncs
	}
	launcher, socket, err := startStage(launcherName, &unix.SysProcAttr{Pdeathsig: unix.SIGKILL}, append([]string{syncs, k.WorkDir}, k.Command...), k.startWatched)
	if err != nil {
		return nil, nil, fmt.Errorf("start the command: %w", err)
	}
	started(launcher.Process)
	if listener, sent := awaitReady(socket); sent {
		k.outage.log.SeesSyncs()
		go honourSyncs(listener, k.outage.log, k.devices)
	}
	return launcher.Process, socket, nil
}

func (k *keeper) startWatched(launcher *exec.Cmd) error {
	if k.StartAfter == "" {
		return launcher.Start()
	}
	cue, started, err := watchOutput(launcher, k.StartAfter)
	if err != nil {
		return err
	}
	defer started()
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a reader that goes must not end this process
	k.cue = cue
	k.set.StartWhen(cue.given)
	return launcher.Start()
}

// awaitReady reads the launcher's first byte, and returns the descriptor that came with it.
func awaitReady(launcher *os.File) (fd int, sent bool) {
	control := make([]byte, unix.CmsgSpace(4))
	for {
		_, n, _, _, err := unix.Recvmsg(int(launcher.Fd()), make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
			if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
				return fds[0], true
			}
		}
		return -1, false
	}
}

// run runs the command under the faults, until it ends.
func (k *keeper) run(result *Result, forwarded <-chan syscall.Signal, own <-chan os.Signal) error {
	if err := adoptOrphans(); err != nil {
		return err
	}
	launcher, socket, err := k.startLauncher(func(launcher *os.Process) { go relay(launcher, forwarded, own, k.set) })
	if err != nil {
		return err
	}
	defer socket.Close()
	for i, f := range k.Faults {
		if err := k.set.Put(strconv.Itoa(i), f, k.Seed+int64(i)); err != nil {
			return err
		}
	}
	_, _ = socket.Write([]byte{0})
	failure, _ := io.ReadAll(socket)
	if result.ExitCode, err = reapUntil(launcher.Pid); err != nil {
		return err
	}
	k.outage.strike() // before the end of a fault lets a leftover's fsync through
	if len(failure) > 0 {
		return errors.New(string(failure))
	}
	for i, f := range k.Faults {
		stats := k.set.Remove(strconv.Itoa(i))
		result.Matched += stats.Matched
		result.Hits += stats.Hits
		result.Faults = append(result.Faults, FaultResult{Name: f.Name, Spec: f.String(), MayMiss: f.MayMiss, Stats: stats})
	}
	return nil
}

func (k *keeper) mount() (*faultfs.Server, error) {
	if err := keepMountsHere(); err != nil {
		return nil, err
	}
	root, err := os.OpenFile(cmp.Or(k.Store, k.Dir), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	real, _ := deviceOf(root.Name()) // it has just been opened
	server, err := faultfs.Mount(k.Dir, root, faultfs.Options{Rules: k.set, Cache: k.Cache, Power: k.outage.undoLog(), Source: "treacle:exec-" + strconv.Itoa(os.Getpid())})
	if err != nil {
		return nil, err
	}
	const minorBits = 20
	k.devices = []uint64{real, unix.Mkdev(server.Connection()>>minorBits, server.Connection()&(1<<minorBits-1))}
	return server, nil
}

// reapUntil collects orphans until a child ends, and returns its exit code as a shell would.
func reapUntil(command int) (int, error) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, fmt.Errorf("wait for the command: %w", err)
		case pid == command && status.Signaled():
			return signalBase + int(status.Signal()), nil
		case pid == command:
			return status.ExitStatus(), nil
		}
	}
}
