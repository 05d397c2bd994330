package attach

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

var pids = regexp.MustCompile(`(pid|process) \d+`)

// general takes from a message what differs between runs.
func (r rig) general(message string) string {
	return pids.ReplaceAllString(strings.ReplaceAll(message, r.dir, "DIR"), "$1 N")
}

func TestRefusals(t *testing.T) {
	var messages strings.Builder
	for _, c := range []struct{ name, program, dir string }{
		{"missing", "", "DIR/none"},
		{"relative", "", "data"},
		{"file", `create("f")`, "DIR/f"},
		{"root", "", "/"},
		{"shared", `mount(DIR, DIR, "", MS_BIND); mount("", DIR, "", MS_SHARED)`, "DIR"},
		{"mount below", `os.mkdir("m"); mount("none", "m", "tmpfs")`, "DIR"},
		{"socket", `s = socket.socket(socket.AF_UNIX); s.bind(DIR + "/db.sock")`, "DIR"},
		{"relative socket", `s = socket.socket(socket.AF_UNIX); s.bind("my db.sock")`, "DIR"},
		{"pipe", `os.mkfifo("p"); os.open("p", os.O_RDWR)`, "DIR"},
		{"full table", `f = create("f"); resource.setrlimit(resource.RLIMIT_NOFILE, (f + 2, f + 2))`, "DIR"},
		{"lowered limit", `os.dup2(create("f"), 200); resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))`, "DIR"},
		{"traced", `assert libc.ptrace(0x4206, fork(), 0, 0) == 0 # PTRACE_SEIZE`, "DIR"},
		{"half-open SQLite", `c = sqlite3.connect("db"); c.execute("pragma journal_mode=wal"); c.close(); c = sqlite3.connect("db")`, "DIR"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			p := r.python(c.program)
			table := r.mounts(p.pid)
			fmt.Fprintf(&messages, "%s: %s\n", c.name, r.refusal(p.pid, strings.Replace(c.dir, "DIR", r.dir, 1)))
			if left, _ := os.ReadDir(r.journals); len(left) > 0 || r.mounts(p.pid) != table {
				t.Errorf("a refusal left a mount or a journal: %v", left)
			}
			p.expect(`os.getcwd() == DIR and not wrapped(".")`, "True")
		})
	}
	r := newRig(t)
	p := r.python("")
	r.attach(p.pid)
	fmt.Fprintf(&messages, "twice: %s\nno process: %s\nitself: %s\n", r.refusal(p.pid, r.dir), r.refusal(1<<30, r.dir), r.refusal(os.Getpid(), r.dir))
	testenv.Golden(t, "refusals.txt", messages.String())
}

func (r rig) refusal(pid int, dir string) string {
	r.Helper()
	a, err := Start(r.Context(), pid, dir, rules.NewSet(), r.options())
	if refusal := new(Refusal); a != nil || !errors.As(err, &refusal) {
		r.Fatalf("got %v, want a refusal", err)
	}
	return r.general(err.Error())
}

func TestThreadThatCannotStopIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	p := r.python(`os.mkdir("../other"); f = create("../other/f")`)
	set := rules.NewSet()
	insist.OK(t, set.Put("hold", faults.Fault{Hold: true}, 1))
	other, err := Start(t.Context(), p.pid, filepath.Join(r.base, "other"), set, r.options())
	insist.OK(t, err)
	p.do(`writer = Repeat(lambda n: os.write(f, b"x"))`)
	insist.Eventually(t, "a held write", func() bool { return set.Stats("hold").Held > 0 })
	if got := r.refusal(p.pid, r.dir); !strings.Contains(got, "did not stop within 5s") {
		t.Error(got)
	}
	insist.OK(t, other.Remove(t.Context()))
	p.expect("writer.advance()", "None")
}

func TestUserWhoIsNotRootIsRefused(t *testing.T) {
	r := newRig(t)
	server := &exec.Cmd{Path: "/proc/self/exe", Args: []string{"server", strconv.Itoa(r.python("").pid), r.dir, r.journals}, Dir: "/"}
	server.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := server.Output(); !strings.Contains(string(out), "run as root") {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestOtherFUSEFilesystemIsRefused(t *testing.T) {
	r := newRig(t)
	p := r.python(`
os.mkdir("m"); device = os.open("/dev/fuse", os.O_RDWR)
assert libc.mount(b"toda", b"m", b"fuse", 0, b"fd=%d,rootmode=40000,user_id=0,group_id=0" % device) == 0; os.close(device)`)
	if got := r.refusal(p.pid, r.dir+"/m"); !strings.Contains(got, "another FUSE filesystem") {
		t.Error(got)
	}
}

func TestIDMappedMountIsRefused(t *testing.T) {
	r := newRig(t)
	p := r.python(`
ready, tell = os.pipe()
owner = fork(lambda: (libc.unshare(0x10000000), os.write(tell, b"."), time.sleep(3600))); os.read(ready, 1) # CLONE_NEWUSER
for name in "uid_map", "gid_map":
    with open("/proc/%d/%s" % (owner, name), "w") as f: f.write("0 1000 1000")
tree = libc.syscall(428, -100, DIR.encode(), 1) # open_tree, mount_setattr, move_mount
assert libc.syscall(442, tree, b"", 0x1000, struct.pack("4Q", 0x100000, 0, 0, os.open("/proc/%d/ns/user" % owner, 0)), ctypes.c_size_t(32)) == 0
assert libc.syscall(429, tree, b"", -100, DIR.encode(), 4) == 0`)
	if got := r.refusal(p.pid, r.dir); !strings.Contains(got, "ID-mapped") {
		t.Error(got)
	}
}

func TestNearlyFullTableIsEnough(t *testing.T) {
	r := newRig(t)
	p := r.python(`files = [create("f%d" % i) for i in range(20)]; resource.setrlimit(resource.RLIMIT_NOFILE, (files[-1] + 5,) * 2)`)
	a, _ := r.attach(p.pid)
	p.expect("all(map(wrapped, files))", "True")
	insist.OK(t, a.Remove(t.Context()))
}
