package clustertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"

	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/site/helperimage"
	"github.com/treacle-test/treacle/internal/site/node"
)

// LoadHelper builds a helper image and puts it on the nodes, which can reach no registry.
func LoadHelper(ctx context.Context, image helperimage.Image, nodes []node.Node) error {
	path := filepath.Join(os.TempDir(), "helper-"+rand.Text()+".tar")
	defer os.Remove(path)
	if err := image.Write(ctx, path); err != nil {
		return err
	}
	archive, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return parallel.Each(nodes, func(n node.Node) error {
		_, err := node.Output(ctx, n, bytes.NewReader(archive), "ctr", "--namespace=k8s.io", "images", "import", "--no-unpack", "-")
		return err
	})
}
