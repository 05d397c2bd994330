package localrun

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// init takes over, and never returns, if this process is one of a run's later processes. So any
// program that imports this package can run trials, and the stages skip the initialisation of most others.
func init() {
	stage := map[string]func(*os.File) int{wardenName: ward, keeperName: keep, launcherName: launch, binderName: bind}[os.Args[0]]
	if stage == nil || len(os.Args) < 2 {
		return
	}
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		return
	}
	unix.CloseOnExec(fd)
	unix.Exit(stage(os.NewFile(uintptr(fd), "parent"))) // under the race detector, os.Exit would sleep for a second
}

// startStage starts this executable again, and returns a socket to it. The socket keeps its number,
// so that any descriptors that the user passed reach the command under theirs.
func startStage(name string, attr *unix.SysProcAttr, args []string, start func(*exec.Cmd) error) (*exec.Cmd, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	defer unix.Close(pair[1])
	unix.CloseOnExec(pair[0])
	cmd := stageCommand(name, pair[1], attr, args)
	if err := start(cmd); err != nil {
		unix.Close(pair[0])
		return nil, nil, err
	}
	return cmd, os.NewFile(uintptr(pair[0]), name), nil
}

func stageCommand(name string, socket int, attr *unix.SysProcAttr, args []string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{name, strconv.Itoa(socket)}, args...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: attr,
	}
}
