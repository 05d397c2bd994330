package site

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site/existing"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/kindconfig"
)

// An Opener gets a site. It writes its steps to progress, and the logs of a failed start to the directory out.
type Opener func(ctx context.Context, progress io.Writer, out string) (*Site, error)

// Provider says where a site comes from. The public framework.Provider converts to and from it.
type Provider struct {
	open   Opener
	joined *Invitation
}

// From is the provider that calls open.
func From(open Opener) Provider { return Provider{open: open} }

// Opener is nil for the zero Provider.
func (p Provider) Opener() Opener { return p.open }

// Joined is nil unless the provider came from [Join].
func (p Provider) Joined() *Invitation { return p.joined }

// Invitation is what another process of the same suite needs in order to share its cluster.
type Invitation struct {
	Kind       string
	Created    bool
	Existing   *existing.Config
	Namespaces []string // the suite's, whose logs are evidence
	Images     []string // those that have been loaded
	Session    string   // of the suite's records
}

// Kind starts or borrows a kind cluster.
func Kind(options []kindconfig.Option) Provider {
	return From(func(ctx context.Context, progress io.Writer, out string) (*Site, error) {
		// The helper may have to be compiled, which need not wait for the cluster. Installing it reports any error.
		go node.Program(ctx, runtime.GOARCH) //nolint:errcheck // see above
		cluster, err := kindconfig.Start(ctx, append([]kindconfig.Option{kindconfig.Progress(progress), kindconfig.LogsTo(out)}, options...)...)
		if err != nil {
			return nil, err
		}
		return onKind(ctx, cluster)
	})
}

func onKind(ctx context.Context, cluster *kindconfig.Cluster) (*Site, error) {
	s := &Site{
		Kubeconfig: cluster.Kubeconfig(), Borrowed: cluster.Borrowed(), Kept: cluster.Kept(), Created: !cluster.Borrowed(), Kind: true,
		Invite: Invitation{Kind: cluster.Name()}, Close: cluster.Close, Images: cluster,
	}
	nodes, err := node.Kind(ctx, cluster)
	if err == nil {
		s.Kube, err = kube.Connect(s.Kubeconfig, "")
	}
	if err != nil {
		_ = cluster.Close(ctx, true) // the first error says more
		return nil, err
	}
	for _, n := range nodes {
		s.Wrapped = append(s.Wrapped, n.Name())
	}
	s.Switch = func(ctx context.Context, name string) (*engine.Switch, error) {
		e, err := engine.Find(ctx)
		if err != nil {
			return nil, err
		}
		return e.Switch(name)
	}
	names := s.Wrapped
	s.Reach = func(ctx context.Context, name string) (*node.Host, error) {
		if i := slices.Index(names, name); i >= 0 {
			return node.Install(ctx, nodes[i], len(s.Wrapped) > 0)
		}
		return nil, verdict.NoSuch("node", name, names)
	}
	return s, nil
}

func onExisting(ctx context.Context, config existing.Config) (*Site, error) {
	cluster, err := existing.Open(ctx, config, existing.Test)
	if err != nil {
		return nil, err
	}
	return &Site{
		Kube: cluster.Kube, Kubeconfig: cluster.Config.Kubeconfig, Borrowed: true, Enter: cluster.Enter, Reach: cluster.Host, Spare: cluster.Spare,
		Invite: Invitation{Existing: &cluster.Config},
		Close:  func(ctx context.Context, _ bool) error { return cluster.Close(ctx) },
	}, nil
}

// Existing reaches the nodes of any cluster through pods.
func Existing(config existing.Config) Provider {
	return From(func(ctx context.Context, _ io.Writer, _ string) (*Site, error) { return onExisting(ctx, config) })
}

// Join takes an [Invitation] in JSON.
func Join(shared []byte) Provider {
	invite := &Invitation{}
	damaged := json.Unmarshal(shared, invite)
	return Provider{joined: invite, open: func(ctx context.Context, _ io.Writer, _ string) (*Site, error) {
		if damaged != nil {
			return nil, fmt.Errorf("this is not what Cluster.Share returned: %w", damaged)
		}
		if invite.Existing != nil {
			return onExisting(ctx, *invite.Existing)
		}
		cluster, err := kindconfig.Open(ctx, invite.Kind)
		if err != nil {
			return nil, err
		}
		if err := cluster.LoadImages(ctx, invite.Images...); err != nil { // The nodes have them, so this only takes note.
			return nil, errors.Join(err, cluster.Close(ctx, false))
		}
		s, err := onKind(ctx, cluster)
		if err == nil {
			s.Created = invite.Created
		}
		return s, err
	}}
}
