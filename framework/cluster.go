package framework

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/framework/internal/parts"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/setup"
	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Cluster is one suite's use of a cluster. It is safe for concurrent use, and must be closed.
type Cluster struct {
	site     *site.Site
	settings settings
	run      *record.Run
	past     *teardown.Past

	setup      *setup.Setup
	namespaces []string // the suite's, if another process has deployed it

	mu       sync.Mutex
	live     map[*Fixture]bool
	closing  bool
	failed   bool           // Some test has not passed.
	problems []error        // These belong to no test.
	own      *record.Record // the suite's record, once it has taken the problems

	closeOnce sync.Once
	closeErr  error
}

// Start provides the cluster for a suite, and prepares its nodes. The suite's name tells its records from
// those of other suites in the same output directory.
func Start(ctx context.Context, suite string, provider Provider, options ...Option) (*Cluster, error) {
	settings, err := defaults().with(options)
	if err != nil {
		return nil, err
	}
	open := site.Provider(provider).Opener()
	if open == nil {
		return nil, verdict.Refuse("the suite has no cluster; give it a provider such as framework.Kind()")
	}
	out, err := filepath.Abs(settings.out)
	if err != nil {
		return nil, err
	}
	c := &Cluster{settings: settings, past: teardown.NewPast(), live: map[*Fixture]bool{}}
	if invite := site.Provider(provider).Joined(); invite != nil {
		c.run = record.Join(out, suite, invite.Session)
		c.namespaces = invite.Namespaces
	} else if c.run, err = record.Begin(out, suite); err != nil {
		return nil, err
	}
	if c.site, err = open(ctx, settings.record.Progress, out); err == nil {
		err = c.prepare(ctx)
	}
	if err != nil {
		// A night on which nothing could run must not look like a night without failures.
		own := c.ownRecord()
		own.Fail(err)
		return nil, errors.Join(err, c.finish(context.WithoutCancel(ctx), own))
	}
	c.setup = c.newSetup(suite, site.Provider(provider))
	return c, nil
}

func (c *Cluster) newSetup(suite string, provider site.Provider) *setup.Setup {
	joined := provider.Joined() != nil
	s := c.settings
	// Only the process that began the run has a say over a set-up that is kept.
	resumes := !joined && c.site.Kind && (c.site.Borrowed || c.site.Kept)
	if s.reuseSetup && !resumes && !joined {
		fmt.Fprintln(s.record.Progress, "the set-up will not be reused, since that needs a kind cluster that is kept")
	}
	return &setup.Setup{Site: c.site, Suite: suite, Resumes: resumes, Reuse: resumes && s.reuseSetup, New: func(id string) *teardown.Teardown {
		p := c.newParts(suiteRecord, s, tenancy.Config{ID: id, Ready: s.ready, Adopts: func(string) bool { return false }})
		return teardown.New(p, s.budgets, c.directories(s), func() []string { return nil })
	}}
}

func (c *Cluster) prepare(ctx context.Context) (err error) {
	config := c.site.Kube.Config
	c.run.Secrets.Add(config.BearerToken, config.Password, string(config.KeyData))
	if c.settings.attach {
		c.site.Wrapped = nil
	}
	c.run.Versions, err = c.site.Prepare(ctx, c.settings.budgets.Look, c.settings.record.Progress)
	return err
}

func (c *Cluster) newParts(name string, s settings, config tenancy.Config) parts.Parts {
	return parts.New(c.site, c.run.New(name, s.record), s.cache, config)
}

func (c *Cluster) directories(s settings) teardown.Directories {
	return teardown.Directories{Site: c.site, Locate: s.locate, Grace: s.budgets.Look}
}

// Config returns a configuration for your own clients. It is a copy, with no rate limit.
func (c *Cluster) Config() *rest.Config { return rest.CopyConfig(c.site.Kube.Config) }

// Kubeconfig is the path of a kubeconfig for your own tools, such as Helm. It names no namespace.
func (c *Cluster) Kubeconfig() string { return c.site.Kubeconfig }

// Out is the directory that holds the run's records, reports and evidence.
func (c *Cluster) Out() string { return c.run.Out }

// Wraps reports whether fixtures can wrap volumes, which a power loss needs. Otherwise their faults attach.
func (c *Cluster) Wraps() bool { return len(c.site.Wrapped) > 0 }

// Deploy is [Fixture.Deploy] for what the whole suite shares, such as an operator or a provisioner. Its
// volumes are not wrapped, and it is deleted when the cluster is closed, after every fixture, unless
// [ReuseSetup] keeps it.
func (c *Cluster) Deploy(ctx context.Context, paths ...string) (*Deployed, error) {
	return c.DeployFrom(ctx, Files(paths...))
}

// Save records a test that had no fixture, such as one that was skipped or could not start, as a part of this
// run. It sets the test's suite and seed and, if that is missing, its start.
func (c *Cluster) Save(test report.Test) error {
	test.Seed = c.settings.record.Seed
	if test.Start.IsZero() {
		test.Start = time.Now()
	}
	return c.run.Save(c.run.Secrets.Test(test))
}

// DeployFrom is [Cluster.Deploy] for any source.
func (c *Cluster) DeployFrom(ctx context.Context, sources ...Source) (*Deployed, error) {
	home, err := c.setup.Deploy(ctx, manifestSources(sources))
	if err != nil {
		return nil, err
	}
	return &Deployed{home}, nil
}

func (c *Cluster) suiteNamespaces() []string {
	if c.namespaces != nil {
		return c.namespaces
	}
	return c.setup.Namespaces()
}
