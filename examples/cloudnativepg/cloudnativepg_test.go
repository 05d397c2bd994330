// CloudNativePG, installed from its own manifest, under disk, power and network faults. `make cloudnativepg` runs it.
package cloudnativepg_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/gotest"
	"github.com/treacle-test/treacle/kindconfig"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/load/postgres"
	"github.com/treacle-test/treacle/scenarios"
)

const (
	cluster = "cluster/pg"
	window  = 3 * time.Second
	budget  = 8 * time.Minute // for a small, busy machine
)

var suite = gotest.NewSuite(
	framework.Kind(kindconfig.LoadImages("ghcr.io/cloudnative-pg/cloudnative-pg:1.30.0")), framework.ReadyWithin(budget),
).Setup(func(ctx context.Context, c *framework.Cluster) error {
	module := os.Getenv("CNPG")
	if module == "" {
		return errors.New("CNPG must name the directory of CloudNativePG's module; `make cloudnativepg` sets it")
	}
	_, err := c.Deploy(ctx, filepath.Join(module, "releases", "cnpg-1.30.0.yaml"))
	return err
})

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// start deploys cluster.yaml, and writes to whichever instance is the primary. That is pg-1 at first.
// Teardown reads every acknowledged write back from every instance.
func start(t *testing.T, instances int64, options ...framework.Option) (*gotest.Fixture, *load.Run) {
	t.Parallel()
	f := suite.Fixture(t, options...)
	_, err := f.DeployFrom(t.Context(), framework.Files("cluster.yaml").Edit(func(o *unstructured.Unstructured) {
		f.Must(unstructured.SetNestedField(o.Object, instances, "spec", "instances"))
		if instances == 1 {
			unstructured.RemoveNestedField(o.Object, "spec", "postgresql", "synchronous")
		}
	}))
	f.Must(err)
	writes, err := f.StartLoad(t.Context(), framework.Load{
		Driver: postgres.Driver{Database: "app"}, Service: "pg-rw", Secret: "pg-app", Options: load.Options{Rate: 20},
	})
	f.Must(err)
	f.Must(f.Observe(t.Context(), window, expect.Window{Name: expect.Baseline}))
	return f, writes
}

// recovers waits for every instance, and then for the clients.
func recovers(ctx context.Context, f *gotest.Fixture) {
	f.Must(f.OwnedBy(cluster).WaitReady(ctx, budget))
	f.Must(f.WaitServed(ctx, budget))
}

// failsOver waits for the standby to take over from a primary that cannot commit, and then lets the old primary follow it.
func failsOver(ctx context.Context, f *gotest.Fixture, mend func(context.Context) error) {
	f.Must(f.During(ctx, expect.Window{Name: "failover", Errors: expect.AtLeast(1)}, func(ctx context.Context) error {
		f.Must(f.WaitField(ctx, cluster, ".status.currentPrimary", "pg-2", budget))
		f.Must(mend(ctx))
		recovers(ctx, f)
		return nil
	}))
}

func TestSlowWAL(t *testing.T) {
	f, _ := start(t, 1)
	ctx := t.Context()
	const delay = 100 * time.Millisecond
	_, err := f.Inject(ctx, f.OwnedBy(cluster).Volume("pg-wal"), faults.Fault{Delay: delay, Ops: faults.Fsync})
	f.Must(err)
	f.Must(f.Observe(ctx, window, expect.Window{Name: "slow WAL", P50: expect.AtLeast(delay), Errors: expect.AtMost(0), Restarts: expect.AtMost(0)}))
}

func TestFsyncErrorFailsOver(t *testing.T) {
	f, _ := start(t, 2)
	ctx := t.Context()
	broken, err := f.Inject(ctx, f.OwnedBy(cluster).Ordinal(1).Volume("pg-wal"), faults.Fault{Errno: faults.EIO, Ops: faults.Fsync})
	f.Must(err)
	failsOver(ctx, f, broken.Remove)
}

func TestPowerCutOfEveryInstance(t *testing.T) {
	f, _ := start(t, 2, framework.PowerLog())
	ctx := t.Context()
	f.Must(f.During(ctx, expect.Window{Name: "power cut", Restarts: expect.AtLeast(2)}, func(ctx context.Context) error {
		f.Must(f.PowerLoss(ctx, f.OwnedBy(cluster)))
		recovers(ctx, f)
		return nil
	}))
}

// The primary reaches neither its standby nor the operator nor the API server, but its clients still reach it.
func TestPartitionedPrimary(t *testing.T) {
	f, _ := start(t, 2)
	ctx := t.Context()
	split, err := f.Network(ctx, f.OwnedBy(cluster).Ordinal(1), faults.Network{Partition: true, Addresses: []string{"0.0.0.0/0"}})
	f.Must(err)
	failsOver(ctx, f, split.Remove)
}

func TestScaleDown(t *testing.T) {
	f, _ := start(t, 3)
	ctx := t.Context()
	_, err := f.NeverDeleted(ctx, "pg-1")
	f.Must(err)
	f.Must(f.Scale(ctx, f.OwnedBy(cluster), 2))
	f.Must(f.Claims().AwaitOrphans(ctx, cluster, cleanup.Retention{}, time.Minute))
	f.Must(f.WaitGone(ctx, "pvc/pg-3", time.Minute))
	f.Must(f.WaitGone(ctx, "pvc/pg-3-wal", time.Minute))
}

// Delete also waits for the pod, its claims, their volumes and the volumes' directories.
func TestDeletionOnASlowDisk(t *testing.T) {
	f, writes := start(t, 1)
	ctx := t.Context()
	_, err := writes.Finish(ctx)
	f.Must(err)
	_, err = f.Inject(ctx, f.OwnedBy(cluster).AllVolumes(), faults.Fault{Delay: 100 * time.Millisecond, Ops: faults.Fsync})
	f.Must(err)
	f.Must(f.Delete(ctx, 2*time.Minute, cluster))
}

// The same as `treacle run failover.yaml`.
func TestScenario(t *testing.T) {
	t.Parallel()
	scenario, err := scenarios.Load("failover.yaml", scenarios.Options{})
	if err != nil {
		t.Fatal(err)
	}
	f := suite.Fixture(t, scenario.FixtureOptions()...)
	f.Must(scenario.Run(t.Context(), f.Fixture))
}
