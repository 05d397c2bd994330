package report

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report/internal/words"
)

func TestExplain(t *testing.T) {
	var b strings.Builder
	for _, test := range append(sampleTests(epoch)[:2], hostileTest(epoch)) {
		b.WriteString(test.Explain("artifacts") + "\nteardown:\n" + test.Timings() + "\n\n")
	}
	testenv.Golden(t, "explain.txt", b.String())
	if got := sampleTest("passes", epoch).Explain("artifacts"); got != "" {
		t.Errorf("a test that passed has the explanation %q", got)
	}
}

func TestFindingString(t *testing.T) {
	for want, f := range map[string]Finding{
		"pod  worker, db/etcd-0: Terminating":           {Kind: "pod", Node: "worker", Namespace: "db", Pod: "etcd-0", Detail: "Terminating"},
		"mount  pod db/etcd-0: /data (left by treacle)": {Kind: "mount", Namespace: "db", Pod: "etcd-0", Path: "/data", Owner: "treacle"},
		"directory  /data (holds data)":                 {Kind: "directory", Path: "/data", HoldsData: true},
		"object  namespace db: a ConfigMap":             {Kind: "object", Namespace: "db", Detail: "a ConfigMap"},
	} {
		if got := f.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestBrief(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 1234567: "1.23ms", 999999999: "1s", 34652 * ms: "34.7s", 78400 * ms: "1m18s", 2 * time.Minute: "2m", -1500 * ms: "-1.5s",
	} {
		if got := words.Brief(d); got != want {
			t.Errorf("Brief(%d) = %q, want %q", d, got, want)
		}
	}
}

func TestAShellReadsTheRerunCommandBackWordForWord(t *testing.T) {
	given := []string{hostile, "", "it's", "a b", "*", "~", "$HOME", "!!", "=ls", "A=b c", "{a,b}", "#x", "é\t1", `\`, ";touch owned"}
	for seed := range 200 {
		given = append(given, strings.ReplaceAll(rapid.String().Example(seed), "\x00", ""))
	}
	line := words.Shell(append([]string{"SEED=" + hostile, "sh", "-c", `printf '%s\0' "$SEED" "$@"`, "sh"}, given...))
	if words.Line(line) != line {
		t.Errorf("the command holds control characters: %q", line)
	}
	shell := exec.Command(testenv.Program(t, "bash"), "-c", line)
	shell.Dir = t.TempDir()
	out, err := shell.Output()
	insist.OK(t, err)
	if got, want := strings.Split(string(out), "\x00"), slices.Concat([]string{hostile}, given, []string{""}); !slices.Equal(got, want) {
		t.Errorf("bash read\n%q, want\n%q", got, want)
	}
	if made, _ := os.ReadDir(shell.Dir); len(made) > 0 {
		t.Errorf("the command ran something that made %v", made)
	}
}
