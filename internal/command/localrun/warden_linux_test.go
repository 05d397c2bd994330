package localrun

import (
	"bytes"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

// family is a run whose command exits with 7 on SIGTERM, and has a child and a daemon.
type family struct {
	front          *exec.Cmd
	log            *bytes.Buffer
	warden, keeper int
	workload       []int
}

func statusField(pid int, name string) string {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut(string(status), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func startFamily(t *testing.T) family {
	const script = `trap 'exit 7' TERM; sleep 100 & child=$!; setsid sh -c "echo $PPID $$ $child \$\$; exec sleep 100" & wait`
	f := family{front: command(t, t.TempDir(), "sh", "-c", script), log: new(bytes.Buffer)}
	f.front.Stderr = f.log
	f.front.WaitDelay = time.Second // a process that a failure leaves behind keeps the log open
	for field := range strings.FieldsSeq(running(t, f.front)()) {
		pid, err := strconv.Atoi(field)
		insist.OK(t, err)
		f.workload = append(f.workload, pid)
	}
	f.keeper = f.workload[0]
	f.workload = f.workload[1:]
	f.warden, _ = strconv.Atoi(statusField(f.keeper, "PPid"))
	return f
}

func stop(t *testing.T, pid int) {
	insist.OK(t, unix.Kill(pid, unix.SIGSTOP))
	insist.Within(t, patience, "the process to stop", func() bool { return strings.HasPrefix(statusField(pid, "State"), "T") })
}

// awaitEnd waits for every process of the run to end, and returns the front's exit code.
func (f family) awaitEnd(t *testing.T) int {
	t.Helper()
	for _, pid := range append(f.workload, f.keeper, f.warden, f.front.Process.Pid) {
		insist.Within(t, patience, "process "+strconv.Itoa(pid)+" to end", func() bool {
			state := statusField(pid, "State")
			return state == "" || state[0] == 'Z'
		})
	}
	_ = f.front.Wait()
	return f.front.ProcessState.ExitCode()
}

func TestStoppedKeeperStillPassesOnSIGTERM(t *testing.T) {
	t.Parallel()
	f := startFamily(t)
	stop(t, f.keeper)
	stop(t, f.warden)
	insist.OK(t, f.front.Process.Signal(unix.SIGTERM))
	if code := f.awaitEnd(t); code != 7 {
		t.Errorf("got %d, want the handler's code, 7: %s", code, f.log)
	}
}

// holdEveryThread returns once all of a process is stopped. A thread runs on for a moment after it is
// attached, and may start another: a keeper that is only partly held would still answer.
func holdEveryThread(pid int) error {
	attached := map[int]bool{}
	for wereStopped := false; ; time.Sleep(time.Millisecond) {
		tasks, err := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
		if err != nil {
			return err
		}
		stopped := true
		for _, task := range tasks {
			tid, _ := strconv.Atoi(task.Name())
			if !attached[tid] {
				attached[tid] = true
				stopped = false
				if err := unix.PtraceAttach(tid); err != nil {
					return err
				}
			}
			stopped = stopped && strings.HasPrefix(statusField(tid, "State"), "t")
		}
		if stopped && wereStopped { // This listing was made with none of them running.
			return nil
		}
		wereStopped = stopped
	}
}

// SIGCONT does nothing for a process that a debugger holds.
func TestKeeperThatCannotRunIsGivenUp(t *testing.T) {
	t.Parallel()
	f := startFamily(t)
	held := make(chan error)
	go func() {
		runtime.LockOSThread() // the tracer is this thread, which ends with the goroutine
		held <- holdEveryThread(f.keeper)
		for !strings.HasPrefix(statusField(f.keeper, "State"), "Z") && t.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	}()
	insist.OK(t, <-held)
	insist.OK(t, f.front.Process.Signal(unix.SIGTERM))
	if code := f.awaitEnd(t); code != Failed || !strings.Contains(f.log.String(), "did not react to SIGTERM within 5s") {
		t.Errorf("got %d: %s", code, f.log)
	}
}

func TestAnySurvivorEndsTheCommandsTree(t *testing.T) {
	t.Parallel()
	for name, pick := range map[string]func(f family, front int) (stopped, killed []int){
		"front and keeper":          func(f family, front int) (_, _ []int) { return []int{front, f.keeper}, []int{front, f.keeper} },
		"front and warden":          func(f family, front int) (_, _ []int) { return []int{front, f.warden}, []int{front, f.warden} },
		"warden and keeper":         func(f family, _ int) (_, _ []int) { return []int{f.warden, f.keeper}, []int{f.keeper, f.warden} },
		"the process group":         func(_ family, front int) (_, _ []int) { return nil, []int{-front} },
		"front of a stopped keeper": func(f family, front int) (_, _ []int) { return []int{f.keeper}, []int{front} },
	} {
		t.Run(name, func(t *testing.T) {
			f := startFamily(t)
			stopped, killed := pick(f, f.front.Process.Pid)
			for _, pid := range stopped { // so that neither victim sees the other die
				stop(t, pid)
			}
			for _, pid := range killed {
				_ = unix.Kill(pid, unix.SIGKILL) // a survivor may have been quicker
			}
			if f.awaitEnd(t) == 0 {
				t.Error("the run succeeded")
			}
		})
	}
}
