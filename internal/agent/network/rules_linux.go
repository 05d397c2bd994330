package network

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/protocol"
)

// copyMark is on the copies that a fault has made, so that they are not faulted again.
const copyMark = 0x74726561

// A rule spares the packets that it matches, or counts them and queues them.
type rule struct {
	chain   string
	exprs   []expr.Any
	targets []string
}

// side is one direction's chain, with the places in a packet that mean the peer and the pod.
type side struct {
	chain             string
	hook              uint32
	device            expr.MetaKey
	peer4, peer6      uint32
	peerPort, ownPort uint32
}

var (
	inbound  = side{chain: "in", hook: unix.NF_INET_LOCAL_IN, device: expr.MetaKeyIIF, peer4: 12, peer6: 8, peerPort: 0, ownPort: 2}
	outbound = side{chain: "out", hook: unix.NF_INET_LOCAL_OUT, device: expr.MetaKeyOIF, peer4: 16, peer6: 24, peerPort: 2, ownPort: 0}
)

func (f *Fault) rulesFor(flows []protocol.Flow) []rule {
	return slices.Concat(f.sideRules(inbound, faults.To, flows), f.sideRules(outbound, faults.From, flows))
}

// sideRules lists the rules of one chain. A fault with the direction unused has no use for the target's packets on that side.
func (f *Fault) sideRules(s side, unused faults.Direction, flows []protocol.Flow) (rules []rule) {
	spare := func(match ...[]expr.Any) {
		rules = append(rules, rule{chain: s.chain, exprs: append(slices.Concat(match...), &expr.Verdict{Kind: expr.VerdictAccept})})
	}
	fault := func(targets []string, match ...[]expr.Any) {
		rules = append(rules, rule{s.chain, append(slices.Concat(match...), &expr.Counter{}, f.queue.target()), targets})
	}
	special := func(traffic faults.Traffic, match ...[]expr.Any) {
		// A packet on the loopback passes both chains, and must be faulted once.
		once := s == inbound && traffic == faults.Loads || traffic != faults.Loads && f.spec.Direction != unused
		if f.target != "" && once && slices.Contains(f.spec.Include, traffic) {
			fault([]string{f.target}, match...)
		} else {
			spare(match...)
		}
	}
	spare(meta(expr.MetaKeyMARK, binary.NativeEndian.AppendUint32(nil, copyMark)))
	const firstDiscovery, lastDiscovery = 133, 137 // IPv6 finds its neighbours by these, where IPv4 has ARP.
	spare(meta(expr.MetaKeyL4PROTO, []byte{unix.IPPROTO_ICMPV6}), []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 1},
		&expr.Range{Register: 1, FromData: []byte{firstDiscovery}, ToData: []byte{lastDiscovery}},
	})
	const loopback = 1
	special(faults.Loads, meta(s.device, binary.NativeEndian.AppendUint32(nil, loopback)))
	for _, match := range ports(s.peerPort, []uint16{53}) {
		special(faults.DNS, match)
	}
	for _, prefix := range f.namespace.node {
		special(faults.Probes, s.peer(prefix))
	}
	for _, flow := range flows {
		if flow.Out != (s == outbound) {
			continue
		}
		for _, match := range ports(s.ownPort, flow.Only) {
			fault(flow.Targets, s.peer(flow.Peer), match)
		}
	}
	// These come last, so that what one leaves to a peer cannot hide a packet from the rules above.
	for _, flow := range flows {
		if flow.Out != (s == outbound) || len(flow.Only) > 0 {
			continue
		}
		for _, match := range ports(s.peerPort, flow.Except) {
			spare(s.peer(flow.Peer), match)
		}
		fault(flow.Targets, s.peer(flow.Peer))
	}
	return rules
}

func meta(key expr.MetaKey, value []byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Register: 1, Data: value}}
}

func (s side) peer(prefix netip.Prefix) []expr.Any {
	family := byte(unix.NFPROTO_IPV4)
	offset := s.peer4
	if prefix.Addr().Is6() {
		family = unix.NFPROTO_IPV6
		offset = s.peer6
	}
	address := prefix.Addr().AsSlice()
	size := uint32(len(address))
	return append(meta(expr.MetaKeyNFPROTO, []byte{family}),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: net.CIDRMask(prefix.Bits(), 8*len(address)), Xor: make([]byte, size)},
		&expr.Cmp{Register: 1, Data: address})
}

// ports gives a match for each port, in each protocol that a Service can carry.
func ports(offset uint32, numbers []uint16) (matches [][]expr.Any) {
	for _, number := range numbers {
		for _, transport := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP} {
			matches = append(matches, append(meta(expr.MetaKeyL4PROTO, []byte{transport}),
				&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: 2},
				&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, number)}))
		}
	}
	return matches
}

const queueTarget = "NFQUEUE"

// target is the kernel's struct xt_NFQ_info_v3. With the bypass flag, packets pass if nobody listens.
func (q *queue) target() expr.Any {
	const queues, bypass = 1, 1
	var info xt.Unknown
	for _, field := range []uint16{q.number, queues, bypass, 0} {
		info = binary.NativeEndian.AppendUint16(info, field)
	}
	return &expr.Target{Name: queueTarget, Rev: 3, Info: &info}
}
