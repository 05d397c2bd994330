// Package spec runs Treacle's fixtures in a Ginkgo suite, and has Gomega matchers for what they find.
//
//	var suite = spec.NewSuite(framework.Kind())
//
//	func TestResilience(t *testing.T) { suite.Run(t) }
//
//	var _ = Describe("etcd", func() {
//		f := suite.Fixture()
//		It("survives a slow disk", func(ctx SpecContext) { ... })
//	})
package spec

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/gorun"
	"github.com/treacle-test/treacle/internal/terminal"
)

// cleanupTime keeps Ginkgo from abandoning a teardown after an interrupt. Teardown has its own budgets.
const cleanupTime = ginkgo.NodeTimeout(time.Hour)

// Suite is one cluster, shared by all the specs of a package and by all processes of `ginkgo -p`.
type Suite struct {
	provider framework.Provider
	options  []framework.Option
	setups   []func(context.Context, *framework.Cluster) error
	test     string
	cluster  *framework.Cluster
}

// NewSuite describes a suite; nothing starts until it runs. The options are the defaults of its fixtures.
func NewSuite(provider framework.Provider, options ...framework.Option) *Suite {
	return &Suite{provider: provider, options: options}
}

// Deploy has manifests deployed once, before any spec, and deleted after the last. It returns the suite.
func (s *Suite) Deploy(paths ...string) *Suite {
	return s.Setup(func(ctx context.Context, c *framework.Cluster) error {
		_, err := c.Deploy(ctx, paths...)
		return err
	})
}

// Setup has a function run once, before any spec and in order with [Suite.Deploy]. It returns the suite.
func (s *Suite) Setup(setup func(context.Context, *framework.Cluster) error) *Suite {
	s.setups = append(s.setups, setup)
	return s
}

// Run runs the package's specs, in place of Ginkgo's RunSpecs. It stops them in time for teardown and the
// reports before the deadline of `go test`. A suite that has its own BeforeSuite calls [Suite.Start] instead.
func (s *Suite) Run(t *testing.T) {
	t.Helper()
	s.test = t.Name()
	gomega.RegisterFailHandler(ginkgo.Fail)
	ginkgo.SynchronizedBeforeSuite(s.Start, s.Join)
	config, reporter := ginkgo.GinkgoConfiguration()
	if left, limited := gorun.Remaining(t); limited && (config.Timeout == 0 || left < config.Timeout) {
		config.Timeout = left
	}
	ginkgo.RunSpecs(t, t.Name(), config, reporter)
}

// Start starts the cluster and runs the set-up. Call it from a BeforeSuite, or from the first function of a
// SynchronizedBeforeSuite and pass its result to [Suite.Join] in the second. It arranges its own cleanup.
func (s *Suite) Start(ctx context.Context) []byte {
	ginkgo.GinkgoHelper()
	s.open(ctx, s.provider)
	for _, setup := range s.setups {
		if err := setup(ctx, s.cluster); err != nil {
			s.cluster.Fail(err)
			ginkgo.Fail(err.Error())
		}
	}
	return s.cluster.Share()
}

// Join gives this process the cluster that [Suite.Start] made in the first.
func (s *Suite) Join(ctx context.Context, shared []byte) {
	ginkgo.GinkgoHelper()
	if s.cluster == nil {
		s.open(ctx, framework.Join(shared))
	}
}

func (s *Suite) open(ctx context.Context, provider framework.Provider) {
	ginkgo.GinkgoHelper()
	// Ginkgo holds its writer's output back, and starting a cluster takes a while.
	options := slices.Concat([]framework.Option{framework.Progress(os.Stdout), framework.Seed(ginkgo.GinkgoRandomSeed())}, s.options)
	cluster, err := framework.Start(ctx, gorun.Package(), provider, options...)
	if err != nil {
		ginkgo.Fail(err.Error())
	}
	s.cluster = cluster
	ginkgo.DeferCleanup(func(ctx context.Context) {
		run, err := cluster.Close(ctx)
		if ginkgo.GinkgoParallelProcess() == 1 {
			fmt.Println()
			terminal.Summary(os.Stdout, run, cluster.Out())
		}
		if err != nil {
			ginkgo.Fail(err.Error())
		}
	}, cleanupTime)
}

// Cluster is the running cluster. Use it inside specs, not while they are being declared.
func (s *Suite) Cluster() *framework.Cluster {
	ginkgo.GinkgoHelper()
	if s.cluster == nil {
		ginkgo.Fail("the suite has no cluster: call suite.Run(t) in place of RunSpecs, or suite.Start in BeforeSuite")
	}
	return s.cluster
}
