package attach

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

var steps = []string{
	"attach/prepared", "attach/frozen", "attach/mounted", "attach/locks", "attach/borrowed", "attach/process", "attach/swapped",
	"remove/prepared", "remove/frozen", "remove/sealed", "remove/unmounted", "remove/locks", "remove/borrowed", "remove/process", "remove/swapped",
}

// ledger is two processes with a locked file, to which one writes numbered records.
func (r rig) ledger() *python {
	p := r.python(`
f = create("ledger"); fcntl.flock(f, fcntl.LOCK_EX)
child = fork()
def record(n): os.write(f, b"%07d\n" % n); os.fdatasync(f)
writer = Repeat(record)`)
	p.expect("writer.advance()", "None")
	return p
}

// verifyLedger checks that both processes are back on the real file, and that it has every acknowledged record.
func (p *python) verifyLedger(table string) {
	p.Helper()
	p.expect(`[wrapped(x) for x in (f, ".", "/proc/%d/fd/%d" % (child, f), "/proc/%d/cwd" % child)]`, "[False, False, False, False]")
	p.verifyUntouched(p.pid, table)
	if !p.locked("ledger") {
		p.Error("the lock was lost")
	}
	count, _ := strconv.Atoi(p.do("writer.finish()"))
	var want strings.Builder
	for n := range count {
		fmt.Fprintf(&want, "%07d\n", n)
	}
	if got, _ := os.ReadFile(filepath.Join(p.dir, "ledger")); count == 0 || !strings.HasPrefix(string(got), want.String()) {
		p.Errorf("%d records were acknowledged, and the file holds:\n%s", count, got)
	}
}

func TestFailureAtEachStepRollsBack(t *testing.T) {
	for _, step := range steps {
		t.Run(step, func(t *testing.T) {
			r := newRig(t)
			p := r.ledger()
			table := r.mounts(p.pid)
			r.plant(step, "fail")
			a, err := Start(t.Context(), p.pid, r.dir, rules.NewSet(), r.options())
			if strings.HasPrefix(step, "remove/") {
				insist.OK(t, err)
				insist.OK(t, a.Remove(t.Context())) // its next sweep succeeds
			} else if a != nil || err == nil || !strings.Contains(err.Error(), "planted failure") {
				t.Fatalf("got %v, %v", a, err)
			}
			p.expect("writer.advance()", "None")
			p.verifyLedger(table)
		})
	}
}

func TestKeeperKilledAtEachStep(t *testing.T) {
	for _, step := range append(steps, "idle") {
		t.Run(step, func(t *testing.T) {
			r := newRig(t)
			p := r.ledger()
			table := r.mounts(p.pid)
			if step != "idle" {
				r.plant(step, "keeper")
			}
			a, err := Start(t.Context(), p.pid, r.dir, rules.NewSet(), r.options())
			if step == "idle" {
				insist.OK(t, err)
				insist.OK(t, a.keeper.cmd.Process.Kill())
				<-a.Broken()
			}
			if err == nil {
				err = a.Remove(t.Context())
			}
			if !errors.Is(err, errKeeperLost) {
				t.Fatalf("got %v, want the keeper's death", err)
			}
			p.expect("writer.advance()", "None") // the server lived, so the workload saw nothing
			p.verifyLedger(table)
		})
	}
}

func TestServerKilledAtEachStep(t *testing.T) {
	for _, victim := range []string{"server", "both"} {
		for _, step := range steps {
			t.Run(victim+"/"+step, func(t *testing.T) {
				r := newRig(t)
				p := r.ledger()
				table := r.mounts(p.pid)
				r.plant(step, victim)
				server := &exec.Cmd{Path: "/proc/self/exe", Args: []string{"server", strconv.Itoa(p.pid), r.dir, r.journals}, Stdin: strings.NewReader("\n")}
				if out, err := server.Output(); err == nil || !strings.Contains(err.Error(), "killed") {
					t.Fatalf("the server was not killed: %s, %v", out, err)
				}
				if victim == "both" {
					p.expect("1 + 1", "2") // it runs with nobody's help
					var orphans []Orphan
					insist.Eventually(t, "an orphan", func() bool { orphans, _ = Orphans(r.journals); return len(orphans) == 1 })
					_, err := Repair(t.Context(), orphans[0].Journal)
					insist.OK(t, err)
				}
				insist.Eventually(t, "the journal to go", func() bool { left, _ := os.ReadDir(r.journals); return len(left) == 0 })
				p.verifyLedger(table)
			})
		}
	}
}

func TestRepairLeavesALiveAttachmentAloneAndTheKeeperRepairsADeadOne(t *testing.T) {
	r := newRig(t)
	p := r.ledger()
	table := r.mounts(p.pid)
	server := &exec.Cmd{Path: "/proc/self/exe", Args: []string{"server", strconv.Itoa(p.pid), r.dir, r.journals}}
	_, _ = server.StdinPipe()
	out, _ := server.StdoutPipe()
	insist.OK(t, server.Start())
	defer func() { _ = server.Process.Kill(); _ = server.Wait() }()
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "attached\n" {
		t.Fatal(line)
	}
	if orphans, err := Orphans(r.journals); len(orphans) > 0 || err != nil {
		t.Fatalf("got %v, %v", orphans, err)
	}
	journals, _ := filepath.Glob(filepath.Join(r.journals, journalPattern))
	_, err := Repair(t.Context(), journals[0])
	insist.OK(t, err)
	p.expect("writer.advance(), wrapped(f)", "(None, True)")
	insist.OK(t, server.Process.Kill())
	insist.Eventually(t, "the journal to go", func() bool { left, _ := os.ReadDir(r.journals); return len(left) == 0 })
	p.verifyLedger(table)
}
