package network

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// table writes its own netlink messages: google/nftables cannot set a table's owner flag, and only the owner's socket
// may change such a table.
type table struct {
	conn *netlink.Conn
	name string
}

const ownerFlag = 2 // NFT_TABLE_F_OWNER

func message(kind uint16, flags netlink.HeaderFlags, family byte, fill func(*netlink.AttributeEncoder)) netlink.Message {
	attributes := netlink.NewAttributeEncoder()
	attributes.ByteOrder = binary.BigEndian
	fill(attributes)
	data, _ := attributes.Encode() // The kernel refuses a message that has lost an attribute.
	return netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request | flags},
		Data:   append([]byte{family, unix.NFNETLINK_V0, 0, 0}, data...),
	}
}

func (t table) message(kind uint16, flags netlink.HeaderFlags, fill func(*netlink.AttributeEncoder)) netlink.Message {
	return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, unix.NFPROTO_INET, func(a *netlink.AttributeEncoder) {
		a.String(unix.NFTA_TABLE_NAME, t.name) // The table is attribute 1 of a chain and of a rule too.
		fill(a)
	})
}

// commit applies messages as one transaction.
func (t table) commit(messages []netlink.Message) error {
	edge := func(kind netlink.HeaderType) netlink.Message {
		return netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: []byte{0, 0, 0, unix.NFNL_SUBSYS_NFTABLES}}
	}
	messages[len(messages)-1].Header.Flags |= netlink.Acknowledge
	batch := slices.Concat([]netlink.Message{edge(unix.NFNL_MSG_BATCH_BEGIN)}, messages, []netlink.Message{edge(unix.NFNL_MSG_BATCH_END)})
	if _, err := t.conn.SendMessages(batch); err != nil {
		return err
	}
	_, err := t.conn.Receive()
	return err
}

// loadQueueTarget has the kernel load xt_NFQUEUE, where that is a module. A rule of the family inet cannot, because the
// module has a name only for IPv4 and for IPv6. Asking whether IPv4 has the target does.
func (t table) loadQueueTarget() {
	const get, target = 0, 1 // NFNL_MSG_COMPAT_GET, and a target as opposed to a match
	const noRevision = 255   // The answer is then an error. Any other is marked as the first of several, and no more come.
	question := message(unix.NFNL_SUBSYS_NFT_COMPAT<<8|get, 0, unix.NFPROTO_IPV4, func(a *netlink.AttributeEncoder) {
		a.String(unix.NFTA_COMPAT_NAME, queueTarget)
		a.Uint32(unix.NFTA_COMPAT_REV, noRevision)
		a.Uint32(unix.NFTA_COMPAT_TYPE, target)
	})
	_, _ = t.conn.Execute(question) // If the kernel has no such module, writing a rule that needs it says so.
}

func (t table) create(priority int32, sides ...side) error {
	t.loadQueueTarget()
	messages := []netlink.Message{t.message(unix.NFT_MSG_NEWTABLE, netlink.Create|netlink.Excl, func(a *netlink.AttributeEncoder) {
		a.Uint32(unix.NFTA_TABLE_FLAGS, ownerFlag)
	})}
	for _, s := range sides {
		messages = append(messages, t.message(unix.NFT_MSG_NEWCHAIN, netlink.Create, func(a *netlink.AttributeEncoder) {
			a.String(unix.NFTA_CHAIN_NAME, s.chain)
			a.String(unix.NFTA_CHAIN_TYPE, "filter")
			a.Nested(unix.NFTA_CHAIN_HOOK, func(a *netlink.AttributeEncoder) error {
				a.Uint32(unix.NFTA_HOOK_HOOKNUM, s.hook)
				a.Int32(unix.NFTA_HOOK_PRIORITY, priority)
				return nil
			})
		}))
	}
	return t.commit(messages)
}

func (t table) replace(rules []rule) error {
	messages := []netlink.Message{t.message(unix.NFT_MSG_DELRULE, 0, func(*netlink.AttributeEncoder) {})}
	for i, r := range rules {
		messages = append(messages, t.message(unix.NFT_MSG_NEWRULE, netlink.Create|netlink.Append, func(a *netlink.AttributeEncoder) {
			a.String(unix.NFTA_RULE_CHAIN, r.chain)
			a.Uint32(unix.NFTA_RULE_USERDATA, uint32(i))
			a.Nested(unix.NFTA_RULE_EXPRESSIONS, func(a *netlink.AttributeEncoder) error {
				for _, e := range r.exprs {
					a.Do(netlink.Nested|unix.NFTA_LIST_ELEM, func() ([]byte, error) { return expr.Marshal(unix.NFPROTO_INET, e) })
				}
				return nil
			})
		}))
	}
	return t.commit(messages)
}

// count adds up the packets of the table's rules, which must be these, by target.
func (t table) count(rules []rule) (map[string]int64, error) {
	if len(rules) == 0 {
		return nil, nil
	}
	replies, err := t.conn.Execute(t.message(unix.NFT_MSG_GETRULE, netlink.Dump, func(*netlink.AttributeEncoder) {}))
	met := map[string]int64{}
	for _, reply := range replies {
		body := reply.Data[4:]
		i := binary.BigEndian.Uint32(attribute(body, unix.NFTA_RULE_USERDATA))
		for _, e := range attributes(attribute(body, unix.NFTA_RULE_EXPRESSIONS), unix.NFTA_LIST_ELEM) {
			if text(attribute(e, unix.NFTA_EXPR_NAME)) != "counter" {
				continue
			}
			for _, target := range rules[i].targets {
				met[target] += int64(binary.BigEndian.Uint64(attribute(attribute(e, unix.NFTA_EXPR_DATA), unix.NFTA_COUNTER_PACKETS)))
			}
		}
	}
	return met, err
}

// attributes returns the values of the attributes of one type in a message from the kernel.
func attributes(data []byte, kind uint16) (values [][]byte) {
	decoder, err := netlink.NewAttributeDecoder(data)
	for err == nil && decoder.Next() {
		if decoder.Type() == kind {
			values = append(values, decoder.Bytes())
		}
	}
	return values
}

func attribute(data []byte, kind uint16) []byte { return slices.Concat(attributes(data, kind)...) }

func text(value []byte) string { return unix.ByteSliceToString(value) }
