package claims_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

const (
	patience = 2 * time.Minute  // for what should happen
	briefly  = 15 * time.Second // for what should not
	disks    = "/var/treacle-test"
)

// The suite's provisioners, each named as its class and its namespace. One test adopts the second.
var shared, adopted = unique("shared"), unique("adopted")

func unique(name string) string { return name + "-" + strings.ToLower(rand.Text()[:6]) }

func TestMain(m *testing.M) {
	ct.Main(m, func(ctx context.Context, c *framework.Cluster) error {
		_, err := c.DeployFrom(ctx, provisioner(shared, ""), provisioner(adopted, ""))
		return err
	})
}

// provisioner is local-path-provisioner, with orElse after the rm of its teardown script.
func provisioner(name, orElse string) framework.Source {
	return framework.Files("testdata/provisioner.yaml").Vars(map[string]string{"NAME": name, "NAMESPACE": name, "OR_ELSE": orElse})
}

// ownProvisioner deploys one in the fixture's namespace, and returns its class.
func ownProvisioner(t *testing.T, f *framework.Fixture, orElse string) string {
	t.Helper()
	ct.Must(f.DeployFrom(t.Context(), provisioner(f.Namespace(), orElse)))(t)
	return f.Namespace()
}

func deploy(t *testing.T, f *framework.Fixture, format string, args ...any) {
	t.Helper()
	ct.Must(f.DeployFrom(t.Context(), framework.YAML("test.yaml", fmt.Sprintf(format, args...))))(t)
}

const claimYAML = `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
 spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
`

// volume is the claim data-N's, on a node.
type volume struct{ claim, name, node, dir string }

// backup makes n claims, and leaves the Completed pod "backup" that put a file in each.
func backup(t *testing.T, f *framework.Fixture, class string, n int) []volume {
	t.Helper()
	var claims, volumes, mounts string
	for i := range n {
		claims += fmt.Sprintf(claimYAML, fmt.Sprint("data-", i), class)
		volumes += fmt.Sprintf("{name: v%d, persistentVolumeClaim: {claimName: data-%[1]d}},", i)
		mounts += fmt.Sprintf("{name: v%d, mountPath: /data/%[1]d},", i)
	}
	deploy(t, f, `%s---
{apiVersion: v1, kind: Pod, metadata: {name: backup}, spec: {restartPolicy: Never, volumes: [%s], containers: [
  {name: backup, image: "busybox:1.37", command: [sh, -c, "for d in /data/*; do echo rows > $d/table; done"], volumeMounts: [%s]}]}}`,
		claims, volumes, mounts)
	var pod *corev1.Pod
	ct.Until(t, "the pod to complete", func() bool {
		pod = ct.Must(f.Pod("backup").Pods(t.Context()))(t)[0]
		return pod.Status.Phase == corev1.PodSucceeded
	})
	made := make([]volume, n)
	for i := range made {
		claim := fmt.Sprint("data-", i)
		name := ct.Must(f.Claims().Named(claim).State(t.Context()))(t).Object.Spec.VolumeName
		object := ct.Must(f.Client().CoreV1().PersistentVolumes().Get(t.Context(), name, metav1.GetOptions{}))(t)
		made[i] = volume{claim, name, pod.Spec.NodeName, object.Spec.HostPath.Path}
	}
	return made
}

// filled is backup with the pod deleted.
func filled(t *testing.T, f *framework.Fixture, class string, n int) []volume {
	t.Helper()
	volumes := backup(t, f, class, n)
	insist.OK(t, f.Delete(t.Context(), patience, "pod/backup"))
	return volumes
}

func (v volume) hasData(t *testing.T, f *framework.Fixture) bool {
	t.Helper()
	return ct.Must(f.ExecOnNode(t.Context(), v.node, "sh", "-c", `[ ! -e "$0/table" ] || echo yes`, v.dir))(t) != ""
}

// discard removes the files that a test leaked on purpose.
func (v volume) discard(t *testing.T, f *framework.Fixture) {
	t.Helper()
	ct.Must(f.ExecOnNode(t.Context(), v.node, "rm", "-r", v.dir))(t)
}

func (v volume) awaitGone(t *testing.T, f *framework.Fixture) {
	t.Helper()
	ct.Until(t, "volume "+v.name+" to go", func() bool {
		_, err := f.Client().CoreV1().PersistentVolumes().Get(t.Context(), v.name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

// deleteClaim only asks, as a workload would.
func deleteClaim(t *testing.T, f *framework.Fixture, name string) {
	t.Helper()
	insist.OK(t, f.Client().CoreV1().PersistentVolumeClaims(f.Namespace()).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

func await(t *testing.T, claim *cleanup.Claim, want cleanup.ClaimCondition) {
	t.Helper()
	insist.OK(t, claim.Await(t.Context(), want, patience))
}
