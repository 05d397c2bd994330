package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/treacle-test/treacle/internal/engine"
	"github.com/treacle-test/treacle/internal/nodeimage"
	"github.com/treacle-test/treacle/report"
)

func init() { commands = append(commands, imageCommand) }

func imageCommand() *cobra.Command {
	var options nodeimage.Options
	var noLoad bool
	command := &cobra.Command{
		Use:   "image",
		Short: "Build a node image without a registry",
		Long: `Image builds a kind node image from Debian, conda-forge and Go modules, loads it into the
container engine, and prints its name. It is cached by its inputs, so a second run is quick.

Its nodes hold Debian's etcd, PostgreSQL, Redis and busybox under the official images' names.
Building needs Linux, Go, mmdebstrap, and either micromamba or --binaries.`,
		Example: `  export TREACLE_NODE_IMAGE=$(treacle image)
  treacle image --binaries ~/kubernetes/server/bin`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options.Progress = command.ErrOrStderr()
			image, err := nodeimage.New(options)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := provideNodeImage(ctx, image, noLoad); err != nil {
				return exitWith(report.Broken, err)
			}
			fmt.Fprintln(command.OutOrStdout(), image.Ref())
			return nil
		},
	}
	command.Flags().StringVar(&options.Binaries, "binaries", os.Getenv(nodeimage.BinariesVariable),
		"take Kubernetes' programs and coredns from this `DIR`, not from conda-forge")
	command.Flags().BoolVar(&noLoad, "no-load", false, "only fill the cache, which needs no engine")
	return command
}

func provideNodeImage(ctx context.Context, image *nodeimage.Image, noLoad bool) error {
	if noLoad {
		return image.Build(ctx)
	}
	e, err := engine.Find(ctx)
	if err != nil {
		return fmt.Errorf("%w; --no-load builds the image without one", err)
	}
	return image.Load(ctx, e)
}
