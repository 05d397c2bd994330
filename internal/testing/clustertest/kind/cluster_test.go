package kind

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/treacle-test/treacle/internal/kind/ownership"
	"github.com/treacle-test/treacle/kindconfig"
)

// One cluster serves every check that needs a working one, in the order of its life.
func TestAClusterFromCreationToPruning(t *testing.T) {
	b := newBench(t)
	const usersConfig = "apiVersion: v1\nkind: Config\ncurrent-context: production\n"
	usersPath := filepath.Join(t.TempDir(), "config")
	b.Expect(os.WriteFile(usersPath, []byte(usersConfig), 0o600)).To(Succeed())
	t.Setenv("KUBECONFIG", usersPath)
	b.importHello("treacle-hello:test")

	var progress strings.Builder
	cluster := b.start(kindconfig.ConfigFile("testdata/kind.yaml"), kindconfig.Workers(1), kindconfig.KeepOnFailure(),
		kindconfig.LoadImages("treacle-hello:test"), kindconfig.Progress(&progress))
	name := cluster.Name()
	t.Log("\n" + progress.String())
	b.Expect(progress.String()).To(ContainSubstring("Starting control-plane\n"))
	b.Expect(cluster.Borrowed()).To(BeFalse())
	b.Expect(os.Stat(cluster.Kubeconfig())).To(HaveField("Mode()", os.FileMode(0o600)))

	t.Run("restarting containerd", func(t *testing.T) { checkRuntimeRestart(t, cluster) })
	worker := newVictim(t, cluster)
	t.Run("a node with no FUSE device is named", worker.checkMissingFUSE)
	t.Run("the last user restores a borrowed cluster, whose pods never restarted", worker.checkRestoring)
	t.Run("workloads", func(t *testing.T) { checkWorkloads(t, cluster) })
	t.Run("commands", func(t *testing.T) { checkCommands(t, cluster) })
	t.Run("a kept set-up is reused until it changes", func(t *testing.T) { checkReuse(t, cluster) })
	t.Run("so is a chart, which uses a loaded image", func(t *testing.T) { checkChartReuse(t, cluster) })
	t.Run("borrowing", func(t *testing.T) { checkBorrowing(t, name) })
	t.Run("a silent API group breaks a run at its start", func(t *testing.T) { checkSilentAPIGroup(t, cluster) })
	t.Run("a paused node is broken within the budget", worker.checkPausing)

	b.Expect(b.prune(ownership.PruneOptions{Kept: true})).To(ContainElement("left " + name + ": in use by a live run"))
	instantIsDefault := func() (string, error) {
		return kubectl(t.Context(), cluster, "", "get", "storageclass", "instant", "-o", `jsonpath={.metadata.annotations.storageclass\.kubernetes\.io/is-default-class}`)
	}
	b.Expect(instantIsDefault()).To(Equal("true"))
	b.Expect(cluster.Close(t.Context(), true)).To(Succeed())
	b.Eventually(instantIsDefault).Should(Equal("false"), "nobody serves the class on a kept cluster")
	borrower := startBorrower(t, name)
	b.Eventually(instantIsDefault).Should(Equal("true"), "a borrower serves the class")
	b.Expect(borrower.Process.Kill()).To(Succeed())
	b.Expect(borrower.Wait()).To(MatchError("signal: killed"))
	b.Eventually(instantIsDefault).Should(Equal("false"), "the borrower is dead")
	b.Expect(progress.String()).To(ContainSubstring("its kubeconfig is " + cluster.Kubeconfig()))
	b.Expect(b.prune(ownership.PruneOptions{})).To(ContainElement("left " + name + ": kept on request (--kept deletes it)"))
	b.Expect(b.nodes(name)).To(HaveLen(2))
	b.Expect(cluster.Kubeconfig()).To(BeARegularFile())

	b.Expect(b.nodes(name)).To(ContainElement(HaveField("Status", "paused")))
	began := time.Now()
	b.Expect(b.prune(ownership.PruneOptions{Kept: true})).To(ContainElement("deleted " + name + ": kept on request"))
	t.Logf("deleted with a paused node in %s", time.Since(began))
	b.expectGone(name)

	b.Expect(os.ReadFile(usersPath)).To(BeEquivalentTo(usersConfig))
	b.Expect(os.ReadDir(filepath.Dir(usersPath))).To(HaveLen(1))
}

