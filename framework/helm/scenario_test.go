package helm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// load reads a scenario that lies beside a chart's directory.
func load(t *testing.T, chart, text string) (*scenarios.Scenario, error) {
	t.Helper()
	path := filepath.Join(filepath.Dir(chart), "s.yaml")
	insist.OK(t, os.WriteFile(path, []byte("apiVersion: treacle/v1\nkind: Scenario\n"+text), 0o600))
	return scenarios.Load(path, scenarios.Options{})
}

const idle = "\nsteps: [observe: {for: 1ms}]"

func TestAnUpgradeStepGoesOverWhatIsUnderDeploy(t *testing.T) {
	chart := writeChart(t, files{
		"templates/all.yaml": configMap("main", "", `{{ .Release.Name }} {{ .Release.Revision }} {{ toJson .Values }}`),
		"mine.yaml":          "{a: file, b: file}",
	})
	s := ct.Must(load(t, chart, `vars: {B: 2}
deploy: [{chart: db, release: "r-${TREACLE_NAMESPACE}", valuesFiles: db/mine.yaml, values: {b: "${B}", c: 1, d: "${TREACLE_NAMESPACE}"}}]
steps: [upgrade: {values: {first: 1}}, upgrade: {release: "r-${TREACLE_NAMESPACE}", values: {c: 3}}]`))(t)
	f := open(t, start(t))
	insist.OK(t, s.Run(t.Context(), f))
	if got, want := text(t, f, "main"), strings.ReplaceAll(`r-NS 3 {"a":"file","b":"2","c":3,"d":"NS"}`, "NS", f.Namespace()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnUpgradeStepTakesAnotherVersion(t *testing.T) {
	repository := serveRepository(t, "1.0.0", "2.0.0", "3.0.0")
	s := ct.Must(load(t, chartOf(t), "deploy: {chart: db, repo: '"+repository+"', version: 1.0.0}\nsteps: [upgrade: {version: 2.0.0}]"))(t)
	f := open(t, start(t))
	insist.OK(t, s.Run(t.Context(), f))
	if got := text(t, f, "main"); got != "2.0.0 with sub" {
		t.Errorf("got %s", got)
	}
}

func TestAChartUnderSetupIsInstalledOnce(t *testing.T) {
	chart := chartOf(t, configMap("main", "", "{{ .Release.Revision }}"))
	cluster := start(t)
	var f *framework.Fixture
	run := func(setup string) error {
		f = open(t, cluster)
		return ct.Must(load(t, chart, "setup: "+setup+idle))(t).Run(t.Context(), f)
	}
	insist.OK(t, run("db"))
	insist.OK(t, run("{chart: db}"))
	ct.Earns(t, run("{chart: db, values: {a: 1}}"), report.Refused, "another scenario of this run sets up the release db")
	if got := history(t, f); got != "+main" {
		t.Errorf("got %s", got)
	}
}

func TestLintKnowsCharts(t *testing.T) {
	chart := writeChart(t, files{
		"values.schema.json": `{"properties": {"replicas": {"type": "integer"}, "password": {"pattern": "^[0-9]+$"}}}`,
		"templates/all.yaml": podHook("pre-install") + "\n{{ if .Values.monitor }}{{ if not (.Capabilities.APIVersions.Has \"x/v1\") }}{{ fail \"needs x\" }}{{ end }}{{ end }}",
	})
	for text, says := range map[string]string{
		"deploy: {chart: absent}" + idle:                                       "s.yaml:3: chart ",
		"deploy: {chart: db, value: {}}" + idle:                                `did you mean "values"?`,
		"deploy: {values: {a: 1}}" + idle:                                      "chart is missing",
		"deploy: {chart: db, values: [a.yaml]}" + idle:                         "name files under valuesFiles",
		"deploy: {chart: db, values: {replicas: many}}" + idle:                 "want integer",
		"deploy: {chart: db, values: {password: leak-it}}" + idle:              "'[redacted]' does not match",
		"deploy: [db, {chart: db, values: {a: 1}}]" + idle:                     `two charts have the release name "db"`,
		"deploy: db\nimages: {tsak: mine}" + idle:                              `no manifest has the image "tsak"`,
		"deploy: db\nname: ${TREACLE_NAMESPACE}" + idle:                        "${TREACLE_NAMESPACE} has no value",
		"setup: db\nsteps: [upgrade: {release: db}]":                           "there is no chart under deploy",
		"deploy: db\nsteps: [upgrade: {release: bd}]":                          `s.yaml:4: upgrade: no chart under deploy has the release name "bd"`,
		"deploy: db\nsteps: [upgrade: {values: {replicas: many}}]":             "want integer",
		"deploy: [db, {chart: db, release: b}]\nsteps: [upgrade: {chart: db}]": "say which release: b, db",
	} {
		_, err := load(t, chart, text)
		ct.Earns(t, err, report.Refused, says)
	}
	s := ct.Must(load(t, chart, "deploy: {chart: db, values: {monitor: true}}\nimages: {task: mine}"+idle))(t)
	if warnings := strings.Join(s.Warnings(), "\n"); !strings.Contains(warnings, "s.yaml:3: warning: only a cluster can tell") || !strings.Contains(warnings, "needs x") {
		t.Errorf("the warnings are %q", warnings)
	}
}
