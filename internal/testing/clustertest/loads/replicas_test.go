package loads_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/load/redis"
	"github.com/treacle-test/treacle/report"
)

func TestTheReplicasBehindAServiceForThePrimaryAreReadBack(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t)
	ctx := t.Context()
	set := ct.Must(f.Deploy(ctx, "testdata/replicated.yaml"))(t).StatefulSet("redis")
	start := func(o load.Options) *load.Run {
		run := ct.Must(f.StartLoad(ctx, framework.Load{Driver: redis.Driver{Port: 7000}, Service: "master", Options: o}))(t)
		healthy(t, run)
		return run
	}

	// A replica that is being replaced is waited for, and so is its data.
	patient := start(load.Options{Name: "patient", ReadBackWithin: 3 * time.Minute, CatchUpWithin: 3 * time.Minute})
	insist.OK(t, f.Client().CoreV1().Pods(f.Namespace()).Delete(ctx, "redis-1", metav1.DeleteOptions{}))
	ct.Must(patient.Finish(ctx))(t)

	impatient := start(load.Options{Name: "impatient", CatchUpWithin: time.Second})
	ct.Must(f.Exec(ctx, set.Ordinal(1), "redis-cli", "replicaof", "127.0.0.1", "1"))(t)
	healthy(t, impatient)
	_, _ = impatient.Finish(ctx) // Teardown reports it.

	// The replica has lost its master, and cannot be read from now on.
	excused := start(load.Options{Name: "excused", ReadBackWithin: time.Hour})
	insist.OK(t, f.MayStayDown(set.Ordinal(1)))
	ct.Must(f.Exec(ctx, set.Ordinal(1), "redis-cli", "config", "set", "replica-serve-stale-data", "no"))(t)
	ct.Must(excused.Finish(ctx))(t)

	start(load.Options{Name: "figures", Check: load.CheckNone})
	start(load.Options{Name: "forgotten", ReadBackWithin: time.Hour})
	insist.OK(t, f.Delete(ctx, time.Minute, "statefulset/redis", "service/master"))

	ct.Ends(t, f, report.Refused, "load impatient", "redis-0 lacks 0, redis-1 lacks", "(statefulset redis was deleted)", "finish: forgotten")
	unchecked := strings.Join(f.Record().Unchecked, "\n")
	for _, want := range []string{"Load figures has no read-back", "Load patient was not read back from elsewhere", "Load excused was not read back from redis-1: it is down"} {
		if !strings.Contains(unchecked, want) {
			t.Errorf("what was not checked lacks %q:\n%s", want, unchecked)
		}
	}
}

func TestAReplicaThatIsCutOffIsCaughtWithStaleAnswers(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t)
	ctx := t.Context()
	set := ct.Must(f.Deploy(ctx, "testdata/replicated.yaml"))(t).StatefulSet("redis")
	run := ct.Must(f.StartLoad(ctx, framework.Load{Driver: redis.Driver{}, Target: set, Options: load.Options{Check: load.CheckLinearizable, Rate: 10}}))(t)
	split := ct.Must(f.Network(ctx, set.Ordinal(1), faults.Network{Partition: true}))(t)
	ct.Until(t, "the replica to be a second behind", func() bool {
		return ct.Must(run.Observe(ctx, time.Second))(t).Staleness["redis-1"] > time.Second
	})
	ct.Earns(t, f.Observe(ctx, 2*time.Second, expect.Window{Staleness: expect.AtMost(time.Second)}), report.Failed, "staleness at most 1s", "on redis-1")
	insist.OK(t, split.Remove(ctx))
	ct.Ends(t, f, report.Failed, "load redis is not linearizable", "from redis-1")
}
