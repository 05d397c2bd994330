package spec_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
)

func ExampleSuite_Fixture() {
	suite := spec.NewSuite(framework.Kind()) // the package's Test function calls suite.Run(t)

	Describe("etcd", func() {
		f := suite.Fixture()

		It("syncs to a slow disk", func(ctx SpecContext) {
			etcd := f.Deploy(ctx, "testdata/etcd.yaml").StatefulSet("etcd")
			slow := f.Inject(ctx, etcd, faults.Fault{Delay: 200 * time.Millisecond, Ops: faults.Fsync})
			f.Exec(ctx, etcd, "etcdctl", "put", "key", "value")
			Expect(slow.Hits(ctx)).To(BeNumerically(">", 0))
		})

		AfterEach(func(ctx SpecContext) { Expect(f.Teardown(ctx)).To(spec.BeClean()) })
	})
}
