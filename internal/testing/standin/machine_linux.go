package standin

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

const (
	programsVar = "TREACLE_TEST_PROGRAMS"
	cgroups     = "/run/cgroup"
)

// Main runs a package's tests on a machine of their own: private pid, mount and cgroup namespaces,
// with an empty /run and /var/lib. A scan of everything then sees only what they planted, a repair
// can reach nothing else, and all of it ends with them. It first builds toda and the given packages.
func Main(m *testing.M, pkgs ...string) {
	code, err := 1, error(nil)
	if os.Getenv(programsVar) == "" {
		code, err = isolate(append(pkgs, TodaPackage))
	} else if err = furnish(); err == nil {
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "these tests need root, namespaces and cgroup v2:", err)
	}
	os.Exit(code)
}

func isolate(pkgs []string) (int, error) {
	var dir string
	for _, pkg := range pkgs {
		program, err := Build(pkg)
		if err != nil {
			return 1, err
		}
		dir = filepath.Dir(program)
	}
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), programsVar+"="+dir)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWCGROUP, Unshareflags: unix.CLONE_NEWNS}
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return 1, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

func furnish() error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set outside the tests' own namespaces", programsVar)
	}
	return errors.Join(
		unix.Mount("proc", "/proc", "proc", 0, ""),
		unix.Mount("tmpfs", "/run", "tmpfs", 0, ""),
		unix.Mount("tmpfs", "/var/lib", "tmpfs", 0, ""),
		os.Mkdir(cgroups, 0o755),
		unix.Mount("cgroup2", cgroups, "cgroup2", 0, ""),
	)
}

// Program is the path of a program that [Main] built.
func Program(name string) string { return filepath.Join(os.Getenv(programsVar), name) }

// Toda runs the stand-in in the mount namespace of pid, and returns the process that it leaves, or 0.
func Toda(t testing.TB, pid int, path, leave string) int {
	t.Helper()
	out, err := exec.Command(Program("toda"), "--pid", strconv.Itoa(pid), "--path", path, "--leave", leave).CombinedOutput()
	if err != nil {
		t.Fatalf("toda --leave %s: %v: %s", leave, err, out)
	}
	left, _ := strconv.Atoi(strings.TrimSpace(string(out)))
	if left != 0 {
		t.Cleanup(func() { Kill(left, unix.SIGKILL) })
	}
	return left
}

// Kill ends a process that the test started, and reaps it: under [Main], orphans are the test's children.
func Kill(pid int, signal unix.Signal) {
	if unix.Kill(pid, signal) == nil {
		for _, err := unix.Wait4(pid, nil, 0, nil); err == unix.EINTR; {
			_, err = unix.Wait4(pid, nil, 0, nil)
		}
	}
}

// Stop stops a child of the test, and waits until all its threads have stopped.
func Stop(t testing.TB, pid int) {
	t.Helper()
	insist.OK(t, unix.Kill(pid, unix.SIGSTOP))
	insist.Eventually(t, "the process to stop", func() bool {
		got, _ := unix.Wait4(pid, nil, unix.WUNTRACED|unix.WNOHANG, nil)
		return got == pid
	})
}

// Tmpfs mounts a fresh filesystem on a temporary directory.
func Tmpfs(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	insist.OK(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	t.Cleanup(func() { insist.OK(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}
