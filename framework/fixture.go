package framework

import (
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/framework/internal/grip"
	"github.com/treacle-test/treacle/framework/internal/health"
	"github.com/treacle-test/treacle/framework/internal/injector"
	"github.com/treacle-test/treacle/framework/internal/nodes"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/framework/internal/window"
	"github.com/treacle-test/treacle/internal/parallel"
)

// Fixture is one test's share of the cluster: a namespace, helpers on the nodes, faults and loads.
// It is safe for concurrent use, and must be closed.
type Fixture struct {
	cluster  *Cluster
	settings settings
	record   *record.Record
	home     *tenancy.Tenancy
	health   *health.Health
	injector *injector.Injector
	grips    *grip.Grips
	nodes    *nodes.Nodes
	teardown *teardown.Teardown
	work     *parallel.Background
	watcher  window.Watcher

	closeOnce sync.Once
	closeErr  error
}

func (c *Cluster) newFixture(name string, s settings) *Fixture {
	// On a cluster that the run did not create, what appears in a namespace may well be a neighbour's.
	adopts := func(namespace string) bool { return c.site.Created || slices.Contains(s.adopt, namespace) }
	p := c.newParts(name, s, tenancy.Config{Ready: s.ready, Exclusive: true, TakesTurns: c.site.Kind, Alone: s.alone, Adopts: adopts})
	p.Home.OnPod(p.Health.SawPod)
	disks := injector.New(p, injector.Config{Volumes: s.volumes, Attach: s.attach, Power: s.power, Ready: s.ready, Removal: s.budgets.Faults})
	return &Fixture{
		cluster: c, settings: s, record: p.Record, home: p.Home, health: p.Health, work: p.Work,
		injector: disks, grips: grip.New(p, s.ready), nodes: &nodes.Nodes{Parts: p, Injector: disks, Alone: s.alone, Budget: s.ready},
		teardown: teardown.New(p, s.budgets, c.directories(s), c.suiteNamespaces),
	}
}

// NewFixture sets up the test of this name. If that fails, the failure is recorded and nothing is left.
func (c *Cluster) NewFixture(ctx context.Context, name string, options ...Option) (*Fixture, error) {
	settings, err := c.settings.with(options)
	if err != nil {
		refused := c.run.New(name, c.settings.record)
		refused.Fail(err)
		return nil, errors.Join(err, refused.Save())
	}
	f := c.newFixture(name, settings)
	c.mu.Lock()
	closing := c.closing
	if !closing {
		c.live[f] = true
	}
	c.mu.Unlock()
	if closing {
		return nil, errors.New("the run is ending, so no test can start")
	}
	if err := f.setUp(ctx); err != nil {
		f.Fail(err)
		_ = f.Close(ctx) // recorded, and a consequence of the first error
		return nil, err
	}
	return f, nil
}

func (f *Fixture) setUp(ctx context.Context) error {
	if err := f.record.SaveUnfinished(); err != nil {
		return err
	}
	if err := f.cluster.setup.Settle(ctx); err != nil {
		return err
	}
	if err := f.teardown.Later(teardown.Finisher{Finish: func(ctx context.Context) { f.record.Problem(f.injector.Disarm(ctx)) }}); err != nil {
		return err
	}
	if err := f.home.Open(ctx); err != nil {
		return err
	}
	if err := f.home.Adopt(ctx, f.settings.adopt); err != nil {
		return err
	}
	if err := f.home.CoverPulls(ctx); err != nil {
		return err
	}
	return f.home.Visit(ctx, f.settings.visit)
}

// Namespace is the fixture's own namespace, where objects that name none go. Manifests can refer to it as
// ${TREACLE_NAMESPACE}.
func (f *Fixture) Namespace() string { return f.home.ID }

// Namespaces lists the fixture's own namespace, and then those that it has adopted, shares or visits.
func (f *Fixture) Namespaces() []string { return f.home.Visible() }

// Cluster is the cluster that made the fixture.
func (f *Fixture) Cluster() *Cluster { return f.cluster }

// Config is [Cluster.Config].
func (f *Fixture) Config() *rest.Config { return f.cluster.Config() }

// Kubeconfig is [Cluster.Kubeconfig]. What a tool creates in the fixture's namespace is wrapped and torn
// down like anything else.
func (f *Fixture) Kubeconfig() string { return f.cluster.Kubeconfig() }

// Client is a client for the built-in kinds.
func (f *Fixture) Client() kubernetes.Interface { return f.home.Kube.Typed }

// Seed is the seed of the fixture's draws.
func (f *Fixture) Seed() int64 { return f.record.Seed() }

// Context returns a child of ctx that ends as soon as the test can no longer pass, as when a guard
// trips; [context.Cause] says why. The fixture's own waits end then anyway: give this to the others.
// Treacle's waits under it also show what they are waiting for in the fixture's progress.
func (f *Fixture) Context(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(f.record.Showing(ctx))
	halted := f.record.Halted()
	if cause := context.Cause(halted); cause != nil {
		cancel(cause)
	}
	context.AfterFunc(halted, func() { cancel(context.Cause(halted)) })
	return ctx
}
