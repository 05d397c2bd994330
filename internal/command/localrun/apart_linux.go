package localrun

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// runApart is the front for a program that goes on afterwards. It leaves the program's signals, children
// and descriptors alone, and gives the run a process group of its own. The stage is the warden or the binder.
func runApart(ctx context.Context, stage string, p plan, s surroundings) (Result, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Result{}, fmt.Errorf("socketpair: %w", err)
	}
	socket := os.NewFile(uintptr(pair[0]), stage)
	defer socket.Close()
	theirs := os.NewFile(uintptr(pair[1]), "front")

	const firstExtraFile = 3
	first := stageCommand(stage, firstExtraFile, namespaces(), p.Command)
	first.SysProcAttr.Setpgid = true
	first.ExtraFiles = []*os.File{theirs}
	first.Env = s.env
	first.Stdin = s.stdin
	first.Stdout = s.stdout
	first.Stderr = s.stderr
	first.WaitDelay = time.Second // for a pipe that the command gave to a process outside its tree
	err = first.Start()
	theirs.Close()
	if err != nil {
		return Result{}, errNamespace(err)
	}

	_ = json.NewEncoder(socket).Encode(p) // a dead keeper ends the answers
	answers := readAnswers(socket)
	var a answer
	var alive bool
	select {
	case a, alive = <-answers:
	case <-ctx.Done():
		_ = unix.Shutdown(pair[0], unix.SHUT_WR) // the keeper takes this for the front's death, and can still answer
		a, alive = <-answers
	}
	_ = first.Wait() // the answer says how the run went
	switch {
	case !alive:
		return Result{}, fmt.Errorf("the process that served %s died, so the command was killed", p.Dir)
	case a.Error != "":
		return a.Result, errors.New(a.Error)
	}
	return a.Result, nil
}
