package charts

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/helm"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

func TestMain(m *testing.M) { ct.Main(m) }

func store(values map[string]any) framework.Source {
	return helm.Chart("testdata/store", helm.Values(values)).Images(map[string]string{"example.test/store": "busybox:1.37"})
}

// present lists which of the chart's cluster-scoped objects exist.
func present(t *testing.T) (names []string) {
	t.Helper()
	client := ct.Must(dynamic.NewForConfig(ct.Cluster.Config()))(t)
	for _, o := range [][3]string{
		{"rbac.authorization.k8s.io", "clusterroles", "chart-store"},
		{"rbac.authorization.k8s.io", "clusterroles", "chart-store-hook"},
		{"rbac.authorization.k8s.io", "clusterrolebindings", "chart-store"},
		{"apiextensions.k8s.io", "customresourcedefinitions", "shelves.charts.treacle.test"},
	} {
		_, err := client.Resource(schema.GroupVersionResource{Group: o[0], Version: "v1", Resource: o[1]}).Get(t.Context(), o[2], metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			insist.OK(t, err)
			names = append(names, o[1]+"/"+o[2])
		}
	}
	return names
}

// endsWithNothingLeft looks before Close, which would force things away.
func endsWithNothingLeft(t *testing.T, f *framework.Fixture) {
	t.Helper()
	ct.Ends(t, f, report.Passed)
	if left := present(t); len(left) > 0 {
		t.Fatalf("teardown left %s", left)
	}
}

func said(f *framework.Fixture, phrase string) bool {
	return slices.ContainsFunc(f.Record().Timeline, func(e report.Event) bool { return strings.Contains(e.Text, phrase) })
}

// finalizeShelf plays an operator that runs in the chart's StatefulSet, and so works only while that exists.
func finalizeShelf(t *testing.T, f *framework.Fixture) *errgroup.Group {
	insist.OK(t, f.Patch(t.Context(), "shelf/main", "{metadata: {finalizers: [charts.treacle.test/empty]}}"))
	var operator errgroup.Group
	operator.Go(func() error {
		err := wait.For(t.Context(), 2*time.Minute, "the shelf's deletion", func(ctx context.Context) (string, error) {
			shelf, err := f.Get(ctx, "shelf/main")
			if err == nil && shelf.GetDeletionTimestamp() == nil {
				return "nobody has asked for it", nil
			}
			return "", err
		})
		if err == nil {
			_, err = f.Get(t.Context(), "statefulset/db")
		}
		return errors.Join(err, f.Patch(t.Context(), "shelf/main", "{metadata: {finalizers: null}}"))
	})
	return &operator
}

// The specs share the names of their cluster-scoped objects, so they run in a row.
func TestOneChartInSeveralSpecsInARow(t *testing.T) {
	ct.Parallel(t)
	t.Run("bad input and a failing hook", func(t *testing.T) {
		f := ct.Open(t)
		_, err := f.DeployFrom(t.Context(), helm.Chart("testdata/absent"))
		ct.Earns(t, err, report.Refused, "chart testdata/absent: there is no such directory")
		_, err = f.DeployFrom(t.Context(), store(map[string]any{"replicas": "three"}))
		ct.Earns(t, err, report.Refused, "replicas", "want integer")
		if made := present(t); len(made) > 0 {
			t.Errorf("a refused chart made %s", made)
		}
		_, err = f.DeployFrom(t.Context(), store(map[string]any{"password": "leak-me", "migration": "echo no schema for leak-me; exit 3"}))
		t.Log(err)
		ct.Earns(t, err, report.Failed, "pre-install hook job migrate: it has failed", "exited with 3", "no schema for [redacted]")
		endsWithNothingLeft(t, f)
	})
	t.Run("from Go", func(t *testing.T) {
		f := ct.Open(t)
		ct.Must(f.DeployFrom(t.Context(), store(nil)))(t)
		if made := present(t); len(made) != 4 {
			t.Errorf("the chart made only %s", made)
		}
		rival := ct.Open(t)
		_, err := rival.DeployFrom(t.Context(), store(nil))
		ct.Earns(t, err, report.Refused, "shelves.charts.treacle.test", "belongs to "+f.Namespace())
		insist.OK(t, rival.Close(t.Context()))
		operator := finalizeShelf(t, f)
		endsWithNothingLeft(t, f)
		insist.OK(t, operator.Wait())
		if !said(f, "uninstalled release store") {
			t.Error("the release was not uninstalled")
		}
	})
	t.Run("from a scenario, with a roll on a slow disk", func(t *testing.T) {
		s := ct.Must(scenarios.Load("testdata/roll.yaml", scenarios.Options{}))(t)
		f := ct.Open(t, s.FixtureOptions()...)
		insist.OK(t, s.Run(t.Context(), f))
		endsWithNothingLeft(t, f)
		for _, e := range f.Record().Timeline {
			t.Log(e)
		}
		if !said(f, "upgraded release store to revision 2") {
			t.Error("the release was not upgraded")
		}
	})
	t.Run("with a definition that the cluster has", func(t *testing.T) {
		dir := t.TempDir()
		insist.OK(t, os.CopyFS(dir, os.DirFS("testdata/store")))
		insist.OK(t, os.Remove(filepath.Join(dir, "templates", "hooks.yaml")))
		definition := &unstructured.Unstructured{}
		insist.OK(t, yaml.Unmarshal(ct.Must(os.ReadFile("testdata/store/crds/shelves.yaml"))(t), definition))
		definitions := ct.Must(dynamic.NewForConfig(ct.Cluster.Config()))(t).Resource(definition.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions"))
		ct.Must(definitions.Create(t.Context(), definition, metav1.CreateOptions{}))(t)
		defer func() { insist.OK(t, definitions.Delete(t.Context(), definition.GetName(), metav1.DeleteOptions{})) }()
		f := ct.Open(t)
		ct.Must(f.DeployFrom(t.Context(), helm.Chart(dir, helm.Values(map[string]any{"replicas": 0})).NoWait()))(t)
		ct.Ends(t, f, report.Passed)
		if left := present(t); !slices.Equal(left, []string{"customresourcedefinitions/" + definition.GetName()}) {
			t.Errorf("teardown left %s, and should leave only the definition", left)
		}
	})
}
