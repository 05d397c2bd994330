package quickstart

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
)

var suite = spec.NewSuite(framework.Kind())

func TestResilience(t *testing.T) { suite.Run(t) }

var _ = Describe("redis", func() {
	f := suite.Fixture() // a namespace per spec; teardown and the residue check come with it

	It("keeps writing to a slow disk", func(ctx SpecContext) {
		redis := f.Deploy(ctx, "redis.yaml").StatefulSet("redis")
		slow := f.Inject(ctx, redis, faults.Fault{Delay: 200 * time.Millisecond, Ops: faults.Fsync})

		Expect(f.Exec(ctx, redis, "redis-cli", "set", "greeting", "hello")).To(Equal("OK\n"))
		Expect(slow.Hits(ctx)).To(BeNumerically(">", 0))
	})
})
