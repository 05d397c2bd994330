package loads_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/load/etcd"
	"github.com/treacle-test/treacle/load/postgres"
	"github.com/treacle-test/treacle/load/redis"
	"github.com/treacle-test/treacle/report"
)

func TestMain(m *testing.M) { ct.Main(m) }

func deploy(t *testing.T, name string) (*framework.Fixture, framework.Target) {
	ct.Parallel(t)
	f := ct.Open(t)
	source := framework.Files("../../../../scenarios/catalogue/workloads/" + name + ".yaml")
	return f, ct.Must(f.DeployFrom(t.Context(), source))(t).StatefulSet(name)
}

func healthy(t *testing.T, run *load.Run) {
	t.Helper()
	ct.Until(t, "a second with no error", func() bool {
		f := ct.Must(run.Observe(t.Context(), time.Second))(t)
		t.Logf("%+v", f)
		return f.Errors == 0
	})
}

func intact(t *testing.T, f *framework.Fixture) report.Load {
	t.Helper()
	ct.Ends(t, f, report.Passed)
	loads := f.Record().Loads
	if len(loads) != 1 || !loads[0].ReadBack || loads[0].Acknowledged == 0 || len(loads[0].Series) == 0 {
		t.Fatalf("the record has %+v", loads)
	}
	return loads[0]
}

func TestClientsOfEtcdFeelASlowDiskAndOutliveAMember(t *testing.T) {
	f, members := deploy(t, "etcd")
	ctx := t.Context()
	ct.Must(f.StartLoad(ctx, framework.Load{Driver: etcd.Driver{}, Target: members}))(t)
	insist.OK(t, f.Observe(ctx, 2*time.Second, expect.Window{Name: expect.Baseline}))
	slow := ct.Must(f.Inject(ctx, members, faults.Fault{Delay: 500 * time.Millisecond, Ops: faults.Fsync}))(t)
	ct.Earns(t, f.Observe(ctx, 2*time.Second, expect.Window{P50: expect.AtMostTimes[time.Duration](1)}), report.Failed, "p50 at most 1x the baseline")
	insist.OK(t, slow.Remove(ctx))
	insist.OK(t, f.Kill(ctx, members.Ordinal(0)))
	insist.OK(t, f.Observe(ctx, time.Second, expect.Window{Recovery: expect.AtMost(2 * time.Minute)}))
	windows := intact(t, f).Windows
	t.Log("\n" + strings.Join(f.Record().WindowLines(), "\n"))
	if len(windows) != 3 || windows[1].Latency.P50 < 500*time.Millisecond || windows[2].Recovery == 0 {
		t.Errorf("the record has the windows %+v", windows)
	}
}

func TestPostgresIsReachedThroughItsServiceAndSecretAcrossAKill(t *testing.T) {
	f, server := deploy(t, "postgres")
	ctx := t.Context()
	ct.Must(f.DeployFrom(ctx, framework.YAML("front.yaml",
		"{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {selector: {app: postgres}, ports: [{port: 6432, targetPort: postgres}]}}")))(t)
	traffic := framework.Load{Driver: postgres.Driver{Port: 6432}, Service: "front", Secret: "postgers"}
	_, err := f.StartLoad(ctx, traffic)
	ct.Earns(t, err, report.Refused, "postgres")

	traffic.Secret = "postgres"
	run := ct.Must(f.StartLoad(ctx, traffic))(t)
	healthy(t, run)
	insist.OK(t, f.Kill(ctx, server))
	ct.Earns(t, f.Observe(ctx, time.Second, expect.Window{Recovery: expect.AtMost(100 * time.Millisecond)}), report.Failed, "recovery at most 100ms")
	healthy(t, run)
	result := intact(t, f)
	if result.Name != "postgres" || result.Errors == 0 || result.LongestOutage == 0 || result.Recovery == 0 {
		t.Errorf("the kill does not show in %+v", result)
	}
	if record := ct.Must(json.Marshal(f.Record()))(t); strings.Contains(string(record), "only-for-this-test") {
		t.Error("the password is in the record")
	}
}

func TestLostWritesFailTheTest(t *testing.T) {
	f, server := deploy(t, "redis")
	ctx := t.Context()
	ct.Must(f.Exec(ctx, server, "redis-cli", "config", "set", "appendonly", "no"))(t)
	run := ct.Must(f.StartLoad(ctx, framework.Load{Driver: redis.Driver{}, Target: f.Selector("app=redis")}))(t)
	healthy(t, run)
	insist.OK(t, f.Kill(ctx, server))
	ct.Ends(t, f, report.Failed, "load redis", "acknowledged writes are lost", "-00000000")
}

func TestACommandLoadAndALoadOnTheWrongPort(t *testing.T) {
	f, server := deploy(t, "redis")
	ctx := t.Context()
	_, err := f.StartLoad(ctx, framework.Load{Driver: redis.Driver{Port: 6380}, Target: server, Options: load.Options{StartWithin: 5 * time.Second}})
	ct.Earns(t, err, report.Failed, "accepted no write")
	t.Log(err)

	healthy(t, ct.Must(f.StartLoad(ctx, framework.Load{Target: server, Driver: load.Command{
		Write: []string{"redis-cli", "-e", "set", "{key}", "{value}"},
		Read:  []string{"redis-cli", "-e", "get", "{key}"},
	}}))(t))
	intact(t, f)
}
