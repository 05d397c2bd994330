// A Ginkgo suite that had its own SynchronizedBeforeSuite and its own kind cluster before it used Treacle.
package ownsuite_test

import (
	"cmp"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
	"github.com/treacle-test/treacle/kindconfig"
)

var (
	name    = cmp.Or(os.Getenv("TREACLE_KIND"), "ownsuite")
	cluster *kindconfig.Cluster
	suite   = spec.NewSuite(framework.Kind(kindconfig.Name(name))) // it exists by then, so Treacle borrows it
)

func TestOperator(t *testing.T) {
	RegisterFailHandler(Fail)
	suite.RunSpecs(t, "Operator")
}

var _ = SynchronizedBeforeSuite(func(ctx SpecContext) []byte {
	var err error
	cluster, err = kindconfig.Start(ctx, kindconfig.Name(name)) // or `kind create cluster`, or whatever you have
	Expect(err).NotTo(HaveOccurred())
	return suite.Start(ctx)
}, func(ctx SpecContext, shared []byte) {
	suite.Join(ctx, shared)
})

var _ = SynchronizedAfterSuite(func() {}, func(ctx SpecContext) {
	if cluster != nil {
		defer func() { Expect(cluster.Close(ctx, false)).To(Succeed()) }()
	}
	suite.Stop(ctx) // the last look needs the cluster
}, NodeTimeout(10*time.Minute))

var _ = Describe("the database", func() {
	f := suite.Fixture()

	It("keeps writing to a slow disk", func(ctx SpecContext) {
		db := f.Deploy(ctx, "../testdata/writer.yaml").StatefulSet("db")
		slow := f.Inject(ctx, db, faults.Fault{Delay: 100 * time.Millisecond, Ops: faults.Fsync})

		Eventually(ctx, slow.Hits).Within(time.Minute).Should(BeNumerically(">", 3))
		Expect(db.ReadyReplicas(ctx)).To(Equal(1))
	})
})
