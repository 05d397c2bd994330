package existing_test

import (
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func TestCleanTeardownUsesOneNodeAndLeavesNoPod(t *testing.T) {
	ct.Parallel(t)
	ctx, helpers := t.Context(), namespace(t, "privileged")
	cluster := ct.Must(newUser(t, rules(t, testRoles...)).start(t, framework.HelperNamespace(helpers)))(t)
	f := fixture(t, cluster)
	if pods := helperPods(t, helpers); len(pods) > 0 {
		t.Errorf("%d helper pods run before any node is needed", len(pods))
	}
	db := ct.Writer(t, f, 1)
	nodeName := ct.Must(db.Pods(ctx))(t)[0].Spec.NodeName
	if got := ct.Must(f.ExecOnNode(ctx, nodeName, "sh", "-c", "uname -n; cat /proc/1/comm; ls -d /kind"))(t); got != nodeName+"\nsystemd\n/kind\n" {
		t.Errorf("a command on node %s saw:\n%s", nodeName, got)
	}
	_, err := f.ExecOnNode(ctx, nodeName, "sh", "-c", "echo no >&2; exit 7")
	ct.Earns(t, err, report.Failed, "code 7: no")
	_, err = f.ExecOnNode(ctx, "nowhere", "true")
	ct.Earns(t, err, report.Refused, `no node "nowhere"`)
	insist.OK(t, f.Kill(ctx, db))
	ct.Ends(t, f, report.Passed)
	insist.OK(t, f.Close(ctx))

	if pods := helperPods(t, helpers); len(pods) != 1 || pods[0].Spec.NodeName != nodeName {
		t.Errorf("want one helper pod, on %s, and have %v", nodeName, pods)
	}
	own := ct.Must(clientcmd.LoadFromFile(cluster.Kubeconfig()))(t)
	if own.CurrentContext != "test" || len(own.Contexts) != 1 || own.Contexts["test"].Namespace != "" {
		t.Errorf("the kubeconfig for tools has the contexts %v, and uses %q", own.Contexts, own.CurrentContext)
	}
	closeCluster(t, cluster)
	if pods := helperPods(t, helpers); len(pods) > 0 {
		t.Errorf("pod %s is left", pods[0].Name)
	}
	if _, err := os.Stat(cluster.Kubeconfig()); err == nil {
		t.Error("the copy of the credentials is left")
	}
}

func TestDirtyTeardownInAJoinedProcess(t *testing.T) {
	ct.Parallel(t)
	first := ct.Must(newUser(t, rules(t, testRoles...)).start(t))(t)
	f := fixture(t, ct.Must(start(t, framework.Join(first.Share())))(t))
	ct.Must(f.Exec(t.Context(), ct.ScratchWriter(t, f, 1), "mkdir", "/__chaosfs__data__"))(t)
	ct.Ends(t, f, report.Dirty, "/__chaosfs__data__", "db-0")
}

func TestMissingPermissionsAreNamed(t *testing.T) {
	ct.Parallel(t)
	granted := rules(t, testRoles...)
	for i, rule := range granted {
		if strings.Contains(rule.Resources[0], "exec") {
			granted[i].Verbs = []string{"get"}
		}
	}
	_, err := newUser(t, granted).start(t)
	ct.Earns(t, err, report.Refused, "\n  create pods/exec (ClusterRole treacle-helper-pods)", "\n  create pods/portforward (ClusterRole treacle-test)", "docs/rbac.yaml")
	if strings.Contains(err.Error(), "namespaces") {
		t.Errorf("it names a permission that the user has: %v", err)
	}
}

func TestClusterThatSaysNo(t *testing.T) {
	ct.Parallel(t)
	u := newUser(t, rules(t, testRoles...))
	_, err := u.start(t, framework.HelperNamespace(namespace(t, "baseline")))
	ct.Earns(t, err, report.Refused, `violates PodSecurity "baseline`, "pod-security.kubernetes.io/enforce=privileged")
	_, err = u.start(t, framework.HelperNamespace("no-such"))
	ct.Earns(t, err, report.Refused, `"no-such" not found`, "--helper-namespace")
	_, err = start(t, framework.Existing(u.kubeconfig, ""))
	ct.Earns(t, err, report.Broken, admin.Config.Host, "Unauthorized")
}
