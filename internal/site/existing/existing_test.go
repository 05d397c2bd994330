package existing

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	rbac "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

func TestCheckedPermissionsAreTheDocumentedOnes(t *testing.T) {
	manifest, err := os.ReadFile("../../../docs/rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[Role][]string{}
	for document := range bytes.SplitSeq(manifest, []byte("\n---\n")) {
		var role rbac.ClusterRole
		if err := yaml.UnmarshalStrict(document, &role); err != nil {
			t.Fatal(err)
		}
		for _, rule := range role.Rules {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						documented[Role(role.Name)] = append(documented[Role(role.Name)], strings.TrimSuffix(verb+" "+resource+"."+group, "."))
					}
				}
			}
		}
	}
	for role := range needs {
		var checked []string
		for _, p := range role.permissions("") {
			checked = append(checked, p.verb+" "+p.resource)
			// WebSocket needs this too. It is not demanded, since SPDY does without it.
			if p.resource == "pods/exec" || p.resource == "pods/portforward" {
				checked = append(checked, "get "+p.resource)
			}
		}
		slices.Sort(checked)
		if slices.Sort(documented[role]); !slices.Equal(checked, documented[role]) {
			t.Errorf("%s: the check asks for\n%q\nand the manifest grants\n%q", role, checked, documented[role])
		}
	}
}

const twoContexts = `
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: staging, user: {tokenFile: token}}, {name: production, user: {token: precious}}]
contexts:
  - {name: staging, context: {cluster: c, user: staging, namespace: db}}
  - {name: production, context: {cluster: c, user: production}}
`

func writeFiles(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPinnedKubeconfigHasOneContext(t *testing.T) {
	writeFiles(t, map[string]string{"token": "t", "config": twoContexts + "current-context: production\n"})
	path, err := pin("config", "staging")
	if err != nil {
		t.Fatal(err)
	}
	defer os.Remove(path)
	pinned, err := clientcmd.LoadFromFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if pinned.CurrentContext != "staging" || pinned.Contexts["staging"].Namespace != "" || len(pinned.AuthInfos) != 1 || !filepath.IsAbs(pinned.AuthInfos["staging"].TokenFile) {
		t.Errorf("the copy is %+v", pinned)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("credentials have the mode %s", info.Mode())
	}
}

func TestRefusalsBeforeAnyRequest(t *testing.T) {
	var messages strings.Builder
	t.Run("each", func(t *testing.T) {
		copies := t.TempDir()
		writeFiles(t, map[string]string{"token": "t", "two": twoContexts, "empty": "", "default": twoContexts + "current-context: production\n"})
		t.Setenv("KUBECONFIG", "default")
		t.Setenv("TMPDIR", copies)
		t.Setenv(ImageVariable, "")
		for _, config := range []Config{
			{}, {Kubeconfig: "missing"}, {Kubeconfig: "empty"}, {Kubeconfig: "two"},
			{Kubeconfig: "two", Context: "stagign"}, {Kubeconfig: "two", Context: "x"}, {Kubeconfig: "two", Context: "staging"},
		} {
			_, err := Open(t.Context(), config, Audit)
			if verdict.Of(err) != report.Refused {
				t.Errorf("%+v is %s: %v", config, verdict.Of(err), err)
			}
			fmt.Fprintln(&messages, err)
		}
		if left, _ := os.ReadDir(copies); len(left) > 0 {
			t.Errorf("credentials are left in %v", left)
		}
	})
	testenv.Golden(t, "refusals.txt", messages.String())
}
