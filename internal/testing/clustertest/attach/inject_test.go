package attach_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/command/inject/pods"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// command is a run of `treacle inject FILE` against the pods of a fixture, which are not its own.
type command struct {
	mu        sync.Mutex
	out       bytes.Buffer
	interrupt context.CancelFunc
	done      chan struct{}
	verdict   report.Verdict
}

func inject(t *testing.T, owner *framework.Fixture, e pods.Experiment) *command {
	ctx, interrupt := context.WithCancel(t.Context())
	c := &command{interrupt: interrupt, done: make(chan struct{})}
	e.Namespace, e.Provider = owner.Namespace(), framework.Join(ct.Cluster.Share())
	go func() {
		defer close(c.done)
		c.verdict = e.Run(ctx, c)
	}()
	t.Cleanup(func() { <-c.done })
	return c
}

func (c *command) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Write(text)
}

func (c *command) output() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.String()
}

func (c *command) await(t *testing.T, phrase string) {
	t.Helper()
	ct.Until(t, phrase, func() bool {
		select {
		case <-c.done:
			t.Fatalf("it ended before %q:\n%s", phrase, c.output())
		default:
		}
		return strings.Contains(c.output(), phrase)
	})
}

func (c *command) ends(t *testing.T, want report.Verdict, phrases ...string) {
	t.Helper()
	<-c.done
	if t.Log(c.output()); c.verdict != want {
		t.Errorf("the verdict is %s, want %s", c.verdict, want)
	}
	requireAll(t, c.output(), phrases...)
}

// helperID finds the run that has attached a container.
func helperID(t *testing.T, f *framework.Fixture, target framework.Target) string {
	t.Helper()
	_, rest, found := strings.Cut(mountTable(t, f, target), " treacle:")
	if !found {
		t.Fatal("nothing is attached")
	}
	return strings.Fields(rest)[0]
}

// leftBy lists a run's processes, mounts and files on a node.
func leftBy(t *testing.T, f *framework.Fixture, node, id string) string {
	t.Helper()
	const script = `pgrep -af -- "--i[d] $0"; grep -ls "treacle:$0" /proc/[0-9]*/mountinfo; grep -ls "$0" /run/treacle-attach-*; find /var/lib/treacle -name "$0"`
	return ct.Must(f.ExecOnNode(t.Context(), node, "sh", "-c", script, id))(t)
}

func TestSubdirectoryFileSlowsARunningPostgreSQL(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t, framework.Attach()), t.Context() // which wraps nothing
	db := ct.Must(f.Deploy(ctx, "../../../../scenarios/catalogue/workloads/postgres.yaml"))(t).StatefulSet("postgres")
	sh(t, f, db, `psql -c "create table kept(x int); insert into kept values (0)"`)
	pod := ct.Must(db.Pods(ctx))(t)[0]
	const state = `cat /proc/1/mountinfo; find / -xdev -type d; find /var/lib/postgresql/data -type d; readlink /proc/1/cwd; psql -Atc "select pg_postmaster_start_time()"`
	before := sh(t, f, db, state)

	c := inject(t, f, pods.Experiment{File: "testdata/subdirectory.yaml"})
	c.await(t, "Ctrl-C ends it sooner")
	id := helperID(t, f, db)
	// Each of these 50 pages is added to its file with a write of its own.
	took := sh(t, f, db, `psql -qAt -c "insert into kept values (1)" -c "create table wide as select repeat('x', 1000) from generate_series(1, 350);
		select clock_timestamp() - statement_timestamp() >= interval '1 s'"`)
	if strings.TrimSpace(took) != "t" {
		t.Errorf("50 writes, each delayed by 20ms, took under a second: %q", took)
	}
	c.await(t, "hits (+")
	c.interrupt()
	c.ends(t, report.Passed, "Chaos Mesh needs a mount point", "attached /var/lib/postgresql/data of container postgres", "nothing is left")

	if after := sh(t, f, db, state); after != before {
		t.Errorf("the container's mounts, directories and server were\n%s\nand are\n%s", before, after)
	}
	now := ct.Must(db.Pods(ctx))(t)[0].Status.ContainerStatuses[0]
	if now.ContainerID != pod.Status.ContainerStatuses[0].ContainerID {
		t.Errorf("the container was replaced: %+v", now)
	}
	if left := leftBy(t, f, pod.Spec.NodeName, id); left != "" {
		t.Errorf("left on the node:\n%s", left)
	}
	requireAll(t, sh(t, f, db, `psql -Atc "checkpoint" -c "select (select count(*) from kept), (select count(*) from wide)"`), "2|350")
}

func TestEveryPodMustBeHitAndMappingsStandBesideTheVerdict(t *testing.T) {
	ct.Parallel(t)
	f := ct.Clean(t, framework.Attach())
	ct.ScratchWriter(t, f, 2)
	busy := f.Pod("db-0")
	sh(t, f, busy, runFromVolume)
	run := func(mayMiss bool, want report.Verdict, phrases ...string) {
		c := inject(t, f, pods.Experiment{File: "testdata/journal.yaml", MayMiss: mayMiss})
		c.await(t, "Ctrl-C ends it sooner")
		sh(t, f, busy, "echo entry >> /data/journal")
		c.interrupt()
		c.ends(t, want, append(phrases, "not checked: not covered in /data of container db of pod db-0: sleep: mapped into memory")...)
	}
	run(false, report.Failed, "never hit pod db-1")
	run(true, report.Passed, "never hit pod db-1, which", "nothing is left (2 things not checked)")
}

func TestChaosBladeFile(t *testing.T) {
	ct.Parallel(t)
	f := ct.Clean(t, framework.Attach())
	db := ct.Writer(t, f, 1)
	blade := func(replacements ...string) string {
		text := strings.NewReplacer(append(replacements, "NAMESPACE", f.Namespace())...).Replace(string(ct.Must(os.ReadFile("testdata/blade.yaml"))(t)))
		file := filepath.Join(t.TempDir(), "blade.yaml")
		insist.OK(t, os.WriteFile(file, []byte(text), 0o644))
		return file
	}
	inject(t, f, pods.Experiment{File: blade("app=db", "app=other")}).ends(t, report.Refused, "no running pod")
	inject(t, f, pods.Experiment{File: blade("[write]", "[mknod]"), For: time.Second}).ends(t, report.Failed, "on for 1s", "hit nothing")

	// A pod that is draining is not ours to harm, so its helper outlives the command, and then goes by itself.
	c := inject(t, f, pods.Experiment{File: blade()})
	c.await(t, "hits (+")
	id, holder := helperID(t, f, db), sh(t, f, db, runFromVolume)
	c.interrupt()
	c.ends(t, report.Dirty, "on until Ctrl-C", "draining", "sleep: mapped into memory")
	node := ct.Must(db.Pods(t.Context()))(t)[0].Spec.NodeName
	requireAll(t, leftBy(t, f, node, id), "treacle-node serve")
	sh(t, f, db, "kill "+holder)
	ct.Until(t, "the helper to go", func() bool { return leftBy(t, f, node, id) == "" })
}
