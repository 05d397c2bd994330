package kindconfig

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/treacle-test/treacle/internal/kind/instant"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/wait"
)

func (c *Cluster) defineClass(ctx context.Context) error {
	client, err := kube.Connect(c.kubeconfig, "")
	if err != nil {
		return err
	}
	return wait.For(ctx, answerBudget, "the storage class "+instant.Class, func(ctx context.Context) (string, error) {
		return "", instant.Define(ctx, client.Typed)
	})
}

// provisionVolumes serves the claims that name no class until the cluster is closed. It leaves alone a cluster that Treacle did not make.
func (c *Cluster) provisionVolumes(ctx context.Context) error {
	if c.lease == nil {
		return nil
	}
	client, err := kube.Connect(c.kubeconfig, "")
	if err != nil {
		return err
	}
	p := &instant.Provisioner{
		Client: client.Typed, ControlPlane: c.name + "-control-plane", Directory: instant.Directory, Lock: c.lease.ProvisionerLock(),
		Command: func(ctx context.Context, node, name string, args ...string) *exec.Cmd {
			return Node{name: node, engine: c.engine}.Command(ctx, name, args...)
		},
	}
	if err := p.Start(ctx); err != nil {
		return fmt.Errorf("provisioning the volumes of kind cluster %s: %w", c.name, err)
	}
	c.volumes = p
	return nil
}
