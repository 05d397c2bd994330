// Package kindconfig creates, borrows and deletes kind clusters on Docker or podman.
// It never reads or writes the user's kubeconfig.
//
// While a cluster that Treacle created is open, claims that name no storage class get the class "instant", whose
// volumes are made and removed at once. Other claims keep their own provisioners.
//
// Three environment variables apply to [Start]: TREACLE_NODE_IMAGE is the default node image,
// TREACLE_KIND names a cluster to borrow unless [Name] is given, and TREACLE_KEEP=1 acts as [KeepOnFailure].
package kindconfig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"sigs.k8s.io/kind/pkg/cluster"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kind/instant"
	"github.com/treacle-test/treacle/internal/kind/ownership"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

const deleteBudget = 2 * time.Minute

// Cluster is a running kind cluster. It is safe for concurrent use, and must be closed.
type Cluster struct {
	name          string
	kubeconfig    string
	borrowed      bool
	keepOnFailure bool
	engine        engine.Engine
	registry      *ownership.Registry
	lease         *ownership.Lease // nil for a cluster that Treacle did not make
	progress      *progress
	loaded        *loadedImages
	volumes       *instant.Provisioner // nil for a cluster that Treacle did not make

	closing  sync.Once
	closeErr error
}

// Start creates a cluster, or borrows one (see [Name]). A new cluster is returned once its nodes,
// DNS and default ServiceAccount are ready, and a borrowed one once its API server answers.
// If Start fails or ctx ends, it deletes what it made before it returns. After a failure it first saves
// the nodes' logs; see [LogsTo].
func Start(ctx context.Context, options ...Option) (*Cluster, error) {
	s, err := resolve(options)
	if err != nil {
		return nil, verdict.With(report.Refused, err)
	}
	return start(ctx, s)
}

// Open borrows an existing cluster, whoever made it. It fails if there is none of this name.
func Open(ctx context.Context, name string) (*Cluster, error) {
	if err := checkName(name); err != nil {
		return nil, verdict.With(report.Refused, err)
	}
	return start(ctx, &settings{name: name, mustExist: true, budget: defaultStartBudget})
}

func start(ctx context.Context, s *settings) (*Cluster, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, s.budget,
		fmt.Errorf("the budget of %s ran out (kindconfig.StartWithin sets it): %w", s.budget, context.DeadlineExceeded))
	defer cancel()

	c := &Cluster{name: s.name, keepOnFailure: s.keepOnFailure, progress: newProgress(s.progress), loaded: &loadedImages{ids: map[string]string{}}}
	if c.name == "" {
		c.name = "treacle-" + ownership.NewID()
	}
	var err error
	if c.engine, err = engine.Find(ctx); err != nil {
		return nil, err
	}
	if c.registry, err = ownership.Open(c.engine); err != nil {
		return nil, err
	}
	images, err := c.findImages(ctx, s.images)
	if err != nil {
		return nil, err
	}
	if err := c.acquire(ctx, s); err != nil {
		return nil, fmt.Errorf("kind cluster %s: %w", c.name, err)
	}
	if err = c.provisionVolumes(ctx); err == nil {
		err = c.loadImages(ctx, images)
	}
	if err == nil && s.keep && c.lease != nil {
		err = c.keep()
	}
	if err != nil {
		return nil, errors.Join(err, c.Close(ctx, false))
	}
	return c, nil
}

func (c *Cluster) acquire(ctx context.Context, s *settings) error {
	unlock, err := c.registry.LockName(ctx, c.name)
	if err != nil {
		return err
	}
	unlock = sync.OnceFunc(unlock)
	defer unlock()
	nodes, err := c.engine.Nodes(ctx, c.name)
	switch {
	case err != nil:
		return err
	case len(nodes) > 0:
		if c.lease, err = c.registry.Join(nodes); err != nil {
			return err
		}
		unlock() // the lease keeps the cluster now, and borrowers need not queue
		c.borrowed = true
		if err := c.borrow(ctx, nodes); err != nil {
			return errors.Join(err, c.Close(ctx, false))
		}
		return nil
	case s.mustExist:
		return c.absent(ctx)
	}
	return c.create(ctx, s)
}

