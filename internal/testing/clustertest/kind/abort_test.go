package kind

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/kind/pkg/apis/config/defaults"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/treacle-test/treacle/internal/kind/ownership"
	"github.com/treacle-test/treacle/kindconfig"
)

// With one of these set to a cluster's name, this binary is a run.
const (
	doomedVariable   = "TREACLE_TEST_DOOMED_CLUSTER"   // It is killed while its cluster starts.
	borrowerVariable = "TREACLE_TEST_BORROWED_CLUSTER" // It borrows the cluster until it is killed.
)

func TestMain(m *testing.M) {
	if name := os.Getenv(doomedVariable); name != "" {
		die := func() { _ = syscall.Kill(0, syscall.SIGKILL) }
		_, err := kindconfig.Start(context.Background(), kindconfig.Name(name), kindconfig.Progress(onStep{"Writing configuration", die}))
		panic(err)
	}
	if name := os.Getenv(borrowerVariable); name != "" {
		if _, err := kindconfig.Open(context.Background(), name); err != nil {
			panic(err)
		}
		time.Sleep(time.Hour)
	}
	os.Exit(m.Run())
}

func startBorrower(t *testing.T, name string) *exec.Cmd {
	run := exec.CommandContext(t.Context(), os.Args[0])
	run.Env = append(os.Environ(), borrowerVariable+"="+name)
	run.Stderr = os.Stderr
	NewWithT(t).Expect(run.Start()).To(Succeed())
	return run
}

func TestPruneDeletesADeadRunsClusterAndNoForeignOne(t *testing.T) {
	b := newBench(t)
	kill := func(name string) {
		run := exec.Command(os.Args[0])
		run.Env = append(os.Environ(), doomedVariable+"="+name)
		run.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		out, err := run.CombinedOutput()
		b.Expect(err).To(MatchError("signal: killed"), "%s", out)
	}
	dead, usurped := "dead-"+ownership.NewID(), "usurped-"+ownership.NewID()
	kill(dead)

	// The user deletes another dead run's cluster by hand, and makes their own under its name.
	kill(usurped)
	b.Expect(b.engine.Remove(t.Context(), b.nodes(usurped))).To(Succeed())
	image := cmp.Or(os.Getenv("TREACLE_NODE_IMAGE"), defaults.Image)
	foreign := b.run("create", "--label", "io.x-k8s.kind.cluster="+usurped, "--label", "io.x-k8s.kind.role=control-plane", image)
	defer b.run("rm", "--volumes", foreign)
	b.Expect(kindconfig.Open(t.Context(), usurped)).Error().To(MatchError(ContainSubstring("its control plane is not running")))

	b.Expect(b.prune(ownership.PruneOptions{DryRun: true})).To(ContainElement("would delete " + dead + ": its run is dead"))
	b.Expect(b.nodes(dead)).To(HaveLen(1))
	b.Expect(b.prune(ownership.PruneOptions{Kept: true})).To(ContainElements(
		"deleted "+dead+": its run is dead", "left "+usurped+": not made by Treacle as this user"))
	b.expectGone(dead)
	b.Expect(b.nodes(usurped)).To(HaveLen(1))
}

func TestACancelledStartLeavesNothing(t *testing.T) {
	for _, step := range []string{"Preparing nodes", "Starting control-plane"} {
		t.Run(step, func(t *testing.T) {
			b := newBench(t)
			name := "cancelled-" + ownership.NewID()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			_, err := kindconfig.Start(ctx, kindconfig.Name(name), kindconfig.Workers(1), kindconfig.Keep(), kindconfig.Progress(onStep{step, cancel}))
			b.Expect(err).To(MatchError(context.Canceled))
			b.Expect(err).To(MatchError(HavePrefix("kind cluster " + name + ": stopped at ")))
			b.Expect(err).NotTo(MatchError(ContainSubstring("treacle prune")))
			b.expectGone(name)
		})
	}
}

func TestAFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	for cause, option := range map[string]kindconfig.Option{
		"networking.dnsDomain: Invalid value": kindconfig.Config(&v1alpha4.Cluster{
			KubeadmConfigPatches: []string{"kind: ClusterConfiguration\nnetworking: {dnsDomain: not a domain}"},
		}),
		"invalid pod subnet":     kindconfig.Config(&v1alpha4.Cluster{Networking: v1alpha4.Networking{PodSubnet: "wide"}}),
		"build or pull it first": kindconfig.LoadImages("absent:1"),
		"is not an image's name": kindconfig.Image("--help"),
	} {
		t.Run(cause, func(t *testing.T) {
			b := newBench(t)
			name := "failed-" + ownership.NewID()
			b.Expect(kindconfig.Start(t.Context(), kindconfig.Name(name), kindconfig.KeepOnFailure(), kindconfig.LogsTo(t.TempDir()), option)).
				Error().To(MatchError(ContainSubstring(cause)))
			b.expectGone(name)
		})
	}
}

// kubeadm fails while it makes its certificates, before any part of the control plane has started.
func TestAFailedKubeadmGivesItsErrorLineAndLeavesTheNodesLogs(t *testing.T) {
	b := newBench(t)
	name := "failed-" + ownership.NewID()
	logs := t.TempDir()
	config := &v1alpha4.Cluster{KubeadmConfigPatches: []string{"kind: ClusterConfiguration\ncertificatesDir: /dev/null/pki"}}
	_, err := kindconfig.Start(t.Context(), kindconfig.Name(name), kindconfig.Config(config), kindconfig.LogsTo(logs))
	t.Log(err)
	b.Expect(err).To(MatchError(MatchRegexp(`error execution phase certs/ca: .*/dev/null`)))
	b.Expect(err.Error()).NotTo(ContainSubstring(".go:"))
	b.expectGone(name)

	saved, _ := filepath.Glob(filepath.Join(logs, "*"))
	b.Expect(saved).To(HaveLen(1))
	b.Expect(err.Error()).To(ContainSubstring("logs are in " + saved[0]))
	for file, want := range map[string]string{
		"failed-command.log":                "runner.go:",
		name + "-control-plane-journal.log": "containerd",
		name + "-control-plane-console.log": "starting init",
	} {
		b.Expect(os.ReadFile(filepath.Join(saved[0], file))).To(ContainSubstring(want), file)
	}
}
