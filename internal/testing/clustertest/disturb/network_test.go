package disturb_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report"
)

func TestEachEffectIsSeenFromInsideAndThenGone(t *testing.T) {
	t.Parallel()
	s := deployWeb(t, ct.Clean(t))
	ctx := t.Context()
	peer := s.address(1)
	ping := func() string { return s.sh(0, "ping -c 20 -i 0.01 -w 2 %s", peer) }
	received := func() float64 { return figure(t, `(\d+) packets received`, ping()) }
	fastest := func() float64 { return figure(t, `max = ([\d.]+)/`, ping()) }
	damaged := func() float64 {
		const count = `awk '/^Icmp: [0-9]/ {print "errors", $3}' /proc/net/snmp`
		before := figure(t, `errors (\d+)`, s.sh(1, "%s", count))
		ping()
		return figure(t, `errors (\d+)`, s.sh(1, "%s", count)) - before
	}
	download := func() float64 {
		return figure(t, `real ([\d.]+)`, s.sh(0, "time -p wget -qO /dev/null http://%s:8080/large", peer))
	}
	for _, c := range []struct {
		fault faults.Network
		felt  func() bool
	}{
		{faults.Network{Partition: true}, func() bool { return received() == 0 }},
		{faults.Network{Loss: 50, Direction: faults.From}, func() bool { return received() < 20 }},
		{faults.Network{Delay: 100 * time.Millisecond, Jitter: 10 * time.Millisecond}, func() bool { return fastest() >= 180 }},
		{faults.Network{Duplicate: 100, Direction: faults.To}, func() bool { return strings.Contains(ping(), "DUP") }},
		{faults.Network{Corrupt: 50, Direction: faults.To}, func() bool { return damaged() > 0 }},
		{faults.Network{Bandwidth: 40_000}, func() bool { return download() >= 2.4 }},
	} {
		d := ct.Must(s.Network(ctx, s.web.Ordinal(0), c.fault))(t)
		if !c.felt() {
			t.Errorf("%v was not felt", c.fault)
		}
		insist.OK(t, d.Remove(ctx))
		ct.Until(t, "the fault to be gone", func() bool { return !c.felt() })
	}
}

func TestAPartitionHoldsThroughAServiceAndNewAddressesAndSparesTheRest(t *testing.T) {
	t.Parallel()
	s := deployWeb(t, ct.Clean(t))
	neighbour := deployWeb(t, ct.Clean(t))
	ctx := t.Context()
	insist.OK(t, s.Patch(ctx, "service/web", `spec: {selector: {statefulset.kubernetes.io/pod-name: web-1}}`))
	ct.Until(t, "the Service to lead to one pod", func() bool {
		return s.sh(2, "for n in 1 2 3 4 5 6; do timeout 2 wget -qO- http://web/; done") == strings.Repeat("web-1\n", 6)
	})
	split := ct.Must(s.NetworkBetween(ctx, s.web.Ordinal(0), s.web.Ordinal(1), faults.Network{Partition: true}))(t)
	holds := func() {
		s.reaches(0, s.server(1), false)
		s.reaches(1, s.server(0), false)
		s.reaches(2, "web", true)
		s.reaches(0, "web", false)
		s.reaches(0, s.server(2), true)
		s.reaches(0, neighbour.server(1), true)
		neighbour.reaches(0, neighbour.server(1), true)
	}
	holds()
	old := s.address(1)
	insist.OK(t, s.Kill(ctx, s.web.Where(func(p *corev1.Pod) bool { return p.Name != "web-2" })))
	insist.OK(t, s.web.WaitReady(ctx, 2*time.Minute)) // The kubelet's probes get through.
	if s.address(1) == old {
		t.Fatal("the peer has its old address, so nothing is shown")
	}
	ct.Until(t, "the Service to follow", func() bool { return s.sh(2, "timeout 2 wget -qO- http://web/") == "web-1\n" })
	holds()
	insist.OK(t, split.Remove(ctx))
	s.reaches(0, "web", true)
	if unchecked := s.Record().Unchecked; len(unchecked) > 0 {
		t.Errorf("beside the verdict: %q", unchecked)
	}
}

