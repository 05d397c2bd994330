package framework

import (
	"context"

	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
)

// LoadImages copies images from the container engine to the nodes that lack them, as [kindconfig.LoadImages] does at the
// start. The pods of later deployments use a loaded image even if their imagePullPolicy is Always. Only a kind cluster can do it.
func (c *Cluster) LoadImages(ctx context.Context, refs ...string) error {
	switch {
	case len(refs) == 0:
		return nil
	case c.site.Images == nil:
		return verdict.Refuse("only a kind cluster can load images; push %s where this cluster can pull from, and leave out loadImages", suggest.Few(refs))
	}
	return c.site.Images.LoadImages(ctx, refs...)
}

// LoadedImages maps the name of each image that the run has loaded to its id in the container engine.
func (c *Cluster) LoadedImages() map[string]string { return c.site.LoadedImages() }
