package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// RunInOwnMounts runs a test binary in a mount namespace of its own, and returns the exit code for TestMain.
// The binary is killed if this process dies.
func RunInOwnMounts(tests *exec.Cmd) int {
	tests.Stdout = os.Stdout
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := tests.Start(); err != nil {
		fmt.Println("the tests need root, for a mount namespace of their own:", err)
		return 1
	}
	if err := tests.Wait(); err != nil {
		fmt.Println("the tests:", err)
		return 1
	}
	return 0
}
