// These tests run whole suites, in testdata, as child processes. Each style has real cases on the package's
// cluster; those that are only about verdicts and blame use a site in memory.
package styles_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/clustertest/styles/testdata/acts"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/memsite"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

const childBudget = 6 * time.Minute

// style is a directory of testdata.
type style string

const (
	ginkgo style = "ginkgo"
	plain  style = "plain"
)

func TestMain(m *testing.M) { ct.Main(m) }

// programs is where the children's binaries are.
func programs() string { return filepath.Join(ct.Cluster.Out(), "programs") }

var build = sync.OnceValue(func() error {
	out, err := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-o", programs()+"/", "./testdata/ginkgo", "./testdata/plain").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the children: %w\n%s", err, out)
	}
	return nil
})

func (s style) program(t *testing.T) string {
	insist.OK(t, build())
	return filepath.Join(programs(), string(s)+".test")
}

// command runs the specs or tests that match a pattern.
func (s style) command(t *testing.T, pattern string, flags ...string) []string {
	pick := map[style]string{ginkgo: "-ginkgo.focus=", plain: "-test.run="}[s]
	return append([]string{s.program(t), pick + pattern}, flags...)
}

// child is a suite that is running or has run.
type child struct {
	t          *testing.T
	cmd        *exec.Cmd
	out, board string
	log        string
	kubeconfig string // of its site
	private    bool   // its output holds the cluster's credentials, so it is never shown
	exited     chan struct{}
}

// start runs a command in a process group of its own, as a shell would. Variables come after the defaults.
func start(t *testing.T, words []string, variables ...string) *child {
	t.Helper()
	c := &child{t: t, out: t.TempDir(), board: t.TempDir(), log: filepath.Join(t.TempDir(), "output"), exited: make(chan struct{})}
	c.kubeconfig = ct.Cluster.Kubeconfig()
	log := ct.Must(os.Create(c.log))(t)
	defer log.Close()
	c.cmd = exec.Command(words[0], words[1:]...)
	c.cmd.Env = slices.Concat(os.Environ(), []string{
		"TREACLE_KIND=" + ct.KindName(), "TREACLE_OUT=" + c.out, acts.Board + "=" + c.board, "NO_COLOR=1", "GINKGO_NO_COLOR=1",
	}, variables)
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	insist.OK(t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // wait reads the exit code
		close(c.exited)
	}()
	t.Cleanup(func() {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			if !c.exitsWithin(0) {
				c.signal(signal)
				c.exitsWithin(2 * time.Minute)
			}
		}
		if t.Failed() && !c.private {
			t.Logf("%q printed:\n%s", words, c.output())
		}
	})
	return c
}

// startInMemory is start on a site in memory, which is the child's alone.
func startInMemory(t *testing.T, words []string, variables ...string) *child {
	t.Helper()
	kubeconfig := memsite.Serve(t)
	c := start(t, words, append(variables, acts.Memory+"="+kubeconfig)...)
	c.kubeconfig = kubeconfig
	return c
}

// starter is start or startInMemory.
type starter func(t *testing.T, words []string, variables ...string) *child

func (c *child) exitsWithin(budget time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(max(budget, time.Millisecond)):
		return false
	}
}

func (c *child) signal(signal syscall.Signal) { _ = syscall.Kill(-c.cmd.Process.Pid, signal) }

func (c *child) output() string { return string(ct.Must(os.ReadFile(c.log))(c.t)) }

// posted waits for a note on the board.
func (c *child) posted(name string) (text string) {
	c.t.Helper()
	insist.OK(c.t, wait.For(c.t.Context(), childBudget, "the child's note "+name, func(context.Context) (string, error) {
		gone := c.exitsWithin(0)
		note, err := os.ReadFile(filepath.Join(c.board, name))
		if text = string(note); err != nil && !gone {
			return "not yet", nil
		}
		return "", err
	}))
	return text
}

// exits requires an exit code, and each phrase in the output.
func (c *child) exits(code int, phrases ...string) {
	c.t.Helper()
	if !c.exitsWithin(childBudget) {
		c.t.Fatalf("the child is still running after %s", childBudget)
	}
	if got := c.cmd.ProcessState.ExitCode(); got != code {
		c.t.Errorf("the child exited with %d, want %d", got, code)
	}
	holds(c.t, "the output", c.output(), phrases...)
}

func holds(t *testing.T, what, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%s lacks %q", what, phrase)
		}
	}
}

// outcomes gives, for each test's name, its problems as "verdict: a part of the message".
type outcomes map[string][]string

// reported requires all four reports in dir, with exactly these tests and problems. It returns the tests.
func reported(t *testing.T, dir string, want outcomes) map[string]report.Test {
	t.Helper()
	for _, name := range []string{"junit.xml", "summary.md", "report.html"} {
		ct.Must(os.Stat(filepath.Join(dir, name)))(t)
	}
	run := ct.Must(report.Read(filepath.Join(dir, "report.json")))(t)
	tests := map[string]report.Test{}
	for _, test := range run.Tests {
		tests[test.Name] = test
		problems, expected := want[test.Name]
		matches := slices.EqualFunc(test.Problems, problems, func(p report.Problem, want string) bool {
			verdict, phrase, _ := strings.Cut(want, ": ")
			return string(p.Verdict) == verdict && strings.Contains(p.Message, phrase)
		})
		if !expected || !matches {
			t.Errorf("%s has the problems %q, want %q", test.Name, test.Problems, problems)
		}
	}
	if len(run.Tests) != len(want) || len(tests) != len(want) {
		t.Fatalf("the report has %d records, of %q; want %q", len(run.Tests), slices.Sorted(maps.Keys(tests)), slices.Sorted(maps.Keys(want)))
	}
	return tests
}
