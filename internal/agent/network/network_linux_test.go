package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// link is two namespaces of the test's own, joined by a veth pair.
type link struct {
	t         testing.TB
	pod, peer *os.File
	network   *Namespace
}

var (
	podAddresses  = []string{"10.9.0.1", "fd09::1"}
	peerAddresses = []string{"10.9.0.2", "fd09::2"}
)

func newNamespace(t testing.TB) (file *os.File) {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Unshare(unix.CLONE_NEWNET)
		if err == nil {
			file, err = os.Open("/proc/thread-self/ns/net")
		}
		done <- err
	}()
	insist.OK(t, <-done)
	t.Cleanup(func() { file.Close() })
	return file
}

func pathOf(namespace *os.File) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), namespace.Fd())
}

func shell(t testing.TB, namespace *os.File, script string) {
	t.Helper()
	if out, err := exec.Command("nsenter", "--net="+pathOf(namespace), "sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func newLink(t testing.TB) *link {
	l := &link{t: t, pod: newNamespace(t), peer: newNamespace(t)}
	const up = "ip link set lo up; ip address add %s/24 dev eth0; ip address add %s/64 dev eth0 nodad; ip link set eth0 up"
	shell(t, l.pod, "ip link add eth0 type veth peer name eth0 netns "+pathOf(l.peer)+"; "+fmt.Sprintf(up, podAddresses[0], podAddresses[1]))
	shell(t, l.peer, fmt.Sprintf(up, peerAddresses[0], peerAddresses[1]))
	own, err := os.Open(pathOf(l.pod))
	insist.OK(t, err)
	l.network, err = Open(own, "test")
	insist.OK(t, err)
	t.Cleanup(func() { l.network.Close() })
	return l
}

// fault puts a fault on the pod's packets with its peer.
func (l *link) fault(spec faults.Network, change ...func(*protocol.Flow)) *Fault {
	l.t.Helper()
	f, err := l.network.Add(spec, "pod", 1)
	insist.OK(l.t, err)
	var flows []protocol.Flow
	for _, prefix := range (faults.Network{Addresses: peerAddresses}).Prefixes() {
		for out, unused := range map[bool]faults.Direction{true: faults.From, false: faults.To} {
			flow := protocol.Flow{Out: out, Peer: prefix, Targets: []string{"pod"}}
			for _, edit := range change {
				edit(&flow)
			}
			if spec.Direction != unused {
				flows = append(flows, flow)
			}
		}
	}
	insist.OK(l.t, f.Set(flows))
	l.t.Cleanup(func() { _ = f.Remove() })
	return f
}

func (l *link) socket(namespace *os.File, address string, port uint16) (conn *net.UDPConn) {
	l.t.Helper()
	insist.OK(l.t, In(namespace, func() (err error) {
		conn, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(address), port)))
		return err
	}))
	l.t.Cleanup(func() { conn.Close() })
	return conn
}

func send(t testing.TB, from, to *net.UDPConn, packets, size int) {
	t.Helper()
	for range packets {
		_, err := from.WriteTo(make([]byte, size), to.LocalAddr())
		insist.OK(t, err)
	}
}

func expect(t testing.TB, conn *net.UDPConn, packets int) {
	t.Helper()
	insist.OK(t, conn.SetReadDeadline(time.Now().Add(30*time.Second)))
	for range packets {
		_, err := conn.Read(make([]byte, 2000))
		insist.OK(t, err)
	}
}

// delivered sends 50 packets under a fault, removes it, and counts those that arrive before a later one does.
func delivered(t *testing.T, f *Fault, from, to *net.UDPConn, queued int64) (n int) {
	t.Helper()
	send(t, from, to, 50, 100)
	for deadline := time.Now().Add(30 * time.Second); f.queue.lastID() < uint32(queued); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the queue saw %d packets, want %d", f.queue.lastID(), queued)
		}
	}
	insist.OK(t, f.Remove())
	if felt := f.Felt(); felt.Met["pod"] != queued || felt.Failure != "" {
		t.Errorf("the fault says %+v, want %d packets", felt, queued)
	}
	send(t, from, to, 1, 1)
	insist.OK(t, to.SetReadDeadline(time.Now().Add(30*time.Second)))
	for ; ; n++ {
		size, err := to.Read(make([]byte, 2000))
		if insist.OK(t, err); size == 1 {
			return n
		}
	}
}