func TestAPartitionThatDropsNothingFailsAndTheHostsNetworkIsRefused(t *testing.T) {
	t.Parallel()
	f := ct.Open(t)
	ctx := t.Context()
	ct.ScratchWriter(t, f, 2)
	ct.Must(f.DeployFrom(ctx, framework.YAML("pod", `{apiVersion: v1, kind: Pod, metadata: {name: host},
  spec: {hostNetwork: true, terminationGracePeriodSeconds: 1, containers: [{name: main, image: "busybox:1.37", command: [sleep, infinity]}]}}`)))(t)
	_, err := f.Network(ctx, f.Pod("host"), faults.Network{Partition: true})
	ct.Earns(t, err, report.Refused, "pod host is on its node's network")
	_, err = f.NetworkBetween(ctx, f.Pod("db-0"), f.Pod("host"), faults.Network{Partition: true})
	ct.Earns(t, err, report.Refused, "pod host is on its node's network")
	ct.Must(f.Network(ctx, f.Pod("db-0"), faults.Network{Name: "idle", Partition: true}))(t)
	ct.Ends(t, f, report.Failed, "idle hit nothing", "no packet passed")
}

func TestChaosMeshsRulesAreResidue(t *testing.T) {
	t.Parallel()
	f := ct.Open(t)
	p := pod(t, ct.ScratchWriter(t, f, 1))
	const plant = `for p in /proc/[0-9]*; do grep -qs "${0#*//}" $p/cgroup && nsenter --net=$p/ns/net iptables-nft -N CHAOS-OUTPUT && exit; done; exit 1`
	ct.Must(f.ExecOnNode(t.Context(), p.Spec.NodeName, "sh", "-c", plant, p.Status.ContainerStatuses[0].ContainerID))(t)
	ct.Ends(t, f, report.Dirty, "db-0", "CHAOS-OUTPUT", "an iptables chain, left by chaos-mesh")
}

func TestSeededCyclesLeaveNothing(t *testing.T) {
	t.Parallel()
	s := deployWeb(t, ct.Clean(t))
	ctx := t.Context()
	random := rand.New(rand.NewPCG(16, 1))
	var on []*framework.Disturbance
	for range testenv.Rounds(10, 100) {
		target := s.web.Ordinal(random.IntN(3))
		switch random.IntN(4) {
		case 0:
			on = append(on, ct.Must(s.Pause(ctx, target, faults.Pause{}))(t))
		case 1:
			on = append(on, ct.Must(s.Stress(ctx, target, faults.Stress{CPU: 0.01}))(t))
		default:
			fault := []faults.Network{{Partition: true}, {Delay: time.Second}, {Loss: 30, Duplicate: 30}}[random.IntN(3)]
			fault.MayMiss = true
			on = append(on, ct.Must(s.Network(ctx, target, fault))(t))
		}
		for len(on) > 0 && random.IntN(len(on)+1) > 0 {
			i := random.IntN(len(on))
			insist.OK(t, on[i].Remove(ctx))
			on = slices.Delete(on, i, i+1)
		}
	}
	for _, d := range on {
		insist.OK(t, d.Remove(ctx))
	}
	for n := range 3 { // Teardown then looks for tables, stopped threads and pressers.
		s.reaches(n, s.server((n+1)%3), true)
		if queues := s.sh(n, "cat /proc/net/netfilter/nfnetlink_queue"); queues != "" {
			t.Errorf("web-%d has the queues %s", n, queues)
		}
	}
}

func BenchmarkPartition(b *testing.B) {
	s := deployWeb(b, ct.Clean(b))
	var took []time.Duration
	for range 11 {
		start := time.Now()
		split := ct.Must(s.Network(b.Context(), s.web.Ordinal(0), faults.Network{Partition: true}))(b)
		took = append(took, time.Since(start))
		s.reaches(0, s.server(1), false)
		insist.OK(b, split.Remove(b.Context()))
	}
	slices.Sort(took)
	fmt.Println("a partition is in force after", took)
	testenv.AtMost(b, "the slowest start of a partition", took[10].Seconds()*1000, 200, "ms")
}
