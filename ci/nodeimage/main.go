// Command nodeimage is the part of `treacle image` that ci/with-engine needs. It compiles in seconds,
// because it has no Kubernetes client. With "build" it fills the cache; with "load" it also gives the image
// to the engine, and prints its name. Meanwhile it compiles the tests of any packages that follow.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kind/nodeimage"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "with-engine:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	image, err := nodeimage.New(nodeimage.Options{Binaries: os.Getenv(nodeimage.BinariesVariable), Progress: os.Stderr, Tests: args[min(1, len(args)):]})
	switch {
	case err != nil:
		return err
	case len(args) > 0 && args[0] == "build":
		return image.Build(ctx)
	case len(args) > 0 && args[0] == "load":
		e, err := engine.Find(ctx)
		if err != nil {
			return err
		}
		fmt.Println(image.Ref())
		return image.Load(ctx, e)
	}
	return errors.New("usage: nodeimage build|load [PACKAGE...]")
}