func TestEachEffectInEachDirectionAndFamily(t *testing.T) {
	l := newLink(t)
	for family := range 2 {
		pod := l.socket(l.pod, podAddresses[family], 7000)
		peer := l.socket(l.peer, peerAddresses[family], 8000)
		send(t, pod, peer, 1, 1) // The neighbours find each other.
		expect(t, peer, 1)
		for _, c := range []struct {
			spec        faults.Network
			least, most int
		}{
			{faults.Network{Partition: true}, 0, 0},
			{faults.Network{Loss: 50}, 15, 35},
			{faults.Network{Duplicate: 100}, 100, 100},
			{faults.Network{Corrupt: 100}, 0, 2}, // A flipped bit can switch the checksum of UDP off.
			{faults.Network{Delay: time.Hour}, 50, 50},
			{faults.Network{Bandwidth: 100}, 2, 30},
		} {
			for direction, ends := range map[faults.Direction][2]*net.UDPConn{faults.To: {pod, peer}, faults.From: {peer, pod}} {
				c.spec.Direction = direction
				if got := delivered(t, l.fault(c.spec), ends[0], ends[1], 50); got < c.least || got > c.most {
					t.Errorf("%v, to %v: %d of 50 arrived", c.spec, ends[1].LocalAddr(), got)
				}
				if got := delivered(t, l.fault(c.spec), ends[1], ends[0], 0); got != 50 {
					t.Errorf("%v, the other way: %d of 50 arrived", c.spec, got)
				}
			}
		}
	}
}

func TestWhatIsSparedUnlessItIsIncluded(t *testing.T) {
	l := newLink(t)
	pod := l.socket(l.pod, podAddresses[0], 7000)
	peer := l.socket(l.peer, peerAddresses[0], 8000)
	cut := faults.Network{Partition: true}
	check := func(what string, f *Fault, from, to *net.UDPConn, queued int64) {
		t.Helper()
		if got := delivered(t, f, from, to, queued); got != 50-int(queued) {
			t.Errorf("%s: %d of 50 arrived", what, got)
		}
	}
	check("a port that is left to the peer", l.fault(cut, func(f *protocol.Flow) { f.Except = []uint16{8000} }), pod, peer, 0)
	check("a port that is left to the pod", l.fault(cut, func(f *protocol.Flow) { f.Only = []uint16{7000} }), peer, pod, 50)
	check("any other port", l.fault(cut, func(f *protocol.Flow) { f.Only = []uint16{8000} }), peer, pod, 0)
	everywhere := func(f *protocol.Flow) { f.Peer = netip.MustParsePrefix("0.0.0.0/0") }
	for traffic, to := range map[faults.Traffic]*net.UDPConn{faults.DNS: l.socket(l.peer, peerAddresses[0], 53), faults.Loads: l.socket(l.pod, "127.0.0.1", 9000), faults.Probes: peer} {
		if l.network.node = nil; traffic == faults.Probes {
			l.network.node = faults.Network{Addresses: peerAddresses}.Prefixes()
		}
		check(string(traffic), l.fault(cut, everywhere), pod, to, 0)
		check(string(traffic)+", included", l.fault(faults.Network{Partition: true, Include: []faults.Traffic{traffic}}, everywhere), pod, to, 50)
	}
}

func TestDelaysAddUpAndOnesEndLosesNoPacketOfTheOther(t *testing.T) {
	l := newLink(t)
	pod := l.socket(l.pod, podAddresses[0], 0)
	peer := l.socket(l.peer, peerAddresses[0], 0)
	first := l.fault(faults.Network{Delay: 100 * time.Millisecond})
	l.fault(faults.Network{Delay: 200 * time.Millisecond})
	start := time.Now()
	send(t, pod, peer, 1, 1)
	if expect(t, peer, 1); time.Since(start) < 300*time.Millisecond {
		t.Errorf("the packet took %v", time.Since(start))
	}
	send(t, pod, peer, 20, 1)
	insist.OK(t, first.Remove())
	expect(t, peer, 20)
}

