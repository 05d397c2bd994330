package kindconfig

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kind/imagename"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/verdict"
)

const loadBudget = 10 * time.Minute

// originLabel is on a node's copy of an image. It holds the engine's id and the digest that the copy had when it was
// loaded. The two cannot be compared directly, because engines differ in what their ids are a digest of.
const originLabel = "treacle.test/origin"

// loadedImages holds the ids of the images that a Cluster has loaded, by the names that they were given.
type loadedImages struct {
	loading sync.Mutex // held while a load is under way
	mu      sync.Mutex
	ids     map[string]string
}

// An image is one in the engine's store.
type image struct {
	ref, id string
	full    string // what a node calls it
}

// LoadImages copies images from the engine's store to every node, within 10 minutes. It pulls nothing, and passes
// over a node that has the same image already. A pod finds each under the name given here, provided that its
// imagePullPolicy is not Always. Package framework sees to that for the pods of its tests.
func (c *Cluster) LoadImages(ctx context.Context, refs ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, loadBudget, fmt.Errorf("not loaded within %s", loadBudget))
	defer cancel()
	images, err := c.findImages(ctx, refs)
	if err != nil {
		return err
	}
	return c.loadImages(ctx, images)
}

// LoadedImages maps each name that was given to [LoadImages] or [Cluster.LoadImages] to the engine's id of that image.
func (c *Cluster) LoadedImages() map[string]string {
	c.loaded.mu.Lock()
	defer c.loaded.mu.Unlock()
	return maps.Clone(c.loaded.ids)
}

func (c *Cluster) findImages(ctx context.Context, refs []string) ([]image, error) {
	images, err := parallel.Map(refs, func(ref string) (image, error) {
		full, err := imagename.Full(ref)
		if err != nil {
			return image{}, err
		}
		id, err := c.engine.Output(ctx, "image", "inspect", "--format", "{{.Id}}", "--", ref)
		if err != nil {
			return image{}, verdict.Refuse("image %s is not in %s's store, so build or pull it first: %w", ref, c.engine, err)
		}
		return image{ref: ref, full: full, id: "sha256:" + strings.TrimPrefix(id, "sha256:")}, nil
	})
	return images, parallel.First(err)
}

func (c *Cluster) loadImages(ctx context.Context, images []image) error {
	if len(images) == 0 {
		return nil
	}
	c.loaded.loading.Lock()
	defer c.loaded.loading.Unlock()
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	held, err := parallel.Map(nodes, func(n Node) (listing, error) { return n.listImages(ctx, images...) })
	if err != nil {
		return fmt.Errorf("listing the images of kind cluster %s: %w", c.name, parallel.First(err))
	}
	for _, image := range images {
		var lacking []Node
		for i, node := range nodes {
			if !held[i].has(image) {
				lacking = append(lacking, node)
			}
		}
		if len(lacking) == 0 {
			c.progress.step("Image %s is unchanged", image.ref)
		} else if err := c.loadImage(ctx, image, lacking); err != nil {
			return fmt.Errorf("loading image %s into kind cluster %s: %w", image.ref, c.name, err)
		}
		c.loaded.add(image)
	}
	return nil
}

func (l *loadedImages) add(image image) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids[image.ref] = image.id
}

func (c *Cluster) loadImage(ctx context.Context, image image, nodes []Node) error {
	c.progress.step("Loading image %s", image.ref)
	dir, err := os.MkdirTemp("", "treacle-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	archive := filepath.Join(dir, "image.tar")
	if _, err := c.engine.Output(ctx, "save", "--output", archive, image.ref); err != nil {
		return err
	}
	return parallel.First(parallel.Each(nodes, func(n Node) error {
		if err := n.importImage(ctx, image, archive); err != nil {
			return err
		}
		return n.markImage(ctx, image)
	}))
}

func (n Node) images(ctx context.Context, args ...string) *exec.Cmd {
	return n.Command(ctx, "ctr", append([]string{"--namespace=k8s.io", "images"}, args...)...)
}

func (n Node) importImage(ctx context.Context, image image, archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	// containerd unpacks at first use, with whichever snapshotter the node has.
	load := n.images(ctx, "import", "--no-unpack", "--digests", "-")
	load.Stdin = file
	if _, err := engine.Output(ctx, load); err != nil || n.engine != engine.Podman {
		return err
	}
	// podman files an image built as "app" under "localhost/app", but a kubelet looks for "docker.io/library/app".
	manifest, err := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(archive) })
	if err != nil || len(manifest) == 0 || len(manifest[0].RepoTags) == 0 || slices.Contains(manifest[0].RepoTags, image.full) {
		return err
	}
	_, err = engine.Output(ctx, n.images(ctx, "tag", "--force", manifest[0].RepoTags[0], image.full))
	return err
}

func (n Node) markImage(ctx context.Context, image image) error {
	held, err := n.listImages(ctx, image)
	if err != nil {
		return err
	}
	if held[image.full].digest == "" {
		return verdict.Refuse("it did not arrive under the name %s; give it a tag, and load it by that", image.full)
	}
	_, err = engine.Output(ctx, n.images(ctx, "label", image.full, held.origin(image)))
	return err
}

// A listing is some of a node's images, by full name.
type listing map[string]nodeImage

type nodeImage struct {
	digest string
	labels []string // each is KEY=VALUE
}

func (n Node) listImages(ctx context.Context, images ...image) (listing, error) {
	args := []string{"list"}
	for _, image := range images {
		args = append(args, fmt.Sprintf("name==%q", image.full))
	}
	table, err := engine.Output(ctx, n.images(ctx, args...))
	return parseListing(table), err
}

// parseListing reads ctr's table, whose columns are the name, the type, the digest, the size, the platforms and the labels.
func parseListing(table string) listing {
	held := listing{}
	for line := range strings.Lines(table) {
		if columns := strings.Fields(line); len(columns) > 3 {
			held[columns[0]] = nodeImage{digest: columns[2], labels: strings.Split(columns[len(columns)-1], ",")}
		}
	}
	return held
}

func (l listing) origin(image image) string {
	return originLabel + "=" + image.id + "@" + l[image.full].digest
}

// has is false once either side has changed: by a build in the engine, or by a pull or another tool's load on the node.
func (l listing) has(image image) bool { return slices.Contains(l[image.full].labels, l.origin(image)) }