func checkWorkloads(t *testing.T, cluster *kindconfig.Cluster) {
	g := NewWithT(t)
	try := func(args ...string) (string, error) { return kubectl(t.Context(), cluster, "", args...) }
	soon := func(args ...string) AsyncAssertion {
		return g.Eventually(func() (string, error) { return try(args...) }, 3*time.Minute, 500*time.Millisecond)
	}
	g.Expect(try("get", "nodes", "--no-headers")).To(MatchRegexp(`(?s)control-plane +Ready .*worker +Ready `))
	// Services must survive kube-proxy's full sync, which it also does at a restart.
	g.Expect(try("-n", "kube-system", "rollout", "restart", "daemonset/kube-proxy")).To(ContainSubstring("restarted"))
	g.Expect(try("-n", "kube-system", "rollout", "status", "--timeout=5m", "daemonset/kube-proxy")).To(ContainSubstring("successfully"))
	for _, file := range []string{"testdata/preloaded.yaml", "testdata/pods.yaml"} {
		manifest, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(kubectl(t.Context(), cluster, string(manifest), "apply", "-f", "-")).To(ContainSubstring("created"))
	}
	g.Expect(try("wait", "--for=condition=Ready", "--timeout=5m", "pod", "client", "etcd", "redis", "postgres", "postgres-as-anyone")).
		To(ContainSubstring("condition met"))
	soon("logs", "hello").Should(Equal("hello from a local image"))
	g.Expect(try("exec", "client", "-c", "busybox", "--", "cat", "/proc/self/cgroup")).NotTo(MatchRegexp(`freezer:.*cri-containerd`),
		"runc freezes such a container as it starts, which fails on a busy node")

	address := func(pod string) string {
		out, err := try("get", "pod", pod, "-o", "jsonpath={.spec.nodeName} {.status.podIP}")
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(out).To(HavePrefix(cluster.Name() + "-worker 10.111."))
		return strings.Fields(out)[1]
	}
	g.Expect(try("exec", "client", "-c", "busybox", "--", "wget", "-qO-", "http://"+address("etcd")+":2379/version")).To(ContainSubstring(`"3.5.16"`))
	g.Expect(try("exec", "client", "-c", "redis", "--", "redis-cli", "-h", address("redis"), "config", "get", "appendonly")).To(HaveSuffix("yes"))
	// By the service's name, so through DNS and kube-proxy.
	query := func(password string) []string {
		return []string{"exec", "client", "-c", "postgres", "--", "env", "PGPASSWORD=" + password, "psql", "-h", "postgres", "-U", "shop", "-tAc", "show max_connections", "my orders"}
	}
	soon(query("it's $ecret")...).Should(Equal("42"))
	g.Expect(try(query("wrong")...)).Error().To(MatchError(ContainSubstring("password authentication failed")))
	g.Expect(try("exec", "postgres", "--", "sh", "-c", "readlink /volume/data/pg_wal; stat -c %u /volume/data")).To(Equal("/volume/wal\n999"))
}

