package helm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/memsite"
)

type files = map[string]string

// writeChart writes the chart "db", unless the files have a Chart.yaml of their own.
func writeChart(t *testing.T, all files) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "db")
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		insist.OK(t, os.MkdirAll(filepath.Dir(path), 0o755))
		insist.OK(t, os.WriteFile(path, []byte(text), 0o600))
	}
	write("Chart.yaml", "{apiVersion: v2, name: db, version: 1.0.0}")
	for name, text := range all {
		write(name, text)
	}
	return dir
}

func chartOf(t *testing.T, documents ...string) string {
	t.Helper()
	return writeChart(t, files{"templates/all.yaml": strings.Join(documents, "\n---\n")})
}

func configMap(name, annotations, data string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\n  annotations: {%s}\ndata:\n  text: '%s'", name, annotations, data)
}

func hook(event string) string { return configMap(event, "helm.sh/hook: "+event, "") }

func podHook(event string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: task, annotations: {helm.sh/hook: " + event + "}}, spec: {containers: [{name: c, image: task}]}}"
}

func start(t *testing.T) *framework.Cluster {
	t.Helper()
	cluster := ct.Must(framework.Start(t.Context(), t.Name(), memsite.Provider(memsite.Serve(t)), framework.Out(t.TempDir()), framework.ReadyWithin(30*time.Second)))(t)
	t.Cleanup(func() { _, _ = cluster.Close(t.Context()) }) // Each test judges the verdicts that it is about.
	return cluster
}

func open(t *testing.T, cluster *framework.Cluster, options ...framework.Option) *framework.Fixture {
	t.Helper()
	return ct.Must(cluster.NewFixture(t.Context(), t.Name(), options...))(t)
}

// history lists all that has happened to ConfigMaps, as +made, ~changed and -deleted.
func history(t *testing.T, f *framework.Fixture) string {
	t.Helper()
	api := f.Client().CoreV1()
	ct.Must(api.ConfigMaps("elsewhere").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "end"}}, metav1.CreateOptions{}))(t)
	changes := ct.Must(api.ConfigMaps("").Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"}))(t)
	defer changes.Stop()
	var words []string
	for change := range changes.ResultChan() {
		name := change.Object.(*corev1.ConfigMap).Name
		if name == "end" {
			break
		}
		words = append(words, map[watch.EventType]string{watch.Added: "+", watch.Modified: "~", watch.Deleted: "-"}[change.Type]+name)
	}
	return strings.Join(words, " ")
}

// endTask plays the kubelet for the pod of a podHook.
func endTask(t *testing.T, f *framework.Fixture, phase corev1.PodPhase) {
	pods := f.Client().CoreV1().Pods(f.Namespace())
	changes := ct.Must(pods.Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"}))(t)
	go func() {
		defer changes.Stop()
		for change := range changes.ResultChan() {
			// The site's helper says that the pod is running, at a time of its own.
			if pod, is := change.Object.(*corev1.Pod); is && pod.Status.Phase != phase {
				patch := fmt.Appendf(nil, `{"status": {"phase": %q}}`, phase)
				_, _ = pods.Patch(t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}) // It may have been deleted.
			}
		}
	}()
}

func text(t *testing.T, f *framework.Fixture, name string) string {
	t.Helper()
	return ct.Must(f.Client().CoreV1().ConfigMaps(f.Namespace()).Get(t.Context(), name, metav1.GetOptions{}))(t).Data["text"]
}
