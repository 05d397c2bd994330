package memsite_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/command/doctor"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/memsite"
	"github.com/treacle-test/treacle/report"
	"github.com/treacle-test/treacle/scenarios"
)

// addNodes makes nodes whose names say what they are: old, tainted or cordoned.
func addNodes(t *testing.T, kubeconfig, names string) {
	t.Helper()
	api := ct.Must(kube.Connect(kubeconfig, ""))(t).Typed.CoreV1()
	for name := range strings.FieldsSeq(names) {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		n.Status.NodeInfo = corev1.NodeSystemInfo{OperatingSystem: "linux", KernelVersion: "6.12"}
		if strings.Contains(name, "old") {
			n.Status.NodeInfo.KernelVersion = "6.1"
			n.Annotations = map[string]string{memsite.Obstacle: "no passthrough"}
		}
		if strings.Contains(name, "tainted") {
			n.Spec.Taints = []corev1.Taint{{Key: "pool", Effect: corev1.TaintEffectNoSchedule}}
		}
		n.Spec.Unschedulable = strings.Contains(name, "cordoned")
		ct.Must(api.Nodes().Create(t.Context(), n, metav1.CreateOptions{}))(t)
	}
}

func TestNodesAreCheckedForAttaching(t *testing.T) {
	const cannot = "IO faults cannot attach on old-1, old-2 (Linux 6.1): no passthrough"
	for nodes, c := range map[string]struct {
		want   report.Verdict
		warned bool
	}{
		"new":                     {report.Passed, false},
		"new old-tainted":         {report.Passed, false},
		"old-1 old-2":             {report.Refused, false},
		"old-1 old-2 cordoned":    {report.Refused, false},
		"old-1 old-2 new":         {report.Passed, true},
		"old-1 old-2 new-tainted": {report.Passed, true},
	} {
		t.Run(nodes, func(t *testing.T) {
			t.Parallel()
			f := open(t, framework.Attach())
			addNodes(t, f.Kubeconfig(), nodes)
			if err := f.RequireIOFaults(t.Context()); c.want == report.Refused {
				ct.Earns(t, err, c.want, cannot)
			} else {
				insist.OK(t, err)
			}
			if timeline := fmt.Sprint(f.Record().Timeline); strings.Contains(timeline, cannot+". Keep the workload off") != c.warned {
				t.Errorf("the timeline is %s", timeline)
			}
		})
	}
}

func TestOnlyAScenarioThatMustAttachIsRefusedAndItDeploysNothing(t *testing.T) {
	const inject = "deploy: [pod.yaml], steps: [{inject: {target: {pod: db}, delay: 1ms}}]"
	for name, c := range map[string]struct {
		plan    string
		options []framework.Option
		refused bool
		pods    int
	}{
		"an IO fault":      {inject, []framework.Option{framework.Attach()}, true, 0},
		"no IO fault":      {"steps: [{observe: {for: 10ms}}]", []framework.Option{framework.Attach()}, false, 0},
		"a wrapped volume": {inject, nil, false, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			for file, text := range map[string]string{
				"scenario.yaml": "{apiVersion: treacle/v1, kind: Scenario, name: s, " + c.plan + "}",
				"pod.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: db, ` + busy + `},
  spec: {volumes: [{name: data, emptyDir: {}}], containers: [{name: db, image: db, volumeMounts: [{name: data, mountPath: /data}]}]}}`,
			} {
				insist.OK(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644))
			}
			f := open(t, c.options...)
			addNodes(t, f.Kubeconfig(), "old")
			err := ct.Must(scenarios.Load(filepath.Join(dir, "scenario.yaml"), scenarios.Options{}))(t).Run(t.Context(), f)
			if c.refused {
				ct.Earns(t, err, report.Refused, "no node can take one")
			} else {
				insist.OK(t, err)
			}
			if pods := ct.Must(f.Client().CoreV1().Pods(f.Namespace()).List(t.Context(), metav1.ListOptions{}))(t).Items; len(pods) != c.pods {
				t.Errorf("%d pods were deployed", len(pods))
			}
		})
	}
}

func TestDoctorNamesEachPool(t *testing.T) {
	kubeconfig := memsite.Serve(t)
	provider := site.Provider(memsite.Provider(kubeconfig))
	var out strings.Builder
	if err := doctor.ReportCluster(t.Context(), provider, &out); err == nil || !strings.Contains(out.String(), "missing  nodes") {
		t.Errorf("with no usable node: %v\n%s", err, &out)
	}
	addNodes(t, kubeconfig, "new old")
	insist.OK(t, doctor.ReportCluster(t.Context(), provider, &out))
	for _, want := range []string{
		"ok       nodes            IO faults can attach on new (Linux 6.12)\n",
		"limited  nodes            IO faults cannot attach on old (Linux 6.1): no passthrough;",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}
