package existing_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// treacle prepares a command line of the user's, in a directory that has this file as input.yaml.
func (u user) treacle(t *testing.T, input string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), ct.Treacle(t), append(args, "--kubeconfig", u.kubeconfig, "--context", "test")...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(cmd.Environ(), "TREACLE_OUT=", "TMPDIR="+cmd.Dir)
	insist.OK(t, os.WriteFile(filepath.Join(cmd.Dir, "input.yaml"), []byte(input), 0o644))
	return cmd
}

func exits(t *testing.T, cmd *exec.Cmd, want report.Verdict) []byte {
	t.Helper()
	out, _ := cmd.CombinedOutput()
	if code := cmd.ProcessState.ExitCode(); code != want.ExitCode() {
		t.Fatalf("%q exits %d, want %d:\n%s", cmd.Args, code, want.ExitCode(), out)
	}
	return out
}

// Not parallel: the package's other tests would show in the audit, and have helper namespaces.
func TestAuditLooksAtEveryNodeAndLeavesNothing(t *testing.T) {
	ctx, helpers := t.Context(), namespace(t, "privileged")
	f := fixture(t, ct.Must(newUser(t, rules(t, testRoles...)).start(t, framework.HelperNamespace(helpers)))(t))
	ct.Must(f.Exec(ctx, ct.ScratchWriter(t, f, 1), "mkdir", "/__chaosfs__data__"))(t)

	auditor := newUser(t, rules(t, auditRoles...))
	var result struct{ Findings []report.Finding }
	insist.OK(t, json.Unmarshal(exits(t, auditor.treacle(t, "", "audit", "--json"), report.Dirty), &result))
	if !slices.ContainsFunc(result.Findings, func(found report.Finding) bool {
		return found.Namespace == f.Namespace() && found.Path == "/__chaosfs__data__"
	}) || slices.ContainsFunc(result.Findings, func(found report.Finding) bool { return strings.HasPrefix(found.Pod, "treacle-helper") }) {
		t.Errorf("want the directory and no helper's pod, and have %+v", result.Findings)
	}
	for _, n := range ct.Must(admin.Typed.CoreV1().Namespaces().List(ctx, metav1.ListOptions{}))(t).Items {
		if strings.HasPrefix(n.Name, "treacle-helpers-") {
			t.Errorf("namespace %s is left", n.Name)
		}
	}
}

// The helper's streams and the load's connections all go over WebSocket.
func TestScenarioThroughAGatewayThatRejectsSPDY(t *testing.T) {
	ct.Parallel(t)
	run := newUser(t, rules(t, testRoles...)).withoutSPDY(t).treacle(t, `apiVersion: treacle/v1
kind: Scenario
name: elsewhere
deploy: [builtin:redis]
load: {redis: {statefulSet: redis}}
steps:
  - inject: {name: slow, target: {statefulSet: redis}, delay: 10ms, ops: [fsync]}
  - observe: {for: 2s, expect: {restarts: {atMost: 0}}}
`, "run", "input.yaml")
	exits(t, run, report.Passed)
	test := ct.Must(report.Read(filepath.Join(run.Dir, "artifacts/report.json")))(t).Tests[0]
	if len(test.Faults) != 1 || !slices.Contains(test.Rerun, "--kubeconfig") {
		t.Errorf("want a fault and the way to the same cluster, and have %+v", test)
	}
}

func TestKilledRunGivesTheFilesBackAndItsPodEnds(t *testing.T) {
	ct.Parallel(t)
	u, helpers := newUser(t, rules(t, testRoles...)), namespace(t, "privileged")
	f := fixture(t, ct.Must(u.start(t))(t))
	db := ct.ScratchWriter(t, f, 1)
	before := mounts(t, f, db)
	inject := u.treacle(t, `apiVersion: chaos-mesh.org/v1alpha1
kind: IOChaos
metadata: {name: slow}
spec: {action: latency, mode: all, selector: {labelSelectors: {app: db}}, volumePath: /data, delay: 10ms}
`, "inject", "input.yaml", "--namespace", f.Namespace(), "--helper-namespace", helpers)
	inject.Stderr = t.Output()
	insist.OK(t, inject.Start())
	ct.Until(t, "the attachment", func() bool { return strings.Contains(mounts(t, f, db), "fuse.treacle") })
	insist.OK(t, inject.Process.Kill())
	_ = inject.Wait() // killed

	ct.Until(t, "the helper's pod to complete", func() bool { return helperPods(t, helpers)[0].Status.Phase == corev1.PodSucceeded })
	if after := mounts(t, f, db); after != before {
		t.Errorf("the mounts were\n%s\nand are\n%s", before, after)
	}
	ct.Must(u.start(t, framework.HelperNamespace(helpers)))(t)
	ct.Until(t, "the next run to have deleted the pod", func() bool { return len(helperPods(t, helpers)) == 0 })
	ct.Ends(t, f, report.Passed)
}
