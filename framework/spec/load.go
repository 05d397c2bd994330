package spec

import (
	"context"

	"github.com/onsi/ginkgo/v2"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/load"
)

// StartLoad is [framework.Fixture.StartLoad].
func (f *Fixture) StartLoad(ctx context.Context, l framework.Load) *load.Run {
	ginkgo.GinkgoHelper()
	return get(f.Framework().StartLoad(ctx, l))(f)
}