// Name is the cluster's name in kind.
func (c *Cluster) Name() string { return c.name }

// Kubeconfig is the path of a private kubeconfig for the cluster. Close removes it, unless the cluster is kept.
func (c *Cluster) Kubeconfig() string { return c.kubeconfig }

// Borrowed reports whether the cluster existed before [Start] or [Open].
func (c *Cluster) Borrowed() bool { return c.borrowed }

// Kept reports whether Treacle made the cluster and will leave it running, as [Keep] asks.
func (c *Cluster) Kept() bool { return c.lease != nil && c.lease.Is(ownership.Kept) }

// Close deletes a cluster that Start created, unless it is to be kept; failed says whether the run failed.
// If another run has borrowed it meanwhile, the last to close deletes it. Any other borrowed cluster stays.
//
// Close has its own budget of 2 minutes and works when ctx has ended. Later calls return the first's result.
func (c *Cluster) Close(ctx context.Context, failed bool) error {
	c.closing.Do(func() {
		ctx, cancel := deletionContext(ctx)
		defer cancel()
		if err := c.close(ctx, failed); err != nil {
			c.closeErr = fmt.Errorf("closing kind cluster %s (`treacle prune` tries again): %w", c.name, err)
		}
	})
	return c.closeErr
}

func (c *Cluster) close(ctx context.Context, failed bool) error {
	if c.volumes != nil {
		c.volumes.Stop()
	}
	if c.borrowed {
		defer os.Remove(c.kubeconfig)
	}
	if c.lease == nil {
		return nil
	}
	defer c.lease.Drop() //nolint:errcheck // closing a file that was only locked
	if failed && c.keepOnFailure {
		if err := c.keep(); err != nil {
			return err
		}
	}
	if c.lease.Is(ownership.Kept) {
		return nil
	}
	unlock, err := c.registry.LockName(ctx, c.name)
	if err != nil {
		return err
	}
	defer unlock()
	if !c.borrowed {
		if err := c.lease.Set(ownership.Released); err != nil {
			return err
		}
	}
	// The lease must end under the name's lock, or two last users could each leave the cluster to the other.
	last, err := c.lease.Last()
	if !c.lease.Is(ownership.Released) || c.lease.Is(ownership.Kept) {
		return nil
	}
	if err != nil || !last {
		return err
	}
	return c.delete(ctx)
}

func (c *Cluster) keep() error {
	c.progress.step("Keeping cluster %s until `treacle prune --kept`; its kubeconfig is %s", c.name, c.lease.Kubeconfig())
	return c.lease.Set(ownership.Kept)
}

func (c *Cluster) delete(ctx context.Context) error {
	if err := c.removeNodes(ctx); err != nil {
		return err
	}
	c.progress.step("Deleted cluster %s", c.name)
	return c.lease.Forget()
}

// removeNodes goes by the lease's mark, so it spares a cluster that has only the name in common.
func (c *Cluster) removeNodes(ctx context.Context) error {
	nodes, err := c.engine.Nodes(ctx, c.name)
	if err != nil || !c.lease.Owns(nodes) {
		return err
	}
	return c.engine.Remove(ctx, nodes)
}

func deletionContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(context.WithoutCancel(ctx), deleteBudget, fmt.Errorf("not deleted within %s", deleteBudget))
}

func (c *Cluster) provider() *cluster.Provider {
	runtime := cluster.ProviderWithDocker()
	if c.engine == engine.Podman {
		runtime = cluster.ProviderWithPodman()
	}
	return cluster.NewProvider(runtime, cluster.ProviderWithLogger(kindLogger{progress: c.progress}))
}
