package localrun

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// bind is the binder's main function. A [Check] has no filesystem to serve, so this one process does the
// work of the warden, the keeper and the launcher.
func bind(front *os.File) int {
	runtime.LockOSThread() // capabilities belong to a thread, and the command is killed when that thread ends
	catchSignals()         // those that the command sends to its process group
	var p plan
	if err := json.NewDecoder(front).Decode(&p); err != nil {
		return Failed
	}
	p.Command = os.Args[2:]
	var a answer
	var err error
	if a.Result.ExitCode, err = runBound(p, front); err != nil {
		a.Error = err.Error()
	}
	if json.NewEncoder(front).Encode(a) != nil {
		return Failed
	}
	return 0
}

// runBound runs the command with the store bound on the directory, until it ends or the front hangs up.
func runBound(p plan, front io.Reader) (exitCode int, err error) {
	if err := adoptOrphans(); err != nil {
		return Failed, err
	}
	if err := keepMountsHere(); err != nil {
		return Failed, err
	}
	if err := unix.Mount(p.Store, p.Dir, "", unix.MS_BIND, ""); err != nil {
		return Failed, fmt.Errorf("mount %s on %s: %w", p.Store, p.Dir, err)
	}
	exitCode, path, err := prepare(p.WorkDir, p.Command[0])
	if err != nil {
		return exitCode, err
	}
	command, err := os.StartProcess(path, p.Command, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return cannotRun, err
	}
	go func() {
		_, _ = io.Copy(io.Discard, front) // however it ends, the front has gone
		endDescendants(0, nil)
	}()
	exitCode, err = reapUntil(command.Pid)
	endDescendants(leftoverGrace, nil)
	reapAll()
	return exitCode, err
}
