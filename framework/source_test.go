package framework

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/report"
)

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	const clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  script: |\n    echo ${HOME} ${TREACLE_NAMESPACE}\n"
	want := map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"},
		"data": map[string]any{"script": "echo ${HOME} ns\n"},
	}
	asJSON := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"script": "echo ${HOME} ${TREACLE_NAMESPACE}\n"}}`
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF and a BOM":  "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"empty documents": "---\n# Source: chart\n---\n" + clean + "---\n",
		"JSON":            asJSON,
		"a List":          `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
	} {
		got, err := manifest.Batches(t.Context(), manifestSources([]Source{YAML(name, text)}), "ns")
		if err != nil || len(got[0].Objects) != 1 {
			t.Errorf("%s: %v, %v", name, got, err)
		} else if diff := cmp.Diff(want, got[0].Objects[0].Object); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestEveryBadManifestIsNamedAtOnce(t *testing.T) {
	_, err := manifest.Batches(t.Context(), manifestSources([]Source{
		Files("absent.yaml"),
		YAML("two.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: a}, spce: {}}\n---\n{apiVersion: v1, kind: Pod, metadata: {name: b}, spec: {hostname: 7}}"),
	}), "ns")
	for _, want := range []string{"absent.yaml", `two.yaml:1: Pod a:`, `unknown field "spce"`, "two.yaml:3: Pod b:"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
}

func TestAMisspeltBuiltInKindIsRefusedWithNoCluster(t *testing.T) {
	for _, kind := range []string{"STATEFULSET", "StatefulSet.", "ＳｔａｔｅｆｕｌＳｅｔ", "StatefluSet"} {
		err := YAML("m", "{apiVersion: apps/v1, kind: "+kind+", metadata: {name: a}}").Validate()
		if err == nil || !strings.Contains(err.Error(), `did you mean "StatefulSet"?`) {
			t.Errorf("%s: got %v", kind, err)
		}
	}
	for _, unknown := range []string{"apiVersion: apps/v1, kind: FutureSet", "apiVersion: a.example/v1, kind: StatefulSets"} {
		if err := YAML("m", "{"+unknown+", metadata: {name: a}}").Validate(); err != nil {
			t.Errorf("%s: got %v", unknown, err)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for says, option := range map[string]Option{
		"with its unit":    Budgets(cleanup.Budgets{Delete: 30}),
		"too short":        ReadyWithin(-time.Second),
		"writeback":        Cache("writeback"),
		"needs a reason":   Ignore(cleanup.Rule{Kind: "pod"}),
		"SkipClaims":       SkipClaims("["),
		"must be absolute": WrapHostPaths("var/lib"),
	} {
		if _, err := defaults().with([]Option{option}); Verdict(err) != report.Refused || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want a refusal that says %q", err, says)
		}
	}
}
