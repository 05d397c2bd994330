package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	_ "github.com/treacle-test/treacle/framework/helm"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/scenarios/internal/schedule"
)

func TestAProgramWithoutHelmSaysWhatToImport(t *testing.T) {
	opener := manifest.ChartOpener
	manifest.ChartOpener = nil
	defer func() { manifest.ChartOpener = opener }()
	_, err := Load(filepath.Join(writeFiles(t, map[string]string{"s.yaml": header + "deploy: {chart: db}\n" + pause}), "s.yaml"), Options{})
	if !strings.Contains(fmt.Sprint(err), `add import _ "github.com/treacle-test/treacle/framework/helm"`) {
		t.Errorf("got %v", err)
	}
}

func TestTheWrittenScheduleInstallsTheSameChartAndHoldsNoSecret(t *testing.T) {
	t.Chdir(writeFiles(t, map[string]string{
		"db/Chart.yaml":       "{apiVersion: v2, name: db, version: 1.0.0}",
		"db/templates/s.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: kv}, stringData: {licence: '{{ .Values.licence }}'}}",
		"small.yaml":          "size: 1",
		"s.yaml": header + `vars: {PASSWORD: leak-variable}
load: {http: {service: kv}}
deploy:
  - chart: db
    release: db-${TREACLE_NAMESPACE}
    valuesFiles: small.yaml
    values:
      auth: {rootPassword: leak-by-key, url: "postgres://app:${PASSWORD}@db/x"}
      env: [{name: API_TOKEN, value: leak-by-name}]
      licence: leak-by-place
      tag: "1.10"`,
	}))
	x, err := LoadExploration("s.yaml", Options{}, Search{Only: []string{"pause"}})
	if err != nil {
		t.Fatal(err)
	}
	store := schedule.NewStore([]*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "kv-0"}}}, nil)
	path, err := x.scenario.write("out/night", schedule.NewDeck(7, x.kinds, []schedule.Store{store}, 0).Next(), 7)
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile(path); strings.Contains(string(text), "leak-") || !strings.Contains(string(text), "app:${PASSWORD}@db") {
		t.Errorf("the file is:\n%s", text)
	}
	again, err := Load(path, Options{Vars: map[string]string{
		"PASSWORD": "leak-variable", "CHART_AUTH_ROOTPASSWORD": "leak-by-key", "CHART_ENV_VALUE": "leak-by-name", "CHART_LICENCE": "leak-by-place",
	}})
	if err != nil {
		t.Fatal(err)
	}
	release := func(s *Scenario) *manifest.Release { return s.manifests.charts[keyOf(s.plan.Deploy[0])].release }
	if first, second := release(x.scenario), release(again); first.Digest != second.Digest {
		t.Errorf("release %s became %s: %s", first.Name, second.Name, cmp.Diff(first.Values, second.Values))
	}
}
