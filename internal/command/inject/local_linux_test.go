package inject

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report"
)

// workload writes to a file that it opened beforehand, in a private mount namespace, and runs the lines that it is sent.
type workload struct {
	Local
	in  io.Writer
	out *bufio.Reader
}

func start(t *testing.T, fault faults.Fault) workload {
	cmd := exec.Command(testenv.Program(t, "python3"), "-uc", `
import fcntl, mmap, os, select, sys, time
log = os.open("log", os.O_WRONLY | os.O_CREAT); print()
while True:
    try: os.write(log, b"x")
    except OSError: pass
    if select.select([0], [], [], 0.01)[0]: exec(input()); print()`)
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = t.TempDir(), os.Stderr, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	w := workload{Local{PID: cmd.Process.Pid, Dir: cmd.Dir + "/", Faults: []faults.Fault{fault}}, in, bufio.NewReader(out)}
	_, _ = w.out.ReadString('\n')
	return w
}

func (w workload) do(t *testing.T, code string) {
	fmt.Fprintln(w.in, code)
	if _, err := w.out.ReadString('\n'); err != nil {
		t.Errorf("the workload died in %s", code)
	}
}

// onHits is an output that acts when it is first shown hits.
type onHits struct {
	bytes.Buffer
	act func()
}

func (o *onHits) Write(line []byte) (int, error) {
	if o.act != nil && bytes.Contains(line, []byte("hits (+")) {
		o.act()
		o.act = nil
	}
	return o.Buffer.Write(line)
}

func (w workload) expect(ctx context.Context, t *testing.T, act func(), want report.Verdict, phrases ...string) {
	t.Helper()
	out := &onHits{act: act}
	if got := w.Run(ctx, out); got != want {
		t.Errorf("the verdict is %s, want %s:\n%s", got, want, out)
	}
	for _, phrase := range phrases {
		if !strings.Contains(out.String(), phrase) {
			t.Errorf("no %q in:\n%s", phrase, out)
		}
	}
}

func (w workload) mountLine() string {
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", w.PID))
	for line := range strings.Lines(string(table)) {
		if strings.Contains(line, strings.TrimSuffix(w.Dir, "/")) {
			return line
		}
	}
	return ""
}

// process finds, by its id, the server or the keeper that this test's run started.
func (w workload) process(t *testing.T, name string) int {
	_, id, _ := strings.Cut(w.mountLine(), " treacle:")
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if argv, _ := os.ReadFile("/proc/" + e.Name() + "/cmdline"); bytes.HasPrefix(argv, []byte(name)) && bytes.Contains(argv, []byte(strings.Fields(id)[0])) {
			pid, _ := strconv.Atoi(e.Name())
			return pid
		}
	}
	t.Fatal("no " + name)
	return 0
}

var slow = faults.Fault{Delay: 5 * time.Millisecond}

func TestEndsOnItsDuration(t *testing.T) {
	t.Parallel()
	w := start(t, faults.Fault{Delay: 5 * time.Millisecond, For: 2 * time.Second})
	w.Faults[0].Path = w.Dir + "log"
	w.expect(t.Context(), t, nil, report.Passed, "on for 2s", "matching calls, delayed by", "nothing is left")
}

func TestEndsOnInterrupt(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	start(t, faults.Fault{Hold: true}).expect(ctx, t, interrupt, report.Passed, "on until Ctrl-C", "1 hit of 1 matching call")
}

func TestNoHitsFails(t *testing.T) {
	t.Parallel()
	w := start(t, faults.Fault{Delay: time.Millisecond, Ops: faults.Fsync, For: time.Second})
	w.expect(t.Context(), t, nil, report.Failed, "hit nothing", "log")
	w.Faults[0].MayMiss = true
	w.expect(t.Context(), t, nil, report.Passed, "not checked: a fault that may miss hit nothing: delay 1ms on fsync")
}

func TestBadInputIsRefused(t *testing.T) {
	t.Parallel()
	w := start(t, slow)
	w.Faults[0].Path = "/elsewhere"
	w.expect(t.Context(), t, nil, report.Refused, "is outside")
	w.Faults[0].Path, w.Dir = "", w.Dir+"none"
	w.expect(t.Context(), t, nil, report.Refused, "has no directory")
}

func TestMappingsStandBesideTheVerdict(t *testing.T) {
	t.Parallel()
	const mapFile = `f = os.open("%s", os.O_RDWR | os.O_CREAT); os.ftruncate(f, 4096); %[1]s = mmap.mmap(f, 0); os.close(f)`
	w := start(t, slow)
	w.do(t, fmt.Sprintf(mapFile, "before"))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	w.expect(ctx, t, func() {
		w.do(t, fmt.Sprintf(mapFile, "during")+`; time.sleep(0.02); during[0] = 1; during.flush(); during.close()`)
		interrupt()
	}, report.Passed, "not checked: not covered: before: mapped into memory", `not checked: "during"`, "nothing is left (2 things not checked)")
}

func TestDrainingIsDirtyAndOutlivesTheCommand(t *testing.T) {
	t.Parallel()
	w := start(t, slow)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var server int
	w.expect(ctx, t, func() {
		server = w.process(t, serverName)
		w.do(t, `held = os.open("held", os.O_RDWR | os.O_CREAT); fcntl.lockf(held, fcntl.LOCK_EX)`)
		interrupt()
	}, report.Dirty, "is draining", "held: takes POSIX locks", "process treacle-inject is left")
	w.do(t, `os.write(held, b"still served"); os.close(held)`)
	if _, err := syscall.Wait4(server, nil, 0, nil); err != nil {
		t.Fatal(err)
	}
}

func TestKilledHelperIsBroken(t *testing.T) {
	t.Parallel()
	for _, victims := range [][]string{{serverName}, {"treacle-attach"}, {serverName, "treacle-attach"}} {
		w := start(t, slow)
		w.expect(t.Context(), t, func() {
			var pids []int
			for _, name := range victims {
				pids = append(pids, w.process(t, name))
			}
			for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} { // so that neither outlives the other
				for _, pid := range pids {
					_ = syscall.Kill(pid, signal)
				}
			}
		}, report.Broken, "died")
		if line := w.mountLine(); line != "" {
			t.Errorf("left after killing %v: %s", victims, line)
		}
		w.do(t, `os.write(log, b"repaired")`)
	}
}

func TestFaultEndsWithTheCommand(t *testing.T) {
	t.Parallel()
	w := start(t, faults.Fault{Hold: true})
	s, err := startServer()
	if err != nil {
		t.Fatal(err)
	}
	if r, err := s.ask(request{Attach: &w.Local}); err != nil || w.mountLine() == "" {
		t.Fatalf("not attached: %v, %v", r, err)
	}
	s.in.Close() // as the command's death would
	s.awaitExit()
	if line := w.mountLine(); line != "" {
		t.Errorf("left: %s", line)
	}
	w.do(t, `os.write(log, b"not held")`)
}

func TestEndsWithTheWorkload(t *testing.T) {
	t.Parallel()
	w := start(t, slow)
	w.expect(t.Context(), t, func() { _ = syscall.Kill(w.PID, syscall.SIGKILL) }, report.Passed, "the workload ended")
}
