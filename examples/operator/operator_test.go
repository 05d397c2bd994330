package operator_test

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/examples/operator"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
)

var suite = spec.NewSuite(framework.Kind())

func TestOperator(t *testing.T) {
	SetDefaultEventuallyTimeout(2 * time.Minute)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	suite.Run(t)
}

var _ = Describe("the operator", func() {
	f := suite.Fixture()
	keepFirst := cleanup.Retention{Ordinals: []int{0}}

	start := func(bug operator.Bug) {
		ctx, stop := context.WithCancel(context.Background())
		DeferCleanup(stop)
		o := operator.Operator{Client: f.Client(), Namespace: f.Namespace(), Bug: bug}
		go o.Run(ctx, func(err error) { GinkgoWriter.Println(err) })
	}
	orphans := func(ctx context.Context) ([]cleanup.Orphan, error) { return f.Claims().Orphans(ctx, "db", keepFirst) }

	It("trims claims on scale-down, and keeps ordinal 0", func(ctx SpecContext) {
		db := f.Deploy(ctx, "testdata/db.yaml").StatefulSet("db")
		f.NeverDeleted(ctx, "data-db-0")
		f.NeverDeleted(ctx, "wal-db-0")
		live := f.NeverDeleted(ctx, "data-db-1")
		start(operator.None)

		f.Scale(ctx, db, 2)
		Eventually(f.Context(ctx), orphans).Should(spec.BeOrphans())

		Expect(live.Stop(ctx)).To(Succeed())
		f.Scale(ctx, db, 0)
		Eventually(f.Context(ctx), orphans).Should(spec.BeOrphans())
		Expect(f.Claims().Named("data-db-0").State(ctx)).To(spec.BeBound())
	})

	It("hands a volume over", func(ctx SpecContext) {
		f.NotDeletedBeforeBound(ctx, "temporary", "final")
		f.DeployFrom(ctx, framework.Files("testdata/import.yaml").NoWait())
		temporary := f.Claims().Named("temporary")
		Eventually(ctx, temporary.State).Should(spec.BeBound())
		Eventually(ctx, f.Claims().Pods).ShouldNot(spec.HavePod("import-"))
		start(operator.None)

		Eventually(f.Context(ctx), f.Claims().Named("final").State).Should(spec.BeBound())
		Eventually(f.Context(ctx), temporary.State).Should(spec.BeDeleted())
	})

	// The fixture's guards would fail these specs. Those of f.Claims() leave the verdict to the caller.
	Context("is caught when it", func() {
		It("deletes a live claim", func(ctx SpecContext) {
			db := f.Deploy(ctx, "testdata/db.yaml").StatefulSet("db")
			guard, err := f.Claims().NeverDeleted(ctx, "data-db-1")
			Expect(err).NotTo(HaveOccurred())
			start(operator.DeletesLiveClaim)

			f.Scale(ctx, db, 2)
			Eventually(ctx, guard.Done()).Should(BeClosed())
			Expect(guard.Stop(ctx)).To(MatchError(cleanup.ErrUnmet))
		})

		It("leaves orphans", func(ctx SpecContext) {
			db := f.Deploy(ctx, "testdata/db.yaml").StatefulSet("db")
			start(operator.LeavesOrphans)

			f.Scale(ctx, db, 0)
			Eventually(ctx, orphans).Should(spec.BeOrphans("wal-db-1", "wal-db-2"))
			Expect(f.Claims().AwaitOrphans(ctx, "db", keepFirst, time.Second)).To(MatchError(cleanup.ErrUnmet))
		})

		It("deletes the temporary claim too early", func(ctx SpecContext) {
			guard, err := f.Claims().NotDeletedBeforeBound(ctx, "temporary", "final")
			Expect(err).NotTo(HaveOccurred())
			f.DeployFrom(ctx, framework.Files("testdata/import.yaml").NoWait())
			start(operator.HandsOverEarly)

			Eventually(ctx, guard.Done()).Should(BeClosed())
			Expect(guard.Stop(ctx)).To(MatchError(ContainSubstring("was deleted before claim final was bound")))
		})
	})
})
