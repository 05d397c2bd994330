// Package nodeimage builds a kind node image from Debian, conda-forge and Go modules.
//
// Building needs those three sources and no container engine. Loading needs an engine and nothing
// else. ci/with-engine does the first outside its sealed namespaces and the second inside.
package nodeimage

import (
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/treacle-test/treacle/internal/kind/engine"
)

// EtcdLabel marks a node image that was built here. Its value is the tag of the image's etcd.
const EtcdLabel = "treacle.etcd-tag"

// BinariesVariable names a directory that stands in for conda-forge.
const BinariesVariable = "TREACLE_KUBERNETES_BINARIES"

const (
	// revision is raised when the code of this package changes what it builds.
	revision    = 2
	etcdTag     = "3.5.16-0"
	kindModule  = "sigs.k8s.io/kind@v0.33.0"
	debianSuite = "trixie"
	buildBudget = 30 * time.Minute
)

//go:embed files
var files embed.FS

// Options say where a build takes its inputs and keeps its result.
type Options struct {
	Binaries string    // a directory of Kubernetes' programs and coredns; conda-forge's if empty
	Progress io.Writer // one line for each step
	// Tests are packages, as seen from the current directory, whose tests are compiled while building or loading leaves a processor idle.
	Tests []string
}

// Image is a node image, built or not.
type Image struct {
	options Options
	key     string
	cache   string
}

// New identifies the image by its inputs, without the network. Debian's updates are not among them.
func New(o Options) (*Image, error) {
	if _, ok := platforms[runtime.GOARCH]; !ok || runtime.GOOS != "linux" {
		return nil, fmt.Errorf("a node image can be built only on Linux for amd64 or arm64, not on %s/%s: use kind's stock image", runtime.GOOS, runtime.GOARCH)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, fmt.Errorf("no directory for node images: %w", err)
	}
	key, err := inputKey(files, o.Binaries)
	if err != nil {
		return nil, err
	}
	if o.Progress == nil {
		o.Progress = io.Discard
	}
	return &Image{options: o, key: key, cache: filepath.Join(cache, "treacle", "images")}, nil
}

func inputKey(recipe fs.FS, binaries string) (string, error) {
	sum := sha256.New()
	fmt.Fprintln(sum, revision, runtime.GOARCH, kindModule, debianSuite, nodePackages, nodeExclusions, programPackages, condaPackages, podImages, leftOut)
	err := fs.WalkDir(recipe, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(recipe, path)
		fmt.Fprintf(sum, "%s %q\n", path, text)
		return err
	})
	if err != nil {
		return "", err
	}
	if binaries != "" {
		if err := hashBinaries(sum, binaries); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%.6x", sum.Sum(nil)), nil
}

// Ref is the image's name in an engine.
func (i *Image) Ref() string { return "localhost/treacle-node:" + i.key }

func (i *Image) archive() string { return filepath.Join(i.cache, i.key+".tar") }

// Build leaves the image's root filesystem in the cache, unless it is there. Builds take turns.
func (i *Image) Build(ctx context.Context) error {
	if i.built() {
		return nil
	}
	if missing := MissingTools(i.options.Binaries); len(missing) > 0 {
		return fmt.Errorf("cannot build a node image: %s", strings.Join(missing, "; "))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildBudget, fmt.Errorf("not done within %s", buildBudget))
	defer cancel()
	if err := os.MkdirAll(i.cache, 0o755); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(i.cache, "lock"))
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked {
		fmt.Fprintln(i.options.Progress, "image: waiting for another build")
	}
	if _, err := lock.TryLockContext(ctx, time.Second); err != nil {
		return fmt.Errorf("waiting for another build of a node image: %w", err)
	}
	if i.built() {
		return nil
	}
	// One name serves every build, so a build that was killed is cleared by the next.
	work := filepath.Join(i.cache, "work")
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	b := &build{Options: i.options, work: work, began: time.Now()}
	rootfs, err := b.run(ctx)
	if err != nil {
		return fmt.Errorf("building a node image: %w", err)
	}
	return os.Rename(rootfs, i.archive())
}

func (i *Image) built() bool {
	_, err := os.Stat(i.archive())
	return err == nil
}

// Load puts the image in an engine's store, unless it is there, and builds it first if need be.
func (i *Image) Load(ctx context.Context, e engine.Engine) error {
	if _, err := e.ImageLabels(ctx, i.Ref()); err == nil {
		return nil
	}
	if err := i.Build(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, buildBudget, fmt.Errorf("not done within %s", buildBudget))
	defer cancel()
	fmt.Fprintf(i.options.Progress, "image: loading %s into %s\n", i.Ref(), e)
	var tests sync.WaitGroup
	defer tests.Wait()
	tests.Go(func() { (&build{Options: i.options, began: time.Now()}).compileTests(ctx) })
	_, err := e.Output(ctx, "import",
		"--change", `ENTRYPOINT ["/usr/local/bin/entrypoint", "/sbin/init"]`,
		"--change", "ENV container=docker",
		"--change", "ENV PATH="+standardPath,
		"--change", "STOPSIGNAL 37", // SIGRTMIN+3, at which systemd halts
		"--change", "LABEL "+EtcdLabel+"="+etcdTag,
		i.archive(), i.Ref())
	return err
}

// MissingTools says which programs a build lacks, each with the next step.
func MissingTools(binaries string) []string {
	var missing []string
	need := func(program, next string) {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program+" is not on PATH: "+next)
		}
	}
	need("go", "install Go")
	need("mmdebstrap", "install the packages mmdebstrap and debian-archive-keyring")
	if binaries == "" {
		need("micromamba", "install it, or set "+BinariesVariable+" to a directory that holds "+strings.Join(kubernetesPrograms, ", "))
	}
	return missing
}
