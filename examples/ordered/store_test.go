// Specs that build on each other and share one deployment, on a StorageClass that the whole suite shares.
package ordered_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
)

// An operator or a provisioner goes here too: deployed once, and deleted after every fixture.
var suite = spec.NewSuite(framework.Kind()).Deploy("testdata/class.yaml")

func TestStore(t *testing.T) { suite.Run(t) }

var _ = Describe("a store", Ordered, func() {
	f := suite.OrderedFixture() // faults end with each spec; the pod and its claim stay until the last
	var store framework.Target

	BeforeAll(func(ctx SpecContext) {
		store = f.Deploy(ctx, "testdata/store.yaml").Pod("store")
		f.Exec(ctx, store, "sh", "-c", "echo first >/data/a")
	})

	It("cannot write to a full disk", func(ctx SpecContext) {
		f.Inject(ctx, store, faults.Fault{Errno: faults.ENOSPC, Ops: faults.Write})

		_, err := f.Framework().Exec(ctx, store, "cp", "/data/a", "/data/b") // this error is expected
		Expect(err).To(MatchError(ContainSubstring("No space left on device")))
	})

	It("writes again afterwards, and has kept its data", func(ctx SpecContext) {
		f.Exec(ctx, store, "cp", "/data/a", "/data/b")
		Expect(f.Exec(ctx, store, "cat", "/data/b")).To(Equal("first\n"))
	})
})
