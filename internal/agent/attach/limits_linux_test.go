package attach

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// serveWithin attaches from a server that may have so many descriptors. It returns what the server
// said, and a function that has it remove the attachment and returns what it says then.
func (p *python) serveWithin(limit int) (said string, remove func() string) {
	server := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"server", strconv.Itoa(p.pid), p.dir, p.journals},
		Env: append(os.Environ(), fmt.Sprint(limitVariable, "=", limit)),
	}
	in, _ := server.StdinPipe()
	out, _ := server.StdoutPipe()
	insist.OK(p, server.Start())
	p.Cleanup(func() { _ = server.Process.Kill(); _ = server.Wait() })
	lines := bufio.NewReader(out)
	said, _ = lines.ReadString('\n')
	return strings.TrimSpace(said), func() string {
		in.Close()
		rest, _ := io.ReadAll(lines)
		return strings.TrimSpace(string(rest))
	}
}

// hoarder opens many files, locks a few, and shares them all with a child that can move their positions.
const hoarder = `
hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]; resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
go, told = os.pipe(); heard, done = os.pipe()
def seeker():
    while os.read(go, 1): [os.lseek(f, 1, os.SEEK_CUR) for f in files]; os.write(done, b".")
def hoard(count):
    global files, child
    files = [create("f%d" % i) for i in range(count)]
    for f in files[::count // 10]: fcntl.flock(f, fcntl.LOCK_EX)
    child = fork(seeker)
def state():
    os.write(told, b"."); os.read(heard, 1)
    return {(wrapped(f), wrapped("/proc/%d/fd/%d" % (child, f)), os.lseek(f, 0, os.SEEK_CUR)) for f in files}`

func TestFilesBeyondHalfOfTheLimitMove(t *testing.T) {
	limit := testenv.Rounds(1500, 20000)
	for name, c := range map[string]struct{ before, during int }{"before": {before: limit * 3 / 4}, "during": {during: limit * 11 / 20}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			p := r.python(hoarder)
			table := r.mounts(p.pid)
			if c.before > 0 {
				p.do(fmt.Sprintf("hoard(%d)", c.before))
			}
			said, remove := p.serveWithin(limit)
			if said != "attached" {
				t.Fatal(said)
			}
			if c.during > 0 {
				p.do(fmt.Sprintf("hoard(%d)", c.during))
			}
			p.expect("state()", "{(True, True, 1)}")
			if said := remove(); said != "<nil>" {
				t.Fatal(said)
			}
			p.expect("state()", "{(False, False, 2)}")
			r.verifyUntouched(p.pid, table)
			for i, count := 0, c.before+c.during; i < count; i += count / 10 {
				if !r.locked(fmt.Sprint("f", i)) {
					t.Errorf("file %d has lost its lock", i)
				}
			}
		})
	}
}

func TestMoreFilesThanTheServerCanHoldAreRefusedBeforeAnyFreeze(t *testing.T) {
	r := newRig(t)
	p := r.python(hoarder + "\nhoard(500)")
	r.plant("attach/prepared", "fail") // the step before the freeze
	if said, _ := p.serveWithin(500); !strings.Contains(said, "cannot attach: the workload's open files would take 510 of Treacle's file descriptors") {
		t.Error(said)
	}
	insist.OK(t, os.Remove(filepath.Join(r.journals, "attach-prepared")))
	p.expect("state()", "{(False, False, 1)}")
}
