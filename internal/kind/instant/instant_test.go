package instant

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
	discovery "k8s.io/client-go/discovery/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/treacle-test/treacle/internal/wait"
)

// cluster has this machine for its node.
type cluster struct {
	*testing.T
	*Provisioner
	down       atomic.Bool
	handedBack string // This file appears when the guard's input ends.
}

func defaultClass(name, by string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{defaultKey: "true"}}, Provisioner: by}
}

func newCluster(t *testing.T, kubernetes string) *cluster {
	client := fake.NewClientset(defaultClass("standard", "rancher.io/local-path"))
	client.Discovery().(*discovery.FakeDiscovery).FakedServerVersion = &version.Info{GitVersion: kubernetes}
	c := &cluster{T: t, handedBack: filepath.Join(t.TempDir(), "handed back")}
	c.Provisioner = &Provisioner{Client: client, Directory: t.TempDir(), Lock: filepath.Join(t.TempDir(), "lock")}
	c.Command = func(ctx context.Context, _, name string, args ...string) *exec.Cmd {
		switch {
		case name == "sh":
			return exec.CommandContext(ctx, "sh", "-c", `cat; touch "$0"`, c.handedBack)
		case c.down.Load():
			return exec.CommandContext(ctx, "sh", "-c", "echo the node is down >&2; exit 1")
		}
		return exec.CommandContext(ctx, name, args...)
	}
	c.ok(Define(t.Context(), client))
	return c
}

func (c *cluster) ok(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) start() (stop func()) {
	p := *c.Provisioner
	c.ok(p.Start(c.Context()))
	return p.Stop
}

func (c *cluster) await(what string, holds func() bool) {
	c.Helper()
	c.ok(wait.For(c.Context(), time.Minute, what, func(context.Context) (string, error) {
		if holds() {
			return "", nil
		}
		return "not yet", nil
	}))
}

func (c *cluster) claim(name, class string, mode corev1.PersistentVolumeAccessMode) {
	_, err := c.Client.CoreV1().PersistentVolumeClaims("test").Create(c.Context(), &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Annotations: map[string]string{selectedNodeKey: "node"}},
		Spec:       corev1.PersistentVolumeClaimSpec{StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
	}, metav1.CreateOptions{})
	c.ok(err)
}

func (c *cluster) hasVolume(claim string) bool {
	_, err := c.Client.CoreV1().PersistentVolumes().Get(c.Context(), "pvc-"+claim, metav1.GetOptions{})
	return err == nil
}

// volume waits for a claim's volume, and returns its directory.
func (c *cluster) volume(claim string) string {
	c.await("the volume of "+claim, func() bool { return c.hasVolume(claim) })
	return filepath.Join(c.Directory, "pvc-"+claim+"_test_"+claim)
}

func (c *cluster) release(claim, spec string) {
	c.ok(c.Client.CoreV1().PersistentVolumeClaims("test").Delete(c.Context(), claim, metav1.DeleteOptions{}))
	patch := `{"spec":` + spec + `,"status":{"phase":"Released"}}`
	_, err := c.Client.CoreV1().PersistentVolumes().Patch(c.Context(), "pvc-"+claim, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	c.ok(err)
}

func (c *cluster) awaitWarning(text string) {
	c.Helper()
	c.await("a warning with "+text, func() bool {
		events, err := c.Client.CoreV1().Events("").List(c.Context(), metav1.ListOptions{})
		return err == nil && strings.Contains(events.String(), text)
	})
}

func (c *cluster) isDefault() bool {
	class, err := c.Client.StorageV1().StorageClasses().Get(c.Context(), Class, metav1.GetOptions{})
	return err == nil && isDefault(*class)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestOnlyItsOwnVolumesAreMadeAndRemoved(t *testing.T) {
	c := newCluster(t, "v1.34.3")
	defer c.start()()
	c.claim("theirs", "standard", corev1.ReadWriteOnce)
	c.claim("shared", Class, corev1.ReadWriteMany)
	for _, name := range []string{"retained", "moved", "data"} {
		c.claim(name, Class, corev1.ReadWriteOnce)
	}
	retained := c.volume("retained")
	c.volume("moved")
	data := c.volume("data")
	if info, err := os.Stat(data); err != nil || info.Mode().Perm() != 0o777 {
		t.Fatalf("not every user can write to the volume: %v, %v", info, err)
	}
	c.ok(os.WriteFile(filepath.Join(data, "file"), nil, 0o600))
	elsewhere := t.TempDir()
	c.release("retained", `{"persistentVolumeReclaimPolicy":"Retain"}`)
	c.release("moved", `{"hostPath":{"path":"`+elsewhere+`"}}`)
	c.release("data", "{}")
	c.await("the volume to go", func() bool { return !c.hasVolume("data") })
	c.awaitWarning("use ReadWriteOnce")
	if exists(data) || !exists(retained) || !exists(elsewhere) {
		t.Errorf("deleted exists: %t, retained: %t, elsewhere: %t", exists(data), exists(retained), exists(elsewhere))
	}
	if c.hasVolume("theirs") || c.hasVolume("shared") {
		t.Error("it served a claim of another class, or one that it cannot satisfy")
	}
}

func TestAVolumeStaysUntilItsFilesHaveGone(t *testing.T) {
	c := newCluster(t, "v1.34.3")
	defer c.start()()
	c.claim("data", Class, corev1.ReadWriteOnce)
	dir := c.volume("data")
	c.down.Store(true)
	c.release("data", "{}")
	c.awaitWarning("the node is down")
	if !c.hasVolume("data") {
		t.Fatal("the volume's object went before its files")
	}
	c.down.Store(false)
	c.await("the volume to go", func() bool { return !c.hasVolume("data") && !exists(dir) })
}

func TestAUsersDefaultClassWins(t *testing.T) {
	c := newCluster(t, "v1.34.3")
	defer c.start()()
	if !c.isDefault() {
		t.Fatal("the class is no default once Start has returned")
	}
	classes := c.Client.StorageV1().StorageClasses()
	_, err := classes.Create(t.Context(), defaultClass("mine", "example.com/mine"), metav1.CreateOptions{})
	c.ok(err)
	c.await("the class to yield", func() bool { return !c.isDefault() })
	c.ok(classes.Delete(t.Context(), "mine", metav1.DeleteOptions{}))
	c.await("the class to return", c.isDefault)
	c.ok(classes.Delete(t.Context(), "standard", metav1.DeleteOptions{}))
	c.await("the class to leave a cluster with no default as it is", func() bool { return !c.isDefault() })
}

func TestAnOldClusterKeepsItsOneDefault(t *testing.T) {
	c := newCluster(t, "v1.25.16")
	defer c.start()()
	if c.isDefault() {
		t.Error("Kubernetes 1.25 has two default classes")
	}
}

func TestAnotherProcessTakesOver(t *testing.T) {
	c := newCluster(t, "v1.34.3")
	stopFirst := c.start()
	defer c.start()()
	if exists(c.handedBack) {
		t.Fatal("the default was handed back while it was served")
	}
	stopFirst()
	if !exists(c.handedBack) {
		t.Error("the first left without handing the default back")
	}
	c.claim("data", Class, corev1.ReadWriteOnce)
	c.volume("data")
}
