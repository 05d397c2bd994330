//go:build !linux

package localrun

import (
	"context"
	"fmt"
	"runtime"
)

func runApart(_ context.Context, _ string, p plan, _ surroundings) (Result, error) { return front(p) }

func front(plan) (Result, error) {
	return Result{}, fmt.Errorf("exec needs Linux's FUSE and mount namespaces, and this is %s; run it in a Linux VM, or use `treacle run`", runtime.GOOS)
}
