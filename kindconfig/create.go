package kindconfig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
	"sigs.k8s.io/kind/pkg/cluster"

	"github.com/treacle-test/treacle/internal/kind/imagename"
	"github.com/treacle-test/treacle/internal/kind/nodeimage"
)

const stragglerWait = 2 * time.Second

func (c *Cluster) create(ctx context.Context, s *settings) (err error) {
	config := s.config
	if err := c.prepareImages(ctx, config); err != nil {
		return err
	}
	if c.lease, err = c.registry.Create(); err != nil {
		return err
	}
	c.kubeconfig = c.lease.Kubeconfig()
	mark := v1alpha4.Mount{HostPath: os.DevNull, ContainerPath: c.lease.Mark(), Readonly: true}
	for i := range config.Nodes {
		config.Nodes[i].ExtraMounts = append(config.Nodes[i].ExtraMounts, mark)
	}

	var kindErr error
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		kindErr = c.provider().Create(c.name,
			cluster.CreateWithV1Alpha4Config(config.DeepCopy()),
			cluster.CreateWithKubeconfigPath(c.kubeconfig),
			cluster.CreateWithRetain(true)) // kind's own deletion is slow, and has no budget
	}()
	var output string
	select {
	case <-finished:
		output = outputOf(kindErr)
		if err = explain(kindErr); err == nil {
			err = c.defineClass(ctx)
		}
		if err == nil {
			err = c.waitUntilReady(ctx, config)
		}
	case <-ctx.Done():
		err = fmt.Errorf("stopped at %q: %w", c.progress.current(), context.Cause(ctx))
	}
	if err != nil {
		if !errors.Is(ctx.Err(), context.Canceled) { // Whoever stops a start wants it to end soon.
			err = errors.Join(err, c.saveLogs(ctx, s.logs, output))
		}
		return errors.Join(err, c.abandon(ctx, config, finished))
	}
	c.progress.step("Cluster %s is ready", c.name)
	return nil
}

// prepareImages pulls the node images here, because kind's own pull cannot be cancelled.
func (c *Cluster) prepareImages(ctx context.Context, config *v1alpha4.Cluster) error {
	seen := map[string]bool{}
	var etcdTag string
	for _, node := range config.Nodes {
		if seen[node.Image] {
			continue
		}
		seen[node.Image] = true
		ref, err := imagename.Full(node.Image)
		if err != nil {
			return err
		}
		labels, err := c.engine.ImageLabels(ctx, ref)
		if err != nil {
			c.progress.step("Pulling node image %s", node.Image)
			if _, err := c.engine.Output(ctx, "pull", "--quiet", ref); err != nil {
				return fmt.Errorf("node image %s is not on this machine and could not be pulled (without a registry, use ci/with-engine or `treacle image`): %w", node.Image, err)
			}
			if labels, err = c.engine.ImageLabels(ctx, ref); err != nil {
				return err
			}
		}
		if tag := labels[nodeimage.EtcdLabel]; tag != "" {
			etcdTag = tag
		}
	}
	if etcdTag != "" {
		adaptToBuiltImage(config, etcdTag)
	}
	// An image that cannot say is no node image, which kind reports better.
	if ref, err := imagename.Full(config.Nodes[0].Image); err == nil {
		release, _ := c.engine.Output(ctx, "run", "--rm", "--network=none", "--entrypoint=cat", "--", ref, "/kind/version")
		enableMutatingPolicies(config, release)
	}
	return nil
}

// abandon deletes a cluster that did not start. kind takes no context, but it gives up once its nodes
// are gone; until it has, it may add more.
func (c *Cluster) abandon(ctx context.Context, config *v1alpha4.Cluster, finished <-chan struct{}) error {
	ctx, cancel := deletionContext(ctx)
	defer cancel()
	defer c.lease.Drop() //nolint:errcheck // closing a file that was only locked
	for running := true; running; {
		select {
		case <-finished:
			running = false
		case <-time.After(time.Second):
			_ = c.removeNodes(ctx) // races with kind; the pass below decides
		case <-ctx.Done():
			return fmt.Errorf("kind is still creating the cluster, so run `treacle prune` later: %w", context.Cause(ctx))
		}
	}
	// When one node fails, kind returns without waiting for the others, so sweep until none has come for a while.
	for quiet := len(config.Nodes) == 1; !quiet; {
		time.Sleep(stragglerWait)
		nodes, err := c.engine.Nodes(ctx, c.name)
		if err != nil {
			break
		}
		quiet = !c.lease.Owns(nodes)
		_ = c.removeNodes(ctx)
	}
	err := c.removeNodes(ctx)
	for _, name := range nodeNames(c.name, config.Nodes) {
		err = errors.Join(err, c.engine.RemoveVolume(ctx, name))
	}
	if err != nil {
		return fmt.Errorf("deleting what was made (`treacle prune` tries again): %w", err)
	}
	return c.lease.Forget()
}
