package attach

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// One process writes through connections opened before, during and after each attachment, and through a stream of short ones.
func TestSQLite(t *testing.T) {
	for _, mode := range []string{"wal", "delete"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t)
			p := r.python(`
def connect(): return sqlite3.connect(DIR + "/db", timeout=600, isolation_level=None, check_same_thread=False)
def insert(c): c.execute("insert into t values (randomblob(100))"); time.sleep(0.01)
def brief(n): c = connect(); insert(c); c.close(); time.sleep(0.02)
commits = 0
class Writer(Repeat):
    def __init__(self):
        self.connection = connect()
        super().__init__(lambda n: insert(self.connection))
    def close(self):
        global commits
        commits += self.finish(); self.connection.close()
        return self.error
c = connect(); c.execute("pragma journal_mode=` + mode + `"); c.execute("create table t(x)"); c.close()
before, churn = Writer(), Repeat(brief)`)
			table := r.mounts(p.pid)
			for range testenv.Rounds(2, 50) {
				a, hits := r.attach(p.pid)
				p.do("during = Writer()")
				p.expect("before.advance(), during.advance()", "(None, None)")
				if hits() == 0 {
					t.Fatal("no hits")
				}
				if err, draining := a.Remove(t.Context()), new(Draining); !errors.As(err, &draining) {
					t.Fatalf("got %v, want draining while a connection from the fault is open", err)
				}
				p.do("after = Writer()")
				p.expect("[w.advance() for w in (before, during, after)], during.close(), after.close()", "([None, None, None], None, None)")
				insist.Eventually(t, "the removal to finish", func() bool { return a.Remove(t.Context()) == nil })
				r.verifyUntouched(p.pid, table)
			}
			p.do("commits = churn.finish() + commits")
			p.expect("before.close(), churn.error", "(None, None)")
			p.expect(`connect().execute("select count(*) from t").fetchone()[0]`, p.do("commits"))
			p.expect(`connect().execute("pragma integrity_check").fetchone()[0]`, "ok")
		})
	}
}

// latecomer has a database and nothing open in the directory, so no swap has a reason to freeze it.
func (r rig) latecomer(mode string) *python {
	return r.python(`
os.chdir("/")
def connect(name="db"): return sqlite3.connect(DIR + "/" + name, timeout=0, isolation_level=None, check_same_thread=False)
def exclusive(a, b):
    """Whether each of two connections has to wait for the other's transaction."""
    for first, second in (a, b), (b, a):
        first.execute("begin immediate")
        try: second.execute("begin immediate"); return False
        except sqlite3.OperationalError as error: assert "locked" in str(error), error
        first.execute("insert into t values (1)"); first.execute("commit")
    return True
def rows(): c = connect(); n = c.execute("select count(*) from t").fetchone()[0]; c.close(); return n
c = connect(); c.execute("pragma journal_mode=` + mode + `"); c.execute("create table t(x)"); c.close()`)
}

func TestConnectionBegunJustBeforeTheMountKeepsItsLocks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.latecomer("wal")
	var a *Attachment
	insist.OK(t, r.during("attach/frozen", func() { p.do("early = connect()") }, func() (err error) {
		a, err = Start(t.Context(), p.pid, r.dir, rules.NewSet(), r.options())
		return err
	}))
	p.do("late = connect()")
	p.expect("exclusive(early, late)", "True")
	p.do(`early.execute("begin immediate"); late.close(); late = connect()`) // that close must not drop the other's lock
	p.expect(`subprocess.run(["sqlite3", DIR + "/db", "insert into t values (2)"], stderr=subprocess.DEVNULL).returncode != 0`, "True")
	p.do("early.close(); late.close()")
	insist.OK(t, a.Remove(t.Context()))
	p.expect("rows()", "2")
}

