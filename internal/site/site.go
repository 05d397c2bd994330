// Package site is a cluster that a suite runs on, whether kind's or another, with the way onto its nodes.
package site

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/version"
	"github.com/treacle-test/treacle/internal/wait"
)

// Site is a cluster that answers, and the way onto its nodes. It is safe for concurrent use.
type Site struct {
	Kube       *kube.Client
	Kubeconfig string
	// Wrapped lists the nodes whose runtime is ours to configure: all of them, or none.
	Wrapped  []string
	Borrowed bool // This process must leave it as it was.
	Kept     bool // Treacle made it, and will leave it running.
	Created  bool // This run made it, though maybe in another process.
	Kind     bool // Its disks are directories of its nodes, so forcing can leak none.
	Invite   Invitation
	Ledger   *deletion.Ledger // Prepare opens it.
	Images   Images           // It is nil unless the cluster is kind.

	// Enter makes what Reach needs in the cluster, and is nil where that is nothing. Every API group must answer
	// first, since Kubernetes cannot delete a namespace while one is silent.
	Enter func(ctx context.Context) error
	// Reach puts the helper's program on a node. Host calls it once for each.
	Reach func(ctx context.Context, name string) (*node.Host, error)
	// Switch takes hold of a node's power. It is nil unless the cluster is kind.
	Switch func(ctx context.Context, name string) (*engine.Switch, error)
	// Spare keeps Close from removing a node's helper. It is nil where Close never does.
	Spare func(name string)
	Close func(ctx context.Context, failed bool) error

	mu    sync.Mutex
	hosts map[string]*installation
}

// installation is the helper's program on one node, put there when it is first needed.
type installation struct {
	sync.Mutex
	host *node.Host
}

// Prepare makes sure that a teardown could be proven clean here, and puts the helper on the nodes that are wrapped.
// It returns the versions of the cluster's parts.
func (s *Site) Prepare(ctx context.Context, budget time.Duration, progress io.Writer) (map[string]string, error) {
	showing := wait.WithProgress(ctx, func(line string) { fmt.Fprintln(progress, line) })
	err := wait.Bounded(showing, budget, s.Kube.AwaitEveryGroup)
	if err == nil && s.Enter != nil {
		err = s.Enter(ctx)
	}
	if err == nil {
		s.Ledger, err = deletion.OpenLedger(ctx, s.Kube)
	}
	if err != nil {
		return nil, err
	}
	nodes, err := s.Kube.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	versions := map[string]string{"treacle": version.String()}
	for _, n := range nodes.Items {
		versions["kubernetes"] = n.Status.NodeInfo.KubeletVersion
		versions["kernel"] = n.Status.NodeInfo.KernelVersion
		versions["runtime"] = n.Status.NodeInfo.ContainerRuntimeVersion
	}
	if len(s.Wrapped) > 0 {
		fmt.Fprintln(progress, "installing the node helper")
	}
	return versions, parallel.Each(s.Wrapped, func(name string) error {
		_, err := s.Host(ctx, name)
		return err
	})
}

// Host returns a node that has the helper's program.
func (s *Site) Host(ctx context.Context, name string) (*node.Host, error) {
	s.mu.Lock()
	if s.hosts == nil {
		s.hosts = map[string]*installation{}
	}
	if s.hosts[name] == nil {
		s.hosts[name] = &installation{}
	}
	in := s.hosts[name]
	s.mu.Unlock()

	in.Lock()
	defer in.Unlock()
	if in.host != nil {
		if !in.host.Lost() {
			return in.host, nil
		}
		in.host.Abandon() // one evicted pod or restarted node must not break every later test
	}
	var err error
	in.host, err = s.Reach(ctx, name)
	return in.host, err
}

// Abandon lets go of a node that does not answer, so that the reports need not wait for it. If it comes
// back, it restores itself.
func (s *Site) Abandon(h *node.Host) {
	s.mu.Lock()
	delete(s.hosts, h.Name())
	s.mu.Unlock()
	h.Abandon()
}

// Installed lists the nodes that have the helper's program.
func (s *Site) Installed() []*node.Host {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.hosts))
	s.mu.Unlock()
	var hosts []*node.Host
	for _, in := range all {
		in.Lock()
		if in.host != nil {
			hosts = append(hosts, in.host)
		}
		in.Unlock()
	}
	return hosts
}

// Leave restores the nodes of a cluster that will stay, and closes it.
func (s *Site) Leave(ctx context.Context, failed bool) error {
	if s.Ledger != nil {
		s.Ledger.Close()
	}
	hosts := s.Installed()
	if !s.Borrowed {
		// A cluster that is kept restores itself when the leases end.
		defer func() {
			for _, h := range hosts {
				h.Abandon()
			}
		}()
		return s.Close(ctx, failed)
	}
	err := parallel.Each(hosts, func(h *node.Host) (err error) {
		if s.Kind { // A node that has been restarted keeps the hook, and must be restored.
			h, err = s.Host(ctx, h.Name())
		}
		if err != nil {
			return err
		}
		return h.Close(ctx)
	})
	return errors.Join(err, s.Close(ctx, failed))
}

// Scan looks at some nodes at once, and hands each node's result to use.
func (s *Site) Scan(ctx context.Context, requests map[string]residue.Request, use func(node string, result residue.Result) error) error {
	return parallel.Each(slices.Sorted(maps.Keys(requests)), func(name string) error {
		host, err := s.Host(ctx, name)
		if err != nil {
			return err
		}
		result, err := host.Scan(ctx, requests[name])
		if err != nil {
			return err
		}
		return use(name, result)
	})
}
