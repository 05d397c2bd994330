package helm_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ociserver "github.com/google/go-containerregistry/pkg/registry"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/registry"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/helm"
	"github.com/treacle-test/treacle/internal/manifest"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// pack makes the archive of a chart whose ConfigMap gives its version and its subchart's.
func pack(t *testing.T, version string) string {
	t.Helper()
	dir := writeChart(t, files{
		"Chart.yaml":                   "{apiVersion: v2, name: db, version: " + version + ", dependencies: [{name: sub, version: 7.0.0}]}",
		"templates/all.yaml":           configMap("main", "", `{{ .Chart.Version }} {{ include "sub" . }}`),
		"charts/sub/Chart.yaml":        "{apiVersion: v2, name: sub, version: 7.0.0}",
		"charts/sub/templates/_it.tpl": `{{ define "sub" }}with sub{{ end }}`,
	})
	return ct.Must(chartutil.Save(ct.Must(loader.Load(dir))(t), t.TempDir()))(t)
}

// serveRepository serves under /private to the user me only. The archive of 0.0.1 is not the one in the index.
func serveRepository(t *testing.T, versions ...string) string {
	t.Helper()
	served := map[string][]byte{}
	index := "apiVersion: v1\nentries:\n  db:\n"
	for _, version := range versions {
		name := "db-" + version + ".tgz"
		served[name] = ct.Must(os.ReadFile(pack(t, version)))(t)
		index += fmt.Sprintf("  - {apiVersion: v2, name: db, version: %s, urls: [%s], digest: '%x'}\n", version, name, sha256.Sum256(served[name]))
	}
	served["index.yaml"] = []byte(index)
	served["db-0.0.1.tgz"] = served["db-1.0.0.tgz"]
	served["site/index.yaml"] = []byte("<html>")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, private := strings.CutPrefix(r.URL.Path[1:], "private/")
		switch user, password, _ := r.BasicAuth(); {
		case private && user+":"+password != "me:leak-right":
			w.WriteHeader(http.StatusUnauthorized)
		case served[name] == nil:
			w.WriteHeader(http.StatusNotFound)
		default:
			_, _ = io.Copy(w, bytes.NewReader(served[name])) // The client says so if it is cut short.
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func serveRegistry(t *testing.T, versions ...string) string {
	t.Helper()
	t.Setenv("HELM_CONFIG_HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(ociserver.New(ociserver.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	at := server.Listener.Addr().String() + "/charts"
	client := ct.Must(registry.NewClient(registry.ClientOptPlainHTTP()))(t)
	for _, version := range versions {
		ct.Must(client.Push(ct.Must(os.ReadFile(pack(t, version)))(t), at+"/db:"+version))(t)
	}
	return "oci://" + at
}

func TestARegistryWithTLSAndALogin(t *testing.T) {
	plain := ct.Must(url.Parse(strings.Replace(serveRegistry(t, "1.0.0"), "oci", "http", 1)))(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: plain.Scheme, Host: plain.Host})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "leak-right" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host := server.Listener.Addr().String()
	pull := func(password string) string {
		logins := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:"+password)))
		insist.OK(t, os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(logins), 0o600))
		return fmt.Sprint(helm.Chart("oci://" + host + "/charts/db").Validate())
	}
	if got := pull("leak-right"); !strings.Contains(got, "unknown authority") {
		t.Errorf("with a certificate that is not trusted: %s", got)
	}

	usual := http.DefaultTransport
	defer func() { http.DefaultTransport = usual }()
	http.DefaultTransport = server.Client().Transport
	if got := pull("leak-wrong"); !strings.Contains(got, "401") || strings.Contains(got, "leak-") {
		t.Errorf("with a wrong password: %s", got)
	}
	if got := pull("leak-right"); got != "<nil>" {
		t.Errorf("with the right password: %s", got)
	}
}

func TestEachPlaceThatAChartComesFrom(t *testing.T) {
	versions := []string{"1.0.0", "1.2.0", "2.0.0", "3.0.0-rc.1"}
	repository := serveRepository(t, versions...)
	oci := serveRegistry(t, versions...)
	cluster := start(t)
	for name, c := range map[string]struct {
		source framework.Source
		want   string
	}{
		"an archive":             {helm.Chart(pack(t, "4.0.0")), "4.0.0"},
		"an archive's URL":       {helm.Chart(repository + "/db-1.2.0.tgz"), "1.2.0"},
		"a repository's latest":  {helm.Chart("db", helm.Repo(repository)), "2.0.0"},
		"a repository's range":   {helm.Chart("db", helm.Repo(repository+"/"), helm.Version("^1")), "1.2.0"},
		"a private repository":   {helm.Chart("db", helm.Repo(strings.Replace(repository, "//", "//me:leak-right@", 1)+"/private"), helm.Version("1.0.0")), "1.0.0"},
		"a registry's latest":    {helm.Chart(oci + "/db"), "2.0.0"},
		"a registry's tag":       {helm.Chart(oci + "/db:1.0.0"), "1.0.0"},
		"a registry as the repo": {helm.Chart("db", helm.Repo(oci), helm.Version("3.0.0-rc.1")), "3.0.0-rc.1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, cluster)
			ct.Must(f.DeployFrom(t.Context(), c.source))(t)
			if got := text(t, f, "main"); got != c.want+" with sub" {
				t.Errorf("got %q, want %s", got, c.want)
			}
			insist.OK(t, f.Close(t.Context()))
		})
	}
}

