// Package install_test gets Treacle in each of the ways that its users do, and uses it outside the checkout.
package install_test

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/internal/version"
	"github.com/treacle-test/treacle/report"
)

const scenario = `apiVersion: treacle/v1
kind: Scenario
name: installed
deploy: [builtin:redis]
load: {redis: {statefulSet: redis}}
steps:
  - inject: {name: slow, target: {statefulSet: redis}, delay: 10ms, ops: [fsync]}
  - observe: {for: 2s}
`

// shell is a user's: a directory outside the checkout, and what they add to the environment.
type shell struct {
	dir string
	env []string
}

func newShell(t *testing.T) shell {
	sh := shell{dir: t.TempDir(), env: []string{"TREACLE_OUT=", "TREACLE_HELPER="}}
	// Treacle's own cache starts empty. Go's is kept, since filling it takes minutes.
	sh.env = append(sh.env, "GOCACHE="+sh.run(t, "go env GOCACHE"), "XDG_CACHE_HOME="+t.TempDir())
	insist.OK(t, os.WriteFile(filepath.Join(sh.dir, "scenario.yaml"), []byte(scenario), 0o644))
	return sh
}

func (sh shell) with(env ...string) shell { return shell{sh.dir, slices.Concat(sh.env, env)} }

func (sh shell) run(t *testing.T, script string) string {
	t.Helper()
	var complaints strings.Builder
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Stderr = sh.dir, &complaints
	cmd.Env = append(cmd.Environ(), sh.env...)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s\n%v\n%s%s", script, err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

// passed requires a report of one test that passed, with one fault, from this version of Treacle.
func (sh shell) passed(t *testing.T, dir, version string) {
	t.Helper()
	run := ct.Must(report.Read(filepath.Join(sh.dir, dir, "report.json")))(t)
	if len(run.Tests) != 1 || run.Tests[0].Verdict() != report.Passed || len(run.Tests[0].Faults) != 1 || run.Tests[0].Versions["treacle"] != version {
		t.Errorf("want one test that passed under Treacle %s, and have %+v", version, run.Tests)
	}
}

func checkout(t *testing.T) string { return ct.Must(filepath.Abs("../../../.."))(t) }

// pathWithoutGo has every program on PATH but that one.
func pathWithoutGo(t *testing.T) string {
	links := t.TempDir()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		programs, _ := os.ReadDir(dir)
		for _, program := range programs {
			if name := program.Name(); name != "go" {
				_ = os.Symlink(filepath.Join(dir, name), filepath.Join(links, name)) // the first of a name wins
			}
		}
	}
	return links
}

func TestArchiveNeedsNoGo(t *testing.T) {
	const release = "v0.0.0-archive"
	platform := runtime.GOOS + "/" + runtime.GOARCH
	name := "treacle-" + release + "-" + strings.ReplaceAll(platform, "/", "-")
	sh := newShell(t)
	sh.with("CHECKOUT="+checkout(t)).run(t, `"$CHECKOUT/ci/dist" --quick --out . --version `+release+" "+platform)

	sh = sh.with("PATH=" + filepath.Join(sh.dir, "bin") + ":" + pathWithoutGo(t))
	got := sh.run(t, `if command -v go; then exit 1; fi
		sha256sum --check --quiet SHA256SUMS
		tar xf `+name+`.tar.gz && LC_ALL=C ls `+name+`
		mkdir bin && ln -s ../`+name+`/treacle bin/
		treacle version
		treacle image --helper helper.tar`)
	want := "LICENSE\ntreacle\ntreacle-node-linux-amd64\ntreacle-node-linux-arm64\n" +
		"treacle " + release + " (" + runtime.Version() + ", " + platform + ")\nlocalhost/treacle-helper:" + release
	if got != want {
		t.Errorf("the archive gave\n%s\nwant\n%s", got, want)
	}
	sh.run(t, "treacle run scenario.yaml")
	sh.passed(t, "artifacts", release)
}

// clone returns a shell whose TREACLE is a repository with the checkout's files as they are now, and the
// module's version there. No other commit has that version, and it leaves the module cache with the test.
func clone(t *testing.T) (shell, string) {
	testenv.Program(t, "git")
	const date = "2020-01-01T00:00:00Z"
	sh := newShell(t).with("TREACLE="+t.TempDir(), "GOPROXY=off", "GOSUMDB=off")
	commit := sh.with("CHECKOUT="+checkout(t), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_COMMITTER_DATE="+date).run(t, `
		cd "$TREACLE" && git init --quiet
		git --work-tree "$CHECKOUT" add --all
		git -c user.name=test -c user.email=test@example.com commit --quiet --message `+rand.Text()+`
		git checkout --quiet . && git rev-parse HEAD`)
	pseudo := "v0.0.0-20200101000000-" + commit[:12]
	t.Cleanup(func() {
		sh.with("MODULE="+version.Module, "VERSION="+pseudo).run(t, `cd "$(go env GOMODCACHE)"
			[[ -d $MODULE@$VERSION ]] || exit 0
			chmod -R u+w "$MODULE@$VERSION" && rm -r "$MODULE@$VERSION"
			cd "cache/download/$MODULE/@v" && rm "$VERSION".* && sed -i.old "/$VERSION/d" list && rm list.old`)
	})
	return sh, pseudo
}

// The two share a version, so that Treacle is compiled once.
func TestFromAGitURL(t *testing.T) {
	sh, pseudo := clone(t)
	readme := ct.Must(os.ReadFile(filepath.Join(checkout(t), "examples/quickstart/README.md")))(t)
	commands := string(regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(readme)[1])

	t.Run("quickstart", func(t *testing.T) {
		sh.run(t, commands)
		sh.passed(t, "quickstart/artifacts", pseudo)
	})
	t.Run("go install", func(t *testing.T) {
		exports := regexp.MustCompile("(?m)^export .*\n").FindAllString(commands, -1)
		sh.with("GOBIN="+sh.dir).run(t, strings.Join(exports, "")+"go install "+version.Module+"/cmd/treacle@HEAD")
		sh.run(t, "./treacle run scenario.yaml")
		sh.passed(t, "artifacts", pseudo)
	})
}
