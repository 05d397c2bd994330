package kindconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/kind/pkg/apis/config/defaults"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/treacle-test/treacle/internal/kind/imagename"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/internal/verdict"
)

const header = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"

func clearEnvironment(t *testing.T) {
	for _, variable := range []string{"TREACLE_KIND", "TREACLE_KEEP", "TREACLE_NODE_IMAGE", "KIND_EXPERIMENTAL_PROVIDER"} {
		t.Setenv(variable, "")
	}
}

func configFile(t *testing.T, text string) Option {
	path := filepath.Join(t.TempDir(), "kind.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ConfigFile(path)
}

func mustResolve(t *testing.T, options ...Option) *settings {
	t.Helper()
	s, err := resolve(options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestImagesComeFromOptionThenConfigThenEnvironment(t *testing.T) {
	clearEnvironment(t)
	given := &v1alpha4.Cluster{Nodes: []v1alpha4.Node{{Image: "pinned"}, {Role: v1alpha4.WorkerRole}}}
	before := given.DeepCopy()
	check := func(want []string, options ...Option) {
		t.Helper()
		var got []string
		for _, node := range mustResolve(t, options...).config.Nodes {
			got = append(got, string(node.Role)+" "+node.Image)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	check([]string{"control-plane " + defaults.Image})
	t.Setenv("TREACLE_NODE_IMAGE", "env")
	check([]string{"control-plane pinned", "worker env", "worker env"}, Workers(2), Config(given))
	check([]string{"control-plane mine", "worker mine"}, Image("mine"), Config(given))
	if diff := cmp.Diff(before, given); diff != "" {
		t.Errorf("the caller's config was changed:\n%s", diff)
	}
}

func TestNameBeatsEnvironmentBeatsConfig(t *testing.T) {
	clearEnvironment(t)
	config := Config(&v1alpha4.Cluster{Name: "config"})
	if s := mustResolve(t, config); s.name != "config" || s.mustExist || s.keepOnFailure {
		t.Errorf("got %+v", s)
	}
	t.Setenv("TREACLE_KIND", "env")
	t.Setenv("TREACLE_KEEP", "1")
	if s := mustResolve(t, config); s.name != "env" || !s.mustExist || !s.keepOnFailure {
		t.Errorf("got %+v", s)
	}
	if s := mustResolve(t, config, Name("option")); s.name != "option" || s.mustExist {
		t.Errorf("got %+v", s)
	}
}

func TestConfigFileAsEditorsSaveIt(t *testing.T) {
	clearEnvironment(t)
	clean := header + "nodes:\n- role: control-plane\n- role: worker\n  labels: {disk: slow}\n"
	want := mustResolve(t, configFile(t, clean)).config
	for name, text := range map[string]string{
		"byte order mark": "\ufeff" + clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"empty documents": "# ours\n---\n" + clean + "---\n# nothing\n",
	} {
		if diff := cmp.Diff(want, mustResolve(t, configFile(t, text)).config); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
	if diff := cmp.Diff([]string{"c-control-plane", "c-worker", "c-worker2"},
		nodeNames("c", mustResolve(t, configFile(t, clean), Workers(2)).config.Nodes)); diff != "" {
		t.Error(diff)
	}
}

func TestBadInputIsRefusedBeforeAnEngineIsNeeded(t *testing.T) {
	clearEnvironment(t)
	t.Setenv("PATH", t.TempDir())
	golden, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	var out strings.Builder
	refuse := func(options ...Option) {
		_, err := Start(t.Context(), options...)
		fmt.Fprintf(&out, "%s: %v\n", verdict.Of(err), err)
	}
	refuse(Workers(-1))
	refuse(Workers(1000))
	refuse(Workers(0), Config(&v1alpha4.Cluster{Nodes: []v1alpha4.Node{{}, {Role: v1alpha4.WorkerRole}}}))
	refuse(Name("../My Cluster"))
	refuse(Name(strings.Repeat("a", 49)))
	refuse(StartWithin(0))
	refuse(ConfigFile("kind.yaml"))
	refuse(ConfigFile("."))
	for _, text := range []string{"", header + "nodez: []", header + "---\n" + header, "kind: Pod", "nodes: [", header + "nodes:\n\t- role: worker\n", strings.Repeat("#", 2<<20)} {
		if err := os.WriteFile("kind.yaml", []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		refuse(ConfigFile("kind.yaml"))
	}
	refuse()
	t.Setenv("KIND_EXPERIMENTAL_PROVIDER", "nerdctl")
	refuse()
	t.Setenv("TREACLE_KEEP", "maybe")
	refuse()
	t.Chdir(golden)
	testenv.Golden(t, "refusals.txt", out.String())
}

func TestQualify(t *testing.T) {
	for ref, want := range map[string]string{
		"app":                  "docker.io/library/app:latest",
		"me/app:1":             "docker.io/me/app:1",
		"localhost/app:1":      "localhost/app:1",
		"localhost:5000/app:1": "localhost:5000/app:1",
		"example.test/a/b:1":   "example.test/a/b:1",
		"--all":                "",
		"App":                  "",
		"":                     "",
	} {
		if got, err := imagename.Full(ref); got != want || (err != nil) != (want == "") {
			t.Errorf("Full(%q) = %q, %v; want %q", ref, got, err, want)
		}
	}
}
