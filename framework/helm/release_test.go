package helm_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/helm"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func TestHooksRunWhenHelmRunsThem(t *testing.T) {
	chart := chartOf(t,
		hook("test"), hook("post-delete"), hook("pre-delete"), hook("post-upgrade"), hook("pre-upgrade"), hook("post-install"), hook("pre-install"),
		configMap("first", `helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded`, ""),
		configMap("main", "", "{{ .Release.Revision }}"),
		"{{ if .Release.IsInstall }}\n"+configMap("old", "", "")+"\n---\n"+configMap("kept", "helm.sh/resource-policy: keep", "")+"\n{{ end }}")
	f := open(t, start(t))
	ct.Must(f.DeployFrom(t.Context(), framework.YAML("m", configMap("before", "", "")), helm.Chart(chart), framework.YAML("m", configMap("after", "", ""))))(t)
	ct.Must(f.DeployFrom(t.Context(), helm.Chart(chart)))(t)
	ct.Ends(t, f, report.Passed)
	const want = "+before +first +pre-install -first +main +old +kept +post-install +after " +
		"+pre-upgrade ~main -old +post-upgrade " +
		"-after +pre-delete -main +post-delete "
	got := history(t, f)
	rest, found := strings.CutPrefix(got, want)
	if !found || strings.Join(slices.Sorted(strings.FieldsSeq(rest)), " ") != "-before -kept -post-delete -post-install -post-upgrade -pre-delete -pre-install -pre-upgrade" {
		t.Errorf("got  %s\nwant %sand the deletion of all the rest", got, want)
	}
}