func TestBadInputIsRefusedBeforeAnythingIsApplied(t *testing.T) {
	repository := serveRepository(t, "0.0.1", "1.0.0")
	oci := serveRegistry(t, "1.0.0")
	good := files{
		"values.schema.json": `{"properties": {"replicas": {"type": "integer"}, "password": {"pattern": "^[0-9]+$"}}}`,
		"templates/all.yaml": configMap("main", "", "{{ .Capabilities.KubeVersion }}"),
		"list.yaml":          "[a]",
	}
	chart := writeChart(t, good)
	with := func(key string, value any) helm.Option { return helm.Values(map[string]any{key: value}) }
	f := open(t, start(t))
	for says, source := range map[string]framework.Source{
		"chart absent: there is no such directory": helm.Chart("absent"),
		"has no Chart.yaml":                        helm.Chart(t.TempDir()),
		"gzipped archive":                          helm.Chart(filepath.Join(chart, "values.schema.json")),
		"is a Helm chart; deploy helm.Chart":       framework.Files(chart),
		"name the repository too":                  helm.Chart(chart, helm.Version("1.0.0")),
		`a release cannot be called "My_DB"`:       helm.Chart(chart, helm.Release("My_DB")),
		"absent.yaml: no such file":                helm.Chart(chart, helm.ValuesFiles("absent.yaml")),
		"list.yaml: cannot unmarshal":              helm.Chart(chart, helm.ValuesFiles(filepath.Join(chart, "list.yaml"))),
		"values: json: unsupported type":           helm.Chart(chart, with("a", func() {})),
		"'/replicas': got string, want integer":    helm.Chart(chart, with("replicas", "three")),
		"'[redacted]' does not match":              helm.Chart(chart, with("password", "leak-value")),
		"set the size":                             helm.Chart(chartOf(t, configMap("main", "", `{{ required "set the size" .Values.size }}`))),
		"parse error":                              helm.Chart(chartOf(t, "{{ .Capabilities.KubeVersion }} {{ end }}")),
		"renders no object":                        helm.Chart(chartOf(t, "# nothing")),
		`all.yaml: Pod a: strict decoding error`:   helm.Chart(chartOf(t, "{apiVersion: v1, kind: Pod, metadata: {name: a}, spce: {}}")),
		"library chart":                            helm.Chart(writeChart(t, files{"Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0, type: library}"})),
		"run `helm dependency build`":              helm.Chart(writeChart(t, files{"Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0, dependencies: [{name: sub}]}"})),
		`no such chart; did you mean "db"?`:        helm.Chart("dbs", helm.Repo(repository)),
		`matches "9"; it has 1.0.0, 0.0.1`:         helm.Chart("db", helm.Repo(repository), helm.Version("9")),
		"does not have the digest":                 helm.Chart("db", helm.Repo(repository), helm.Version("0.0.1")),
		"index.yaml answered 404":                  helm.Chart("db", helm.Repo(repository+"/absent")),
		"reading the repository's index: error":    helm.Chart("db", helm.Repo(repository+"/site")),
		"answered 401":                             helm.Chart("db", helm.Repo(strings.Replace(repository, "//", "//me:leak-wrong@", 1)+"/private")),
		"is not a URL that starts with":            helm.Chart("db", helm.Repo("stable")),
		"needs no repository":                      helm.Chart(oci+"/db", helm.Repo(repository)),
		"listing its versions":                     helm.Chart(oci + "/absent"),
		`registry has no version of it`:            helm.Chart(oci+"/db", helm.Version("9")),
		"keep one":                                 helm.Chart(oci+"/db:1.0.0", helm.Version("2.0.0")),
	} {
		_, err := f.DeployFrom(t.Context(), framework.YAML("m", configMap("before", "", "")), source)
		if ct.Earns(t, err, report.Refused, says); strings.Contains(fmt.Sprint(err), "leak-") {
			t.Errorf("a secret is in: %v", err)
		}
	}
	if got := history(t, f); got != "" {
		t.Errorf("it did %s", got)
	}
}

func TestTheDigestFollowsWhatWouldBeInstalled(t *testing.T) {
	template := configMap("main", "", "{{ randAlphaNum 16 }}")
	chart := chartOf(t, template, podHook("pre-install"))
	digest := func(source framework.Source) string { return ct.Must(manifest.Source(source).Digest(t.Context()))(t) }
	label := func(value string) func(*unstructured.Unstructured) {
		return func(o *unstructured.Unstructured) { o.SetLabels(map[string]string{"a": value}) }
	}
	if digest(helm.Chart(chart).Edit(label("1"))) != digest(helm.Chart(chartOf(t, template, podHook("pre-install"))).Edit(label("1"))) {
		t.Error("a copy of a chart has another digest")
	}
	seen := map[string]string{}
	for name, source := range map[string]framework.Source{
		"plain":        helm.Chart(chart),
		"a file":       helm.Chart(chartOf(t, template+" # x", podHook("pre-install"))),
		"a value":      helm.Chart(chart, helm.Values(map[string]any{"a": 1})),
		"the name":     helm.Chart(chart, helm.Release("other")),
		"an image":     helm.Chart(chart).Images(map[string]string{"task": "mine"}),
		"an edit":      helm.Chart(chart).Edit(label("1")),
		"another edit": helm.Chart(chart).Edit(label("2")),
		"no wait":      helm.Chart(chart).NoWait(),
		"a manifest":   framework.YAML("m", configMap("a", "", "${X}")).Vars(map[string]string{"X": "1"}),
		"a variable":   framework.YAML("m", configMap("a", "", "${X}")).Vars(map[string]string{"X": "2"}),
	} {
		sum := digest(source)
		if other, taken := seen[sum]; taken {
			t.Errorf("%q and %q have one digest", name, other)
		}
		seen[sum] = name
	}
}
