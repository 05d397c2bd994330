package nodeimage

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func TestTheKeyFollowsTheInputs(t *testing.T) {
	binaries := t.TempDir()
	write := func(name, content string) {
		if err := os.WriteFile(filepath.Join(binaries, name), []byte(content), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	key := func(script, binaries string) string {
		key, err := inputKey(fstest.MapFS{"a.sh": {Data: []byte(script)}}, binaries)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	if _, err := New(Options{Binaries: binaries}); err == nil || !strings.Contains(err.Error(), "kubeadm: no such file") {
		t.Errorf("an empty directory of binaries gave %v", err)
	}
	for _, program := range kubernetesPrograms {
		write(program, "1")
	}
	first := key("a", binaries)
	if again := key("a", binaries); again != first {
		t.Errorf("the same inputs gave %s and %s", first, again)
	}
	write("kubelet", "2")
	if keys := map[string]bool{first: true, key("a", binaries): true, key("b", binaries): true, key("a", ""): true}; len(keys) != 4 {
		t.Errorf("four sets of inputs gave the keys %v", keys)
	}
}

func TestOnlyAnImageThatIsNotCachedNeedsTools(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	image, err := New(Options{})
	if err != nil {
		t.Fatal(err)
	}
	if err := image.Build(t.Context()); err == nil || !strings.Contains(err.Error(), "mmdebstrap is not on PATH") {
		t.Errorf("without tools: %v", err)
	}
	if err := os.MkdirAll(image.cache, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(image.archive(), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if err := image.Build(t.Context()); err != nil {
		t.Errorf("with a cached image: %v", err)
	}
}

func TestAProgramBringsItsLibrariesOrFails(t *testing.T) {
	shell, err := os.ReadFile(testenv.Program(t, "bash"))
	if err != nil {
		t.Fatal(err)
	}
	l := newLayer()
	l.install("bin/bash", shell, os.DirFS("/"))
	if _, err := l.bytes(); err != nil || !l.present[host.libraries+"/libc.so.6"] {
		t.Errorf("got %v with %v", err, l.present)
	}
	l = newLayer()
	l.install("bin/bash", shell, fstest.MapFS{})
	if _, err := l.bytes(); err == nil || !strings.Contains(err.Error(), "/bin/bash needs a library") {
		t.Errorf("without libraries: %v", err)
	}
}

func TestKindsFilesAreOfTheVersionThatDrivesThem(t *testing.T) {
	module, err := os.ReadFile("../../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(module), strings.Replace(kindModule, "@", " ", 1)+"\n") {
		t.Errorf("go.mod does not require %s: update kindModule", kindModule)
	}
}

// One differing version, however deep, has a first run compile Kubernetes' client twice.
func TestTheProvisionerSharesTreaclesVersions(t *testing.T) {
	versions := func(path string) map[string]string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		found := map[string]string{}
		for _, line := range regexp.MustCompile(`(?m)^\t(\S+) (v\S+)`).FindAllStringSubmatch(string(text), -1) {
			found[line[1]] = line[2]
		}
		return found
	}
	ours := versions("../../../go.mod")
	theirs := versions("files/provisioner.mod")
	if theirs["k8s.io/client-go"] == "" {
		t.Fatal("the provisioner's requirements were not read")
	}
	for module, version := range theirs {
		if want := ours[module]; want != "" && want != version {
			t.Errorf("files/provisioner.mod has %s %s, and go.mod %s: update it and provisioner.sum with go get, in a directory of their own", module, version, want)
		}
	}
}

func TestALongCompileSaysHowFarItIs(t *testing.T) {
	var told []int
	c := &packageCounter{told: time.Now(), tell: func(n int) { told = append(told, n) }}
	fmt.Fprint(c, "fmt\nos\n")
	c.told = c.told.Add(-progressEvery)
	fmt.Fprint(c, "io\n")
	fmt.Fprint(c, "net\n")
	if !slices.Equal(told, []int{3}) {
		t.Errorf("it told %v", told)
	}
}