func TestASuitesReleaseOutlastsItsFixtures(t *testing.T) {
	cluster := start(t)
	ct.Must(cluster.DeployFrom(t.Context(), helm.Chart(chartOf(t, configMap("main", "", ""), hook("pre-delete")))))(t)
	f := open(t, cluster)
	ct.Must(f.DeployFrom(t.Context(), framework.YAML("m", configMap("own", "", ""))))(t)
	insist.OK(t, f.Close(t.Context()))
	ct.Must(cluster.Close(t.Context()))(t)
	if got, want := history(t, f), "+main +own -own +pre-delete -main -pre-delete"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestValuesMergeInOrderAndAnUpgradeHasOnlyItsOwn(t *testing.T) {
	chart := writeChart(t, files{
		"values.yaml":        "{a: chart, b: chart, deep: {c: chart, d: chart}, gone: chart}",
		"mine.yaml":          "{b: file, deep: {c: file, e: file}}",
		"templates/all.yaml": configMap("{{ .Release.Name }}", "", "{{ toJson .Values }}"),
	})
	f := open(t, start(t))
	ct.Must(f.DeployFrom(t.Context(), helm.Chart(chart, helm.Release("in-${TREACLE_NAMESPACE}"), helm.ValuesFiles(filepath.Join(chart, "mine.yaml")),
		helm.Values(map[string]any{"deep": map[string]any{"c": []string{"${TREACLE_NAMESPACE}", "${X}", "${HOME}"}}, "gone": nil})).Vars(map[string]string{"X": "x"})))(t)
	name := "in-" + f.Namespace()
	if got, want := text(t, f, name), `{"a":"chart","b":"file","deep":{"c":["`+f.Namespace()+`","x","${HOME}"],"d":"chart","e":"file"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	ct.Must(f.DeployFrom(t.Context(), helm.Chart(chart, helm.Release(name))))(t)
	if got := text(t, f, name); strings.Contains(got, "file") {
		t.Errorf("the upgrade has the earlier values: %s", got)
	}
}

func TestImagesAreReplacedInHooksToo(t *testing.T) {
	f := open(t, start(t))
	source := helm.Chart(chartOf(t, podHook("pre-install")))
	_, err := f.DeployFrom(t.Context(), source.Images(map[string]string{"tsak": "mine"}))
	ct.Earns(t, err, report.Refused, `no manifest has the image "tsak"`)
	endTask(t, f, corev1.PodSucceeded)
	ct.Must(f.DeployFrom(t.Context(), source.Images(map[string]string{"task": "mine:1"})))(t)
	if pod := ct.Must(f.Client().CoreV1().Pods(f.Namespace()).Get(t.Context(), "task", metav1.GetOptions{}))(t); pod.Spec.Containers[0].Image != "mine:1" {
		t.Errorf("the hook has the image %s", pod.Spec.Containers[0].Image)
	}
}

func TestAFailedInstallationRunsNoDeleteHookAndCanBeRepeated(t *testing.T) {
	chart := chartOf(t, "{{ if .Values.check }}\n"+podHook("pre-install")+"\n{{ end }}", hook("pre-delete"), configMap("main", "", ""))
	for want, again := range map[string][]framework.Source{"": nil, "+main +pre-delete -main -pre-delete": {helm.Chart(chart)}} {
		f := open(t, start(t))
		endTask(t, f, corev1.PodFailed)
		_, err := f.DeployFrom(t.Context(), helm.Chart(chart, helm.Values(map[string]any{"check": true})))
		ct.Earns(t, err, report.Failed, "release db of the chart db 1.0.0", "pre-install hook pod task: it has failed")
		for _, source := range again {
			ct.Must(f.DeployFrom(t.Context(), source))(t)
		}
		ct.Ends(t, f, report.Passed)
		if got := history(t, f); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnInterruptedInstallationChangesNothingAfterwards(t *testing.T) {
	f := open(t, start(t))
	ctx, cancel := context.WithCancel(t.Context())
	pods := ct.Must(f.Client().CoreV1().Pods(f.Namespace()).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"}))(t)
	go func() {
		<-pods.ResultChan()
		cancel()
	}()
	if _, err := f.DeployFrom(ctx, helm.Chart(chartOf(t, podHook("pre-install"), configMap("main", "", "")))); !strings.Contains(fmt.Sprint(err), "canceled") {
		t.Errorf("got %v", err)
	}
	ct.Ends(t, f, report.Passed)
	if got := history(t, f); got != "" {
		t.Errorf("it went on to %s", got)
	}
}

func TestEachVerdictOfAnUninstallation(t *testing.T) {
	const held = "{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/backup]}}"
	for name, c := range map[string]struct {
		template string
		later    []framework.Source
		phase    corev1.PodPhase
		want     report.Verdict
		says     string
	}{
		"the hook succeeds":      {podHook("pre-delete"), nil, corev1.PodSucceeded, report.Passed, ""},
		"the hook fails":         {podHook("post-delete"), nil, corev1.PodFailed, report.Failed, "post-delete hook pod task: it has failed"},
		"the hook never ends":    {podHook("pre-delete"), nil, corev1.PodPending, report.Dirty, "pre-delete hook pod task: the budget ran out after 5s"},
		"its object is held":     {held, nil, "", report.Dirty, "finalizer example.com/backup"},
		"a later object is held": {"", []framework.Source{framework.YAML("m", held)}, "", report.Dirty, "finalizer example.com/backup"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := open(t, start(t), framework.Budgets(cleanup.Budgets{Delete: 5 * time.Second}))
			ct.Must(f.DeployFrom(t.Context(), append([]framework.Source{helm.Chart(chartOf(t, configMap("main", "", ""), c.template))}, c.later...)...))(t)
			endTask(t, f, c.phase)
			ct.Ends(t, f, c.want, c.says)
			_ = f.Close(t.Context())
			if left := ct.Must(f.Client().CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{}))(t).Items; len(left) > 0 {
				t.Errorf("%s is left", left[0].Name)
			}
		})
	}
}

func TestAChartTouchesOnlyItsOwn(t *testing.T) {
	cluster := start(t)
	volume := func(annotations string) string {
		return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: theirs, annotations: {" + annotations + "}}}"
	}
	f := open(t, cluster)
	volumes := f.Client().CoreV1().PersistentVolumes()
	theirs := ct.Must(volumes.Create(t.Context(), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "theirs"}}, metav1.CreateOptions{}))(t)
	for _, annotations := range []string{"", "helm.sh/hook: pre-install"} {
		_, err := f.DeployFrom(t.Context(), helm.Chart(chartOf(t, volume(annotations))))
		ct.Earns(t, err, report.Refused, "PersistentVolume theirs", "is not this test's")
	}
	shared := chartOf(t, configMap("main", "", ""))
	_, err := f.DeployFrom(t.Context(), helm.Chart(shared, helm.Release("one")), helm.Chart(shared, helm.Release("two")))
	ct.Earns(t, err, report.Refused, "release two", "it belongs to release one")
	insist.OK(t, f.Close(t.Context()))
	if now := ct.Must(volumes.Get(t.Context(), "theirs", metav1.GetOptions{}))(t); now.ResourceVersion != theirs.ResourceVersion {
		t.Errorf("someone else's object became %v", now)
	}
}

func TestOnlyTheClusterJudgesAChartThatAsksIt(t *testing.T) {
	source := helm.Chart(chartOf(t, configMap("main", "", `{{ required "make the map first" (dig "data" "text" "" (lookup "v1" "ConfigMap" .Release.Namespace "given")) }}`)))
	insist.OK(t, source.Validate())
	f := open(t, start(t))
	_, err := f.DeployFrom(t.Context(), source)
	ct.Earns(t, err, report.Refused, "make the map first")
	ct.Must(f.DeployFrom(t.Context(), framework.YAML("m", configMap("given", "", "found")), source))(t)
	if got := text(t, f, "main"); got != "found" {
		t.Errorf("the lookup gave %q", got)
	}
}

// Reading either kubeconfig would block for good, since they are pipes.
func TestHelmLeavesTheUsersFilesAlone(t *testing.T) {
	home := t.TempDir()
	insist.OK(t, os.Mkdir(filepath.Join(home, ".kube"), 0o755))
	for _, name := range []string{".kube/config", "named"} {
		insist.OK(t, syscall.Mkfifo(filepath.Join(home, name), 0o600))
	}
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"} {
		t.Setenv(name, home)
	}
	t.Setenv("KUBECONFIG", filepath.Join(home, "named"))
	t.Setenv("HELM_NAMESPACE", "wrong")
	t.Setenv("HELM_DRIVER", "wrong")
	source := helm.Chart("db", helm.Repo(serveRepository(t, "1.0.0")))
	f := open(t, start(t))
	ct.Must(f.DeployFrom(t.Context(), source, source))(t)
	text(t, f, "main")
	insist.OK(t, f.Close(t.Context()))
	if got := ct.Must(filepath.Glob(filepath.Join(home, "*")))(t); len(got) != 2 || len(ct.Must(os.ReadDir(filepath.Join(home, ".kube")))(t)) != 1 {
		t.Errorf("the home directory has %q", got)
	}
}

func TestSecretsInValuesReachNoReport(t *testing.T) {
	cluster := start(t)
	chart := chartOf(t,
		"{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {licence: '{{ .Values.licence }}'}}",
		configMap("main", "", "{{ .Values.auth.rootPassword }} and {{ .Values.licence }}"),
		`{{ if .Release.IsUpgrade }}{{ fail (printf "cannot use %s or %s" .Values.auth.rootPassword .Values.licence) }}{{ end }}`)
	source := helm.Chart(chart, helm.Values(map[string]any{"auth": map[string]any{"rootPassword": "leak-by-key"}, "licence": "leak-by-place"}))
	f := open(t, cluster)
	_, err := f.DeployFrom(t.Context(), source, source)
	ct.Earns(t, err, report.Refused, "cannot use [redacted] or [redacted]")
	f.Fail(err)
	_ = f.Close(t.Context())
	ct.Must(cluster.Close(t.Context()))(t)
	var all strings.Builder
	insist.OK(t, filepath.WalkDir(cluster.Out(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			all.Write(ct.Must(os.ReadFile(path))(t))
		}
		return err
	}))
	// Helm's record of the release holds the values, compressed and twice in base64.
	for phrase, want := range map[string]bool{"leak-": false, "H4sI": false, "SDRzS": false, "sh.helm.release.v1.db.v1": true, "[redacted] and [redacted]": true} {
		if strings.Contains(all.String(), phrase) != want {
			t.Errorf("that the reports and the evidence have %q is %t", phrase, !want)
		}
	}
}
