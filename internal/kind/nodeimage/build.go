package nodeimage

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/treacle-test/treacle/internal/kind/engine"
)

// build is one run of the recipe, in a scratch directory.
type build struct {
	Options
	work  string
	began time.Time
	mu    sync.Mutex // over Progress

	// What the fetching steps leave for the others.
	kindSource        string
	provisionerSource string
	version           string
	controlPlane      []string // the images that kubeadm expects
}

// run returns the path of the root filesystem's archive. Each step starts as soon as it has its inputs: the
// compiler can use every processor and Debian's tools only one, so the two run side by side.
func (b *build) run(ctx context.Context) (string, error) {
	if err := b.writeProvisionerModule(); err != nil {
		return "", err
	}
	if err := syscall.Mkfifo(b.path(contentsPipe), 0o600); err != nil {
		return "", err
	}
	// Opened both ways, so that this does not wait for a reader, and what is written stays until there is one.
	ready, err := os.OpenFile(b.path(contentsPipe), os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer ready.Close()

	// What the tests still lack when the image is built is compiled while it loads.
	spare, enough := context.WithCancel(ctx)
	var tests sync.WaitGroup
	defer tests.Wait()
	defer enough()

	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() error { return b.bootstrapNode(ctx) })
	all.Go(func() error {
		inputs, fetching := errgroup.WithContext(ctx)
		inputs.Go(func() error { return b.fetchKubernetes(fetching) })
		inputs.Go(func() error { return b.extractPrograms(fetching) })
		inputs.Go(func() error {
			err := b.buildProvisioner(fetching)
			if err == nil { // Only now, or both compilers would do the packages that they share.
				tests.Go(func() { b.compileTests(spare) })
			}
			return err
		})
		if err := inputs.Wait(); err != nil {
			return err
		}
		if err := b.writePodImages(ctx); err != nil {
			return err
		}
		if err := b.writeOverlay(); err != nil {
			return err
		}
		_, err := ready.WriteString("\n")
		return err
	})
	if err := all.Wait(); err != nil {
		return "", err
	}
	b.step("built")
	return b.path("rootfs.tar"), nil
}

// compileTests only fills Go's cache. The command that needs the tests reports whatever is wrong with them.
func (b *build) compileTests(ctx context.Context) {
	if dir, err := os.Getwd(); err == nil && len(b.Tests) > 0 {
		_ = b.compile(ctx, "the tests", dir, append([]string{"-test"}, b.Tests...)...)
	}
}

func (b *build) path(name string) string { return filepath.Join(b.work, name) }

func (b *build) step(what string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	fmt.Fprintf(b.Progress, "image: %3.0fs  %s\n", time.Since(b.began).Seconds(), what)
}

// tool prepares a command in dir, which is below the scratch directory unless it is absolute.
func (b *build) tool(ctx context.Context, dir, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	if cmd.Dir = dir; !filepath.IsAbs(dir) {
		cmd.Dir = b.path(dir)
		cmd.Env = append(cmd.Environ(), "GOWORK=off", "GOOS=", "GOARCH=")
	}
	// mmdebstrap unmounts what it mounted if its whole group is asked to stop.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 30 * time.Second
	return cmd
}

// command runs a tool and returns its output.
func (b *build) command(ctx context.Context, dir, name string, args ...string) (string, error) {
	out, err := engine.Output(ctx, b.tool(ctx, dir, name, args...))
	if err != nil && lastLines(err.Error()) != err.Error() {
		err = fmt.Errorf("%s failed, ending with:\n%s", name, lastLines(err.Error()))
	}
	return out, err
}

func lastLines(text string) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}
