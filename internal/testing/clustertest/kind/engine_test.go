// Package kind tests kindconfig and pruning on a real engine.
package kind

import (
	"archive/tar"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kind/ownership"
	"github.com/treacle-test/treacle/kindconfig"
)

// bench is an engine with a registry of the test's own, to which all other clusters are foreign.
type bench struct {
	*WithT
	t        testing.TB
	engine   engine.Engine
	registry *ownership.Registry
	state    string
}

func newBench(t testing.TB) *bench {
	b := &bench{WithT: NewWithT(t), t: t, state: t.TempDir()}
	b.SetDefaultEventuallyTimeout(3 * time.Minute)
	b.SetDefaultEventuallyPollingInterval(500 * time.Millisecond)
	t.Setenv("TREACLE_STATE", b.state)
	t.Setenv("TREACLE_KIND", "")
	t.Setenv("TREACLE_KEEP", "")
	var err error
	b.engine, err = engine.Find(t.Context())
	b.Expect(err).NotTo(HaveOccurred())
	b.registry, err = ownership.Open(b.engine)
	b.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() {
		_, err := b.registry.Prune(context.Background(), ownership.PruneOptions{Kept: true})
		b.Expect(err).NotTo(HaveOccurred())
	})
	return b
}

func (b *bench) run(args ...string) string {
	b.t.Helper()
	out, err := b.engine.Output(context.Background(), args...)
	b.Expect(err).NotTo(HaveOccurred())
	return out
}

func (b *bench) start(options ...kindconfig.Option) *kindconfig.Cluster {
	b.t.Helper()
	cluster, err := kindconfig.Start(b.t.Context(), options...)
	b.Expect(err).NotTo(HaveOccurred())
	b.t.Cleanup(func() { b.Expect(cluster.Close(b.t.Context(), false)).To(Succeed()) })
	return cluster
}

func (b *bench) nodes(cluster string) []engine.Node {
	b.t.Helper()
	nodes, err := b.engine.Nodes(b.t.Context(), cluster)
	b.Expect(err).NotTo(HaveOccurred())
	return nodes
}

// prune returns the lines that `treacle prune` would print.
func (b *bench) prune(o ownership.PruneOptions) []string {
	b.t.Helper()
	outcomes, err := b.registry.Prune(b.t.Context(), o)
	b.Expect(err).NotTo(HaveOccurred())
	var lines []string
	for _, outcome := range outcomes {
		lines = append(lines, outcome.Describe(o.DryRun))
	}
	return lines
}

// expectGone checks that a cluster left no container, volume or record.
func (b *bench) expectGone(cluster string) {
	b.t.Helper()
	b.Expect(b.nodes(cluster)).To(BeEmpty())
	b.Expect(b.run("volume", "ls", "--format", "{{.Labels}}")).NotTo(ContainSubstring(cluster))
	b.Expect(os.ReadDir(filepath.Join(b.state, string(b.engine)))).To(BeEmpty())
}

// importHello gives the engine an image that holds testdata/hello.
func (b *bench) importHello(ref string) {
	dir := b.t.TempDir()
	build := exec.Command("go", "build", "-o", dir, "./testdata/hello")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	out, err := build.CombinedOutput()
	b.Expect(err).NotTo(HaveOccurred(), "%s", out)

	archive, err := os.Create(filepath.Join(b.t.TempDir(), "hello.tar"))
	b.Expect(err).NotTo(HaveOccurred())
	defer archive.Close()
	w := tar.NewWriter(archive)
	b.Expect(w.AddFS(os.DirFS(dir))).To(Succeed())
	b.Expect(w.Close()).To(Succeed())
	b.run("import", archive.Name(), ref)
	b.t.Cleanup(func() { b.run("rmi", ref) })
}

// kubectl runs the control plane's own.
func kubectl(ctx context.Context, cluster *kindconfig.Cluster, stdin string, args ...string) (string, error) {
	nodes, err := cluster.Nodes(ctx)
	if err != nil {
		return "", err
	}
	cmd := nodes[0].Command(ctx, "kubectl", append([]string{"--kubeconfig=/etc/kubernetes/admin.conf"}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	return engine.Output(ctx, cmd)
}

// onStep is a writer of progress that acts at the step which contains its text.
type onStep struct {
	text string
	act  func()
}

func (s onStep) Write(line []byte) (int, error) {
	if strings.Contains(string(line), s.text) {
		s.act()
	}
	return len(line), nil
}