func TestConnectionBegunJustBeforeTheUnmountKeepsItsLocks(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{"db": "remove/frozen", "new": "remove/sealed"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			p := r.latecomer("wal")
			a, _ := r.attach(p.pid)
			insist.OK(t, r.during(step, func() {
				p.do(`made = []; opener = threading.Thread(target=lambda: made.append(connect("` + name + `"))); opener.start()`)
				p.do(`opener.join(0.3)`) // it waits at the server's door, unless that is broken
			}, func() error { return a.Remove(t.Context()) }))
			p.do(`opener.join(); early = made[0]; early.execute("pragma journal_mode=wal"); early.execute("create table if not exists t(x)")`)
			p.expect(`exclusive(early, connect("`+name+`"))`, "True")
		})
	}
}

func TestMountStaysForAConnectionThatMayYetOpenItsIndex(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ mode, attached, frozen, draining string }{
		"switch to WAL":    {mode: "delete", attached: "early = connect()", draining: `early.execute("pragma journal_mode=wal")`},
		"unused in a pool": {mode: "wal", attached: `used, early = connect(), connect(); used.execute("select * from t").fetchall()`, draining: "used.close()"},
		"created at the last instant": {mode: "wal", attached: `os.remove(DIR + "/db")`, frozen: "early = connect()",
			draining: `early.execute("pragma journal_mode=wal"); early.execute("create table t(x)")`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			p := r.latecomer(c.mode)
			table := r.mounts(p.pid)
			a, _ := r.attach(p.pid)
			p.do(c.attached)
			remove := func() error { return a.Remove(t.Context()) }
			var err error
			if c.frozen == "" {
				err = remove()
			} else {
				err = r.during("remove/frozen", func() { p.do(c.frozen) }, remove)
			}
			if _, draining := errors.AsType[*Draining](err); !draining {
				t.Fatalf("got %v, want draining", err)
			}
			p.do(c.draining)
			p.do("late = connect()")
			p.expect("exclusive(early, late)", "True")
			p.do("early.close(); late.close()")
			insist.Eventually(t, "the removal to finish", func() bool { return remove() == nil })
			r.verifyUntouched(p.pid, table)
			p.expect("rows()", "2")
		})
	}
}

// There is no moment at which this workload has no connection, unless the removal makes one.
func TestOverlappingConnectionsComeOff(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.latecomer("wal")
	a, _ := r.attach(p.pid)
	p.do(`
def request(n):
    c = sqlite3.connect(DIR + "/db", timeout=600); c.execute("select * from t").fetchall(); time.sleep(0.03 + n % 7 / 500); c.close()
workers = [Repeat(request) for _ in range(4)]`)
	p.expect("{w.advance() for w in workers}", "{None}")
	insist.Eventually(t, "the removal to finish", func() bool { return a.Remove(t.Context()) == nil })
	p.expect("{w.advance() for w in workers}", "{None}")
}

func TestOnlyWhatMayBeADatabaseStays(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.python(`
def table(name, content): f = create(name, os.O_RDWR | os.O_NOFOLLOW); os.write(f, content); return f
zeros, records, odd = table("zeros", bytes(8192)), table("records", b"row 0001" * 1024), table("odd", os.urandom(1000))
encrypted = table("encrypted", os.urandom(8192))
headless = table("headless", bytes(8192)); ofd_lock(headless, (1 << 30) + 2, 510)`)
	a, _ := r.attach(p.pid)
	if got, want := reasons(a.Uncovered()), "encrypted: "+whySQLite+"\nheadless: "+whySQLite; got != want {
		t.Errorf("not covered:\n%s\nwant:\n%s", got, want)
	}
	p.expect("all(map(wrapped, [zeros, records, odd]))", "True")
	insist.OK(t, a.Remove(t.Context()))
}

func TestTextIsFoundAcrossTheEdgeOfARead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program")
	for content, want := range map[string]bool{
		strings.Repeat("x", 1<<20-7) + sqliteMagic:     true,
		strings.Repeat("x", 1<<20) + "SQLite format 2": false,
	} {
		insist.OK(t, os.WriteFile(path, []byte(content), 0o600))
		if got, err := fileContains(path, sqliteMagic); got != want || err != nil {
			t.Errorf("got %t, %v, want %t", got, err, want)
		}
	}
}
