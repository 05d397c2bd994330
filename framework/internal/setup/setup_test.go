package setup_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/kube"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/memsite"
	"github.com/treacle-test/treacle/report"
)

// cluster outlives its runs.
type cluster struct {
	*testing.T
	kubeconfig string
	client     kubernetes.Interface
}

func newCluster(t *testing.T) cluster {
	kubeconfig := memsite.Serve(t)
	return cluster{t, kubeconfig, ct.Must(kube.Connect(kubeconfig, ""))(t).Typed}
}

// objects lists the set-up's ConfigMaps, as NAME=VALUE.
func (c cluster) objects() map[string]types.UID {
	found := map[string]types.UID{}
	for _, m := range ct.Must(c.client.CoreV1().ConfigMaps("").List(c.Context(), metav1.ListOptions{LabelSelector: "of=setup"}))(c).Items {
		found[m.Name+"="+m.Data["value"]] = m.UID
	}
	return found
}

// run deploys a ConfigMap for each NAME=VALUE, and returns those that its one test finds, and what the run said.
func (c cluster) run(deployments string, options ...framework.Option) (map[string]types.UID, string) {
	ctx := c.Context()
	var said strings.Builder
	run := ct.Must(framework.Start(ctx, "suite", memsite.Provider(c.kubeconfig), append(options, framework.Out(c.TempDir()), framework.Progress(&said))...))(c)
	for _, word := range strings.Fields(deployments) {
		name, value, _ := strings.Cut(word, "=")
		text := fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: operator, labels: {of: setup}}, data: {value: %q}}`, name, value)
		ct.Must(run.DeployFrom(ctx, framework.YAML(name, text)))(c)
	}
	f := ct.Must(run.NewFixture(ctx, "test"))(c)
	seen := c.objects()
	insist.OK(c, f.Close(ctx))
	result := ct.Must(run.Close(ctx))(c)
	for _, test := range result.Tests {
		fmt.Fprintln(&said, test.Unchecked)
	}
	return seen, said.String()
}

func TestASecondRun(t *testing.T) {
	reuse := []framework.Option{framework.ReuseSetup()}
	for name, second := range map[string]struct {
		deploys string
		options []framework.Option
		before  func(cluster)
		reused  bool
		says    string
	}{
		"reuses what is unchanged":       {deploys: "a=1 b=1", options: reuse, reused: true, says: "its deletion was not checked"},
		"notices a change":               {deploys: "a=1 b=2", options: reuse, says: "have changed"},
		"notices an addition":            {deploys: "a=1 b=1 c=1", options: reuse, says: "have changed"},
		"notices a removal":              {deploys: "a=1", options: reuse, says: "does not deploy all of it"},
		"notices that nothing is wanted": {options: reuse, says: "does not deploy all of it"},
		"removes it unless asked":        {deploys: "a=1 b=1", says: "has not asked to reuse it"},
		"notices a deleted object": {deploys: "a=1 b=1", options: reuse, says: "configmaps/b has been deleted", before: func(c cluster) {
			insist.OK(c, c.client.CoreV1().ConfigMaps("operator").Delete(c.Context(), "b", metav1.DeleteOptions{}))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			first, _ := c.run("a=1 b=1", reuse...)
			if second.before != nil {
				second.before(c)
			}
			seen, said := c.run(second.deploys, second.options...)
			wanted := strings.Fields(second.deploys)
			for _, object := range wanted {
				if seen[object] == "" || (seen[object] == first[object]) != second.reused {
					t.Errorf("%s is %q, and was %q", object, seen[object], first[object])
				}
			}
			if len(seen) != len(wanted) || !strings.Contains(said, second.says) {
				t.Errorf("the test found %v, and the run said:\n%s", seen, said)
			}
			// What the second run has left serves a third, and goes with a run that does not ask for it.
			if third, _ := c.run(second.deploys, reuse...); (fmt.Sprint(third) == fmt.Sprint(seen)) != (second.options != nil) {
				t.Errorf("the third run found %v, after %v", third, seen)
			}
			c.run("z=1")
			if left := ct.Must(c.client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{}))(t); len(left.Items)+len(c.objects()) > 0 {
				t.Errorf("left behind: %v and %v", left.Items, c.objects())
			}
		})
	}
}

func TestARunWithNoSetupLeavesAKeptOneAlone(t *testing.T) {
	c := newCluster(t)
	first, _ := c.run("a=1", framework.ReuseSetup())
	c.run("")
	if again, _ := c.run("a=1", framework.ReuseSetup()); again["a=1"] != first["a=1"] {
		t.Errorf("it was %v, and is %v", first, again)
	}
}

func TestASetupThatFailedIsNotKept(t *testing.T) {
	c := newCluster(t)
	run := ct.Must(framework.Start(t.Context(), "suite", memsite.Provider(c.kubeconfig), framework.Out(t.TempDir()), framework.ReuseSetup()))(t)
	ct.Must(run.DeployFrom(t.Context(), framework.YAML("good", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {of: setup}}}`)))(t)
	if _, err := run.DeployFrom(t.Context(), framework.YAML("bad", `{apiVersion: example.com/v1, kind: Unknown, metadata: {name: b}}`)); err == nil {
		t.Fatal("an unknown kind was deployed")
	}
	ct.Must(run.Close(t.Context()))(t)
	if left := c.objects(); len(left) > 0 {
		t.Errorf("kept %v", left)
	}
}

// The object has no namespace, so only the set-up's own list says whose it is.
func TestAKeptSetupThatWillNotGoIsDirtyAndThenForced(t *testing.T) {
	c := newCluster(t)
	ctx := t.Context()
	start := func(option framework.Option) *framework.Cluster {
		return ct.Must(framework.Start(ctx, "suite", memsite.Provider(c.kubeconfig), framework.Out(t.TempDir()), option))(t)
	}
	first := start(framework.ReuseSetup())
	ct.Must(first.DeployFrom(ctx, framework.YAML("held", `{apiVersion: v1, kind: PersistentVolume, metadata: {name: held, finalizers: [example.com/backup]}}`)))(t)
	ct.Must(first.Close(ctx))(t)

	second := start(framework.Budgets(cleanup.Budgets{Delete: 2 * time.Second}))
	_, err := second.DeployFrom(ctx, framework.YAML("next", `{apiVersion: v1, kind: ConfigMap, metadata: {name: next}}`))
	ct.Earns(t, err, report.Dirty, "the set-up that an earlier run kept", "finalizer example.com/backup")
	_, err = second.Close(ctx)
	ct.Earns(t, err, report.Dirty, "held")
	if left := ct.Must(c.client.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{}))(t).Items; len(left) > 0 {
		t.Errorf("%s is left", left[0].Name)
	}
}
