package localrun

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

const patience = 30 * time.Second

// TestMain is `treacle exec` when its first argument is "exec".
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "commit" {
		commitByMsync(os.Args[2])
	}
	if len(os.Args) == 3 && os.Args[1] == "check" {
		checkHere(os.Args[2])
	}
	if len(os.Args) < 2 || os.Args[1] != "exec" {
		os.Exit(m.Run())
	}
	set := pflag.NewFlagSet("exec", pflag.ExitOnError)
	options := Register(set)
	_ = set.Parse(os.Args[2:])
	code, err := options.Run(set.Args(), os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "treacle:", err)
	}
	os.Exit(code)
}

// command runs in dir, which it wraps.
func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	insist.OK(t, err)
	cmd := exec.Command(self, append([]string{"exec", "--dir", ".", "--seed", "1"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0", "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func TestOutcomes(t *testing.T) {
	var got strings.Builder
	for _, args := range [][]string{
		{"sh", "-c", "echo plain > new; cat new; exit 3"},
		{"sh", "-c", "kill -TERM $$"},
		{"--errno", "EIO", "cat", "f"},
		{"--errno", "EIO", "--path", "DIR/f", "--cache", "direct", "--ops", "open", "--", "cat", "DIR/f"},
		{"--errno", "EIO", "--ops", "all", "sh", "-c", "echo started; : < f"},
		{"--errno", "EIO", "--ops", "flush", "--path", "wal/*", "sh", "-c", "exec 9< f"},
		{"--errno", "EIO", "--may-miss", "true"},
		{"--errno", "EIO", "--after", "100", "cat", "f"},
		{"sh", "-c", "setsid sleep 1000 &"},
		{"no-such-command"},
		{"./f"},
		{},
		{"--dir", "f", "true"},
		{"--dir", "missing", "true"},
		{"--dir", "/", "true"},
		{"--hold", "--path", "/elsewhere/*", "true"},
		{"--stats", "missing/stats.json", "echo", "ran"},
		{"--power-loss", "sh", "-c", "echo more >> f; echo new > g; mv f h; exit 3"},
		{"--power-loss", "sh", "-c", "echo more >> f; sync f"},
		{"--power-loss", "--ops", "rename", "--after", "1", "--model", "names=kept", "sh", "-c", "mv f g; echo moved; mv g h; echo moved again"},
		{"--power-loss", "--ops", "rename", "sh", "-c", "echo more >> f"},
		{"--power-loss", "--errno", "EIO", "--ops", "fsync", "--count", "1", "sh", "-c", "echo more >> f; sync f; sync f && echo synced"},
		{"--power-loss", "--after", "0", "--start-after", "ready", "sh", "-c", "mkdir a; echo it is ready >&2; mkdir b"},
		{"--power-loss", "--after", "0", "--start-after", "ready", "mkdir", "a"},
		{"--power-loss", "--start-after", "ready", "true"},
		{"--model", "data=torn", "true"},
	} {
		dir := t.TempDir()
		insist.OK(t, os.WriteFile(filepath.Join(dir, "f"), []byte("content\n"), 0o644))
		fmt.Fprintf(&got, "$ %s\n", strings.Join(args, " "))
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "DIR", dir)
		}
		cmd := command(t, dir, args...)
		out, _ := cmd.CombinedOutput()
		// How often the kernel asks for attributes is its own affair.
		out = regexp.MustCompile(`(?m)^  getattr.*\n`).ReplaceAll(out, nil)
		out = regexp.MustCompile(`operation: hit \d+ of \d+`).ReplaceAll(out, []byte("operation: hit N of N"))
		fmt.Fprintf(&got, "%s[%d]\n\n", strings.ReplaceAll(string(out), dir, "DIR"), cmd.ProcessState.ExitCode())
	}
	testenv.Golden(t, "outcomes.golden", got.String())
}

func TestStats(t *testing.T) {
	dir := t.TempDir()
	insist.OK(t, command(t, dir, "--delay", "20ms", "--name", "slow", "--stats", "stats.json", "sh", "-c", "echo 1 > f; echo 2 >> f").Run())
	text, err := os.ReadFile(filepath.Join(dir, "stats.json"))
	insist.OK(t, err)
	var r Result
	insist.OK(t, json.Unmarshal(text, &r))
	if calls := r.Faults[0].Calls; r.Hits != 2 || r.Seed != 1 || r.Cache != faults.Page || calls[0].Path != "f" || calls[0].Delay.P50 < 20*time.Millisecond {
		t.Errorf("two writes under 20 ms gave %s", text)
	}
}

func TestCommandInheritsWhatItWasGiven(t *testing.T) {
	extra := filepath.Join(t.TempDir(), "extra")
	insist.OK(t, os.WriteFile(extra, []byte("fd3\n"), 0o644))
	file, err := os.Open(extra)
	insist.OK(t, err)
	defer file.Close()
	args := []string{"sh", "-c", `cat; cat <&3; umask; ulimit -n; ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; echo "$1"`, "sh", "\xff --dir"}
	var outputs [2][]byte
	for i, cmd := range []*exec.Cmd{exec.Command(args[0], args[1:]...), command(t, t.TempDir(), args...)} {
		_, _ = file.Seek(0, 0)
		cmd.Stdin, cmd.ExtraFiles = strings.NewReader("stdin\n"), []*os.File{file}
		outputs[i], err = cmd.CombinedOutput()
		insist.OK(t, err)
	}
	if !bytes.Equal(outputs[0], outputs[1]) {
		t.Errorf("plain:\n%s\nwrapped:\n%s", outputs[0], outputs[1])
	}
}

// running starts a script, and returns a function that reads its next line.
func running(t *testing.T, cmd *exec.Cmd) (line func() string) {
	read, write, err := os.Pipe()
	insist.OK(t, err)
	defer write.Close()
	cmd.Stdout = write
	insist.OK(t, cmd.Start())
	t.Cleanup(func() {
		read.Close()
		if cmd.Process.Kill() == nil {
			_ = cmd.Wait()
		}
	})
	lines := bufio.NewReader(read)
	return func() string {
		t.Helper()
		insist.OK(t, read.SetReadDeadline(time.Now().Add(patience)))
		text, err := lines.ReadString('\n')
		insist.OK(t, err)
		return strings.TrimSpace(text)
	}
}

func TestSignalsReachTheCommandOnce(t *testing.T) {
	// Under nohup a child would inherit SIGHUP as ignored. It never inherits a handler.
	_, stop := signal.NotifyContext(t.Context(), unix.SIGHUP)
	defer stop()
	script := `$| = 1; $SIG{$_} = sub { print "$_[0]\n" } for qw(INT HUP USR1 QUIT); $SIG{TERM} = sub { exit 7 }; print "ready\n"; select undef, undef, undef, 0.02 while 1`
	cmd := command(t, t.TempDir(), testenv.Program(t, "perl"), "-e", script)
	line := running(t, cmd)
	line()
	pid := cmd.Process.Pid
	for _, c := range []struct {
		to     int
		signal unix.Signal
	}{{pid, unix.SIGQUIT}, {-pid, unix.SIGINT}, {pid, unix.SIGHUP}, {pid, unix.SIGUSR1}} {
		insist.OK(t, unix.Kill(c.to, c.signal))
		if got := "SIG" + line(); got != unix.SignalName(c.signal) {
			t.Fatalf("sent %v, and the command got %s", c.signal, got)
		}
	}
	// A busy machine can keep treacle from a Ctrl-C that the command has long had.
	insist.OK(t, unix.Kill(pid, unix.SIGSTOP))
	insist.OK(t, unix.Kill(-pid, unix.SIGINT))
	first := line()
	time.Sleep(2 * keeperLag)
	insist.OK(t, unix.Kill(pid, unix.SIGCONT))
	insist.OK(t, unix.Kill(pid, unix.SIGUSR1))
	if second := line(); first != "INT" || second != "USR1" {
		t.Fatalf("sent INT and USR1, and the command got %s and %s", first, second)
	}
	insist.OK(t, cmd.Process.Signal(unix.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("got %v, want the command's own code, 7", cmd.ProcessState)
	}
}

func mounted(t *testing.T, pid, dir string) bool {
	table, err := os.ReadFile("/proc/" + pid + "/mountinfo")
	insist.OK(t, err)
	return strings.Contains(string(table), " "+dir+" ")
}

func TestNothingStays(t *testing.T) {
	for name, end := range map[string]func(front, keeper int) error{
		"front killed":     func(front, _ int) error { return unix.Kill(front, unix.SIGKILL) },
		"keeper killed":    func(_, keeper int) error { return unix.Kill(keeper, unix.SIGKILL) },
		"front terminated": func(front, _ int) error { return unix.Kill(front, unix.SIGTERM) },
		"Ctrl-C":           func(front, _ int) error { return unix.Kill(-front, unix.SIGINT) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			cmd := command(t, dir, "--delay", "1h", "sh", "-c", `setsid sh -c 'echo $$; echo > daemon' & echo $PPID $$; echo > own`)
			line := running(t, cmd)
			lines := []string{line(), line()}
			if !strings.Contains(lines[0], " ") {
				lines[0], lines[1] = lines[1], lines[0]
			}
			pids := strings.Fields(lines[0] + " " + lines[1])
			if !mounted(t, pids[2], dir) || mounted(t, "self", dir) || mounted(t, strconv.Itoa(cmd.Process.Pid), dir) {
				t.Error("the mount must be seen by the command's tree, and by no one else")
			}
			insist.Within(t, patience, "both writes to begin", func() bool {
				files, _ := os.ReadDir(dir)
				return len(files) == 2
			})
			keeper, _ := strconv.Atoi(pids[0])
			insist.OK(t, end(cmd.Process.Pid, keeper))
			for _, pid := range pids {
				// A zombie has no namespace.
				insist.Within(t, patience, "process "+pid+" to end", func() bool { _, err := os.Readlink("/proc/" + pid + "/ns/mnt"); return err != nil })
			}
			if cmd.Wait() == nil {
				t.Error("the run succeeded")
			}
		})
	}
}

// A program with a handler cannot run it, or stop, while its thread is held.
func TestHeldCommandCanBeStopped(t *testing.T) {
	dir := t.TempDir()
	cmd := command(t, dir, "--hold", "--may-miss", "sh", "-c", `trap 'exit 9' TERM; exec 3> f; echo ready; while :; do echo >&3; done`)
	running(t, cmd)()
	defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
	insist.OK(t, cmd.Process.Signal(unix.SIGTERM))
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 9 {
		t.Errorf("got %v, want the handler's code, 9", cmd.ProcessState)
	}
}

// asUser runs the front as a user who is not root, in a mount namespace with its own /dev/fuse.
func asUser(t *testing.T, deviceMode string, args ...string) (dir, out string) {
	home, err := os.MkdirTemp("", "localrun")
	insist.OK(t, err)
	t.Cleanup(func() { insist.OK(t, os.RemoveAll(home)) })
	setUp := `set -e; chmod 755 .; mkdir dev data; exec 9> data/held; chown -R 4321:4321 data; cp "$1" treacle
		mount -t tmpfs tmpfs dev; mknod -m "$2" dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
		shift 2; cd data; exec setpriv --reuid 4321 --regid 4321 --clear-groups ../treacle "$@"`
	cmd := command(t, home, args...)
	testenv.Program(t, "setpriv")
	cmd.Path, cmd.Args = testenv.Program(t, "sh"), append([]string{"sh", "-c", setUp, "sh", cmd.Path, deviceMode}, cmd.Args[1:]...)
	cmd.SysProcAttr.Unshareflags = unix.CLONE_NEWNS
	text, _ := cmd.CombinedOutput()
	return filepath.Join(home, "data"), fmt.Sprintf("%s[%d]\n", text, cmd.ProcessState.ExitCode())
}

func TestUserWhoIsNotRoot(t *testing.T) {
	dir, got := asUser(t, "666", "--errno", "EIO", "--path", "bad", "sh", "-c",
		`id -u; grep -E 'Cap(Eff|Amb)' /proc/self/status; echo fine > good; cat good; chmod 0 good; cat good; echo x | dd of=bad status=none`)
	var st unix.Stat_t
	if insist.OK(t, unix.Stat(filepath.Join(dir, "good"), &st)); st.Uid != 4321 || st.Gid != 4321 {
		t.Errorf("the file belongs to %d:%d", st.Uid, st.Gid)
	}
	_, direct := asUser(t, "666", "--cache", "direct", "true")
	dir, closed := asUser(t, "600", "true")
	testenv.Golden(t, "user.golden", got+direct+strings.ReplaceAll(closed, dir, "DIR"))
}
