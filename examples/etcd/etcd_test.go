// Package etcd_test is `make demo`: a real etcd on slow disks, and the proof that nothing is left.
package etcd_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/spec"
	"github.com/treacle-test/treacle/kindconfig"
)

var suite = spec.NewSuite(framework.Kind(kindconfig.Workers(2)))

func TestResilience(t *testing.T) { suite.Run(t) }

var _ = Describe("etcd", func() {
	f := suite.Fixture()

	It("commits as slowly as its disks, through the loss of a member", func(ctx SpecContext) {
		const delay = 50 * time.Millisecond
		etcd := f.Deploy(ctx, "../../scenarios/catalogue/workloads/etcd.yaml").StatefulSet("etcd")
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{f.PortForward(ctx, etcd.Ordinal(0), 2379)}})
		Expect(err).NotTo(HaveOccurred())
		defer client.Close()
		// Only the times under the fault are asserted: a busy machine can make any put slower, but none faster.
		medianPut(ctx, client, "before the fault")

		slow := f.Inject(ctx, etcd, faults.Fault{Name: "slow disks", Delay: delay, Ops: faults.Fsync})
		Expect(medianPut(ctx, client, "under the fault")).To(BeNumerically(">=", delay))

		By("killing a member, whose claim stays slow")
		f.Kill(ctx, etcd.Ordinal(2))
		hitsWhenKilled := hitsOn(ctx, slow, "data-etcd-2")
		Eventually(ctx, etcd.ReadyReplicas).Within(2 * time.Minute).Should(Equal(3))
		Expect(medianPut(ctx, client, "with the member back")).To(BeNumerically(">=", delay))
		Expect(hitsOn(ctx, slow, "data-etcd-2")).To(BeNumerically(">", hitsWhenKilled))

		slow.Remove(ctx)
		medianPut(ctx, client, "after the fault")
	})

	AfterEach(func(ctx SpecContext) {
		result := f.Teardown(ctx)
		GinkgoWriter.Printf("teardown:\n%s\n", result.Timings())
		Expect(result).To(spec.BeClean())
	})
})

func medianPut(ctx context.Context, client *clientv3.Client, when string) time.Duration {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	took := make([]time.Duration, 31)
	for i := range took {
		start := time.Now()
		Expect(client.Put(ctx, fmt.Sprint("key-", i), when)).Error().NotTo(HaveOccurred())
		took[i] = time.Since(start)
	}
	slices.Sort(took)
	median := took[len(took)/2]
	GinkgoWriter.Printf("a put %s takes %s\n", when, median.Round(100*time.Microsecond))
	return median
}

func hitsOn(ctx context.Context, fault *spec.Injection, claim string) (hits int64) {
	GinkgoHelper()
	stats, err := fault.Stats(ctx)
	Expect(err).NotTo(HaveOccurred())
	for _, s := range stats {
		if s.Volume == claim {
			hits += s.Hits
		}
	}
	return hits
}