// Installing the node helper's hook restarts containerd, which must not cost a pod its sandbox.
func checkRuntimeRestart(t *testing.T, cluster *kindconfig.Cluster) {
	g := NewWithT(t)
	nodes, err := cluster.Nodes(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	const script = `tasks() { ctr --namespace k8s.io tasks list --quiet; }; tasks; systemctl restart containerd; echo ==; tasks`
	for _, node := range nodes {
		out, err := node.Command(t.Context(), "sh", "-ec", script).Output()
		g.Expect(err).NotTo(HaveOccurred())
		before, after, _ := strings.Cut(string(out), "==")
		g.Expect(strings.Fields(before)).NotTo(BeEmpty())
		g.Expect(strings.Fields(after)).To(ContainElements(strings.Fields(before)), node.Name())
	}
}

func checkCommands(t *testing.T, cluster *kindconfig.Cluster) {
	g := NewWithT(t)
	nodes, err := cluster.Nodes(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(nodes).To(HaveExactElements(HaveField("Name()", cluster.Name()+"-control-plane"), HaveField("Name()", cluster.Name()+"-worker")))

	input := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input)
	copy(input, "\x10\x11") // the keys that detach a client
	sum := nodes[1].Command(t.Context(), "sha256sum")
	sum.Stdin = bytes.NewReader(input)
	g.Expect(sum.Output()).To(HavePrefix(fmt.Sprintf("%x", sha256.Sum256(input))))
	g.Expect(nodes[1].Command(t.Context(), "sh", "-c", "exit 7").Run()).To(MatchError("exit status 7"))
	g.Expect(cluster.LoadImages(t.Context(), "absent:1")).To(MatchError(ContainSubstring("build or pull it first")))
}

func checkBorrowing(t *testing.T, name string) {
	g := NewWithT(t)
	expectBorrowed := func(cluster *kindconfig.Cluster, err error) {
		t.Helper()
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(cluster.Borrowed()).To(BeTrue())
		g.Expect(os.ReadFile(cluster.Kubeconfig())).To(ContainSubstring("kind-" + name))
		g.Expect(cluster.Close(t.Context(), true)).To(Succeed())
		g.Expect(cluster.Kubeconfig()).NotTo(BeAnExistingFile())
		g.Expect(cluster.Nodes(t.Context())).To(HaveLen(2))
	}
	expectBorrowed(kindconfig.Start(t.Context(), kindconfig.Name(name), kindconfig.Workers(3)))
	t.Setenv("TREACLE_KIND", name)
	expectBorrowed(kindconfig.Start(t.Context()))
	t.Setenv("TREACLE_STATE", t.TempDir()) // now it is someone else's
	expectBorrowed(kindconfig.Open(t.Context(), name))

	t.Setenv("TREACLE_KIND", "absent")
	g.Expect(kindconfig.Start(t.Context())).Error().To(MatchError(MatchRegexp("absent: .* no cluster of that name: choose from .*" + name)))
}

func TestTwoRunsWithOneNameShareAClusterAndTheLastDeletesIt(t *testing.T) {
	b := newBench(t)
	name := "shared-" + ownership.NewID()
	bare := kindconfig.Config(&v1alpha4.Cluster{Networking: v1alpha4.Networking{DisableDefaultCNI: true}}) // ready sooner
	var borrower *kindconfig.Cluster
	borrowed := make(chan error, 1)
	maker := b.start(kindconfig.Name(name), bare, kindconfig.KeepOnFailure(), kindconfig.Progress(onStep{"Preparing nodes", func() {
		go func() {
			var err error
			borrower, err = kindconfig.Start(t.Context(), kindconfig.Name(name))
			borrowed <- err
		}()
	}}))
	b.Eventually(borrowed).Should(Receive(Succeed()))
	defer borrower.Close(t.Context(), false)
	b.Expect(borrower.Borrowed()).To(BeTrue())

	b.Expect(maker.Close(t.Context(), false)).To(Succeed())
	b.Expect(b.prune(ownership.PruneOptions{})).To(ContainElement("left " + name + ": in use by a live run"))
	b.Expect(kubectl(t.Context(), borrower, "", "get", "nodes", "-o", "name")).To(Equal("node/" + name + "-control-plane"))
	began := time.Now()
	b.Expect(borrower.Close(t.Context(), false)).To(Succeed())
	t.Logf("deleted in %s", time.Since(began))
	b.expectGone(name)
}
