package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/command/batch"
	"github.com/treacle-test/treacle/kindconfig"
)

// runFlags choose a cluster, a seed and an output directory.
type runFlags struct {
	out        string
	seed       int64
	kind       string
	workers    int
	keep       bool
	reuseSetup bool
	images     []string
	kubeconfig *kubeconfigFlags
}

func (f *runFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.out, "out", cmp.Or(os.Getenv("TREACLE_OUT"), "artifacts"), "the `DIR` for reports and evidence")
	flags.Int64Var(&f.seed, "seed", 0, "the seed of every draw, of pods and of calls (default: a random one, which the report gives)")
	flags.StringVar(&f.kind, "kind", "", "use the kind cluster of this `NAME`, and create it if there is none")
	flags.IntVar(&f.workers, "workers", 0, "the worker nodes of a new cluster")
	flags.BoolVar(&f.keep, "keep", false, "leave a new cluster running, to use again with --kind")
	flags.BoolVar(&f.reuseSetup, "reuse-setup", os.Getenv("TREACLE_REUSE_SETUP") == "1", "on a kept cluster, leave the scenarios' setup installed, and use it again until it changes")
	flags.StringArrayVar(&f.images, "load-image", nil, "copy this `IMAGE` from the container engine to the nodes, and use it whatever the imagePullPolicy (repeatable)")
	f.kubeconfig = addKubeconfigFlags(command, "kind", "workers", "load-image", "keep", "reuse-setup")
}

func (f *runFlags) setting(command *cobra.Command) batch.Setting {
	s := batch.Setting{Out: f.out, Seed: f.seed, ReuseSetup: f.reuseSetup}
	if !command.Flags().Changed("seed") {
		s.Seed = rand.Int64N(1_000_000_000)
	}
	if f.kubeconfig.given() {
		s.Provider = f.kubeconfig.provider()
		s.Flags = f.kubeconfig.words()
		return s
	}
	var options []kindconfig.Option
	if f.kind != "" {
		options = append(options, kindconfig.Name(f.kind))
		s.Flags = append(s.Flags, "--kind", f.kind)
	} else if borrowed := strings.TrimSpace(os.Getenv("TREACLE_KIND")); borrowed != "" {
		s.Flags = append(s.Flags, "--kind", borrowed)
	}
	for _, image := range f.images {
		options = append(options, kindconfig.LoadImages(image))
		s.Flags = append(s.Flags, "--load-image", image)
	}
	if f.workers != 0 {
		options = append(options, kindconfig.Workers(f.workers))
		s.Flags = append(s.Flags, "--workers", strconv.Itoa(f.workers))
	}
	if f.keep {
		options = append(options, kindconfig.Keep())
	}
	s.Provider = framework.Kind(options...)
	return s
}

// interruptible ends at the first signal, and lets a second end the program.
func interruptible(command *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