func TestAFaultThatCannotKeepUpSaysSo(t *testing.T) {
	l := newLink(t)
	f := l.fault(faults.Network{Delay: time.Hour, Direction: faults.From})
	send(t, l.socket(l.peer, peerAddresses[0], 0), l.socket(l.pod, podAddresses[0], 0), 2*mostHeld, 1)
	for deadline := time.Now().Add(30 * time.Second); !strings.Contains(f.Felt().Failure, "passed unharmed"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the fault says %+v", f.Felt())
		}
	}
}

func TestTracesAreFoundAndOursEndWithTheirSocket(t *testing.T) {
	l := newLink(t)
	finds := func(namespace *os.File, want string) {
		t.Helper()
		traces, err := Traces(namespace)
		var got []string
		for _, trace := range traces {
			got = append(got, trace.Owner+" "+trace.Name)
		}
		if insist.OK(t, err); strings.Join(got, ", ") != want {
			t.Errorf("found %q, want %q", got, want)
		}
	}
	for range testenv.Rounds(3, 100) {
		insist.OK(t, l.fault(faults.Network{Partition: true}).Remove())
	}
	traces, err := Traces(l.pod)
	if insist.OK(t, err); len(traces) == 0 || traces[0].Fixture != "test" {
		t.Errorf("found %v", traces)
	}
	insist.OK(t, l.network.Close())
	finds(l.pod, "")

	testenv.Program(t, "ipset")
	shell(t, l.peer, "iptables-nft -N ISTIO_OUTPUT; iptables-legacy -N MINE; ipset create allowed hash:net")
	finds(l.peer, "")
	shell(t, l.peer, `iptables-nft -N CHAOS-INPUT; iptables-legacy -N OUTPUT/netwo_a1b2_; ipset create netwo_a1b2_net_tgt hash:net
		tc qdisc add dev eth0 root handle 1: tbf rate 1mbit burst 10k limit 10k`)
	finds(l.peer, "chaos-mesh CHAOS-INPUT, chaos-mesh OUTPUT/netwo_a1b2_, chaos-mesh netwo_a1b2_net_tgt, chaos-mesh tbf")
}

// BenchmarkDelay sends 2,000 packets a second for two seconds, and compares their median time with that under no fault.
func BenchmarkDelay(b *testing.B) {
	l := newLink(b)
	pod := l.socket(l.pod, podAddresses[0], 0)
	peer := l.socket(l.peer, peerAddresses[0], 0)
	insist.OK(b, pod.SetWriteBuffer(8<<20))
	measure := func() (median, p99 time.Duration) {
		const packets = 4000
		start := time.Now()
		go func() {
			for i := range packets {
				pause := unix.NsecToTimespec(max(0, int64(time.Until(start.Add(time.Duration(i)*time.Second/2000)))))
				_ = unix.Nanosleep(&pause, nil)
				_, _ = pod.WriteTo(binary.BigEndian.AppendUint64(nil, uint64(time.Since(start))), peer.LocalAddr())
			}
		}()
		insist.OK(b, peer.SetReadDeadline(time.Now().Add(time.Minute)))
		took := make([]time.Duration, packets)
		sent := make([]byte, 8)
		for i := range took {
			_, err := peer.Read(sent)
			insist.OK(b, err)
			took[i] = time.Since(start) - time.Duration(binary.BigEndian.Uint64(sent))
		}
		slices.Sort(took)
		if rate := packets / time.Since(start).Seconds(); rate < 1700 {
			b.Errorf("only %.0f packets a second were sent", rate)
		}
		return took[packets/2], took[packets*99/100]
	}
	plain, _ := measure()
	for _, delay := range []time.Duration{time.Millisecond, 20 * time.Millisecond, 200 * time.Millisecond} {
		f := l.fault(faults.Network{Delay: delay})
		median, p99 := measure()
		insist.OK(b, f.Remove())
		fmt.Printf("under %v the median is %v and the 99th percentile %v\n", delay, median, p99)
		testenv.AtMost(b, fmt.Sprint("the error of a delay of ", delay), (median-plain-delay).Abs().Seconds()*1000, 1+0.05*delay.Seconds()*1000, "ms")
	}
}
