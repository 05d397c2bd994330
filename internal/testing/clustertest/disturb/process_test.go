package disturb_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/kube"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// ticker counts its ticks in a file that no fault reaches, syncs its volume at each, and has a sidecar.
const ticker = `{apiVersion: v1, kind: Pod, metadata: {name: ticker}, spec: {terminationGracePeriodSeconds: 1,
  volumes: [{name: ephemeral, emptyDir: {}}, {name: ticks, emptyDir: {}}], containers: [
    {name: main, image: "busybox:1.37", resources: {limits: {cpu: 200m, memory: 128Mi}, requests: {cpu: 10m}},
     volumeMounts: [{name: ephemeral, mountPath: /data}, {name: ticks, mountPath: /ticks}],
     command: [sh, -c, "sleep 0.5; while :; do echo x >/data/beat; echo >>/ticks/log; sleep 0.05; done"]},
    {name: sidecar, image: "busybox:1.37", command: [sleep, infinity], volumeMounts: [{name: ticks, mountPath: /ticks}]}]}}`

func deployTicker(t *testing.T, f *framework.Fixture) (target framework.Target, ticking func() bool) {
	target = ct.Must(f.DeployFrom(t.Context(), framework.YAML("ticker", ticker)))(t).Pod("ticker")
	ticking = func() bool {
		out := ct.Must(f.Exec(t.Context(), target.Container("sidecar"), "sh", "-c", "touch /ticks/log; wc -l </ticks/log; sleep 1; wc -l </ticks/log"))(t)
		counts := strings.Fields(out)
		return counts[0] != counts[1]
	}
	ct.Until(t, "a tick", ticking)
	return target, ticking
}

// countRestarts returns a function that says how often each of the two containers has restarted since.
// The count may not begin at 0, because runc on cgroup v1 sometimes fails a start.
func countRestarts(t *testing.T, target framework.Target) func() string {
	before := pod(t, target).Status.ContainerStatuses
	return func() string {
		now := pod(t, target).Status.ContainerStatuses
		return fmt.Sprint(now[0].RestartCount-before[0].RestartCount, now[1].RestartCount-before[1].RestartCount)
	}
}

func TestAPauseHoldsAProcessThatWaitsInAFault(t *testing.T) {
	t.Parallel()
	f := ct.Clean(t)
	ctx := t.Context()
	target, ticking := deployTicker(t, f)
	restarts := countRestarts(t, target)
	hold := ct.Must(f.Inject(ctx, target, faults.Fault{Hold: true, Ops: faults.Write}))(t)
	insist.OK(t, hold.WaitHeld(ctx, time.Minute))
	pause := ct.Must(f.Pause(ctx, target, faults.Pause{}))(t)
	insist.OK(t, hold.Remove(ctx))
	second := ct.Must(f.Pause(ctx, target.Container("main"), faults.Pause{}))(t)
	insist.OK(t, pause.Remove(ctx))
	if ticking() {
		t.Error("it ticks while a pause is on")
	}
	insist.OK(t, second.Remove(ctx))
	ct.Until(t, "a tick", ticking)
	if got := restarts(); got != "0 0" {
		t.Errorf("its containers restarted %s times", got)
	}
}

func TestAContainerIsKilledAndKeptDownAndItsPodStays(t *testing.T) {
	t.Parallel()
	f := ct.Clean(t)
	ctx := t.Context()
	target, ticking := deployTicker(t, f)
	restarts := countRestarts(t, target)
	ct.Earns(t, f.KillContainer(ctx, target.Container("side")), report.Refused, `did you mean "sidecar"?`)
	insist.OK(t, f.KillContainer(ctx, target.Container("sidecar")))
	down := ct.Must(f.Down(ctx, target.Container("main"), faults.Down{}))(t)
	ct.Until(t, "both to start again", func() bool { return restarts() == "1 1" && len(kube.Running(pod(t, target))) == 2 })
	for range 2 {
		if ticking() {
			t.Error("the new container runs")
		}
	}
	insist.OK(t, down.Remove(ctx))
	ct.Until(t, "a tick", ticking)
}

func TestAStressCountsAgainstThePodsOwnLimits(t *testing.T) {
	t.Parallel()
	f := ct.Clean(t)
	ctx := t.Context()
	target, _ := deployTicker(t, f)
	usage := func() (memory, throttled float64) {
		const script = `cd /sys/fs/cgroup; cat cpu.stat memory.stat cpu/cpu.stat memory/memory.stat 2>/dev/null; true`
		out := ct.Must(f.Exec(ctx, target, "sh", "-c", script))(t)
		return figure(t, `(?m)^(?:rss|anon) (\d+)`, out), figure(t, `nr_throttled (\d+)`, out)
	}
	_, before := usage()
	_, err := f.Stress(ctx, target.Container("sidecar"), faults.Stress{MemoryPercent: 50})
	ct.Earns(t, err, report.Refused, "no memory limit")
	stress := ct.Must(f.Stress(ctx, target, faults.Stress{CPU: 1, MemoryPercent: 50}))(t)
	ct.Until(t, "the container to feel it", func() bool {
		memory, throttled := usage()
		return memory >= 64*faults.MiB && throttled >= before+10
	})
	insist.OK(t, stress.Remove(ctx))
	if memory, _ := usage(); memory > 32*faults.MiB {
		t.Errorf("after the removal it uses %.0f bytes", memory)
	}
}

func TestAKilledTestLetsTrafficFlowAndPodsRun(t *testing.T) {
	t.Parallel()
	s := deployWeb(t, ct.Clean(t))
	file := filepath.Join(t.TempDir(), "child")
	insist.OK(t, os.WriteFile(file, ct.Cluster.Share(), 0o600))
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), childVariable+"="+s.Namespace()+" "+file)
	child.Stderr = os.Stderr
	ct.Must(child.StdinPipe())(t)
	out := ct.Must(child.StdoutPipe())(t)
	insist.OK(t, child.Start())
	defer func() { _ = child.Process.Kill(); _ = child.Wait() }()
	namespace := strings.TrimSpace(ct.Must(bufio.NewReader(out).ReadString('\n'))(t))
	s.reaches(0, s.server(1), false)
	s.reaches(1, s.server(2), false)

	insist.OK(t, child.Process.Kill())
	start := time.Now()
	s.reaches(0, s.server(1), true)
	s.reaches(1, s.server(2), true)
	t.Logf("traffic flowed and the pod ran within %s", time.Since(start))
	insist.OK(t, s.Client().CoreV1().Namespaces().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
}

const childVariable = "DISTURB_TEST_CHILD"

// disturbAndWait visits the parent's pods, as a test on an existing cluster would. It prints its own namespace when all is in force.
func disturbAndWait(namespace, file string) error {
	ctx := context.Background()
	shared, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	cluster, err := framework.Start(ctx, "child", framework.Join(shared), framework.Out(filepath.Dir(file)), framework.Attach())
	if err != nil {
		return err
	}
	f, err := cluster.NewFixture(ctx, "child", framework.Visit(namespace))
	if err != nil {
		return err
	}
	_, cutErr := f.Network(ctx, f.Pod("web-0"), faults.Network{Partition: true})
	if _, err := f.Pause(ctx, f.Pod("web-2"), faults.Pause{}); err != nil || cutErr != nil {
		return errors.Join(cutErr, err)
	}
	fmt.Println(f.Namespace())
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
