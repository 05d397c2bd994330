package yamlfile

import (
	"fmt"
	"slices"
	"strconv"
)

// A Kind is the shape of a value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

// A Node is a value in a file, with aliases and merge keys resolved. Aliases share nodes, so never change one.
type Node struct {
	Kind   Kind
	Quoted bool // the scalar is text, whatever it looks like
	Line   int
	Text   string
	Items  []*Node
	Fields []Field

	file    *File
	unknown bool // it holds a variable with no value, which has been reported
}

// A Field is one entry of a map.
type Field struct{ Key, Value *Node }

// Position is where the value starts.
func (n *Node) Position() Position { return Position{File: n.file.Name, Line: n.Line} }

// Get follows keys through maps. It returns nil for a missing or null value, and accepts a nil node.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		n = n.field(key).Value
	}
	if n == nil || n.Kind == Null {
		return nil
	}
	return n
}

// At is the place for a message about the value under keys: the last of those keys that is there.
func (n *Node) At(keys ...string) *Node {
	at := n
	for _, key := range keys {
		f := n.field(key)
		if f.Key == nil {
			break
		}
		at, n = f.Key, f.Value
	}
	return at
}

func (n *Node) field(key string) Field {
	if n != nil {
		for _, f := range n.Fields {
			if f.Key.Text == key {
				return f
			}
		}
	}
	return Field{}
}

// String is a scalar's text, and "" for anything else, nil included.
func (n *Node) String() string {
	if n == nil {
		return ""
	}
	return n.Text
}

// Each returns a list's items. Any other value counts as a list of one, and nil or null as empty.
func (n *Node) Each() []*Node {
	switch {
	case n == nil || n.Kind == Null:
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

// Filter returns a map with only the keys that keep accepts.
func (n *Node) Filter(keep func(key string) bool) *Node {
	out := *n
	out.Fields = nil
	for _, f := range n.Fields {
		if keep(f.Key.Text) {
			out.Fields = append(out.Fields, f)
		}
	}
	return &out
}

// Rewrite returns a copy in which each scalar other than a key has the text that change gives it. keys are those of
// the maps above the scalar.
func (n *Node) Rewrite(change func(keys []string, text string) string) *Node {
	return n.rewrite(nil, change)
}

func (n *Node) rewrite(keys []string, change func([]string, string) string) *Node {
	out := *n
	out.Items = slices.Clone(n.Items)
	out.Fields = slices.Clone(n.Fields)
	for i, item := range n.Items {
		out.Items[i] = item.rewrite(keys, change)
	}
	for i, f := range n.Fields {
		out.Fields[i].Value = f.Value.rewrite(append(slices.Clip(keys), f.Key.Text), change)
	}
	if n.Kind == Scalar {
		out.Text = change(keys, n.Text)
	}
	return &out
}

// Size counts the values in this one, itself included, with aliases expanded.
func (n *Node) Size() (size int) {
	n.visit(func(*Node) { size++ })
	return size
}

func (n *Node) visit(do func(*Node)) {
	do(n)
	for _, item := range n.Items {
		item.visit(do)
	}
	for _, f := range n.Fields {
		do(f.Key)
		f.Value.visit(do)
	}
}

// Describe names the value in a message.
func (n *Node) Describe() string {
	switch n.Kind {
	case List:
		return "a list"
	case Map:
		return "a map"
	case Scalar:
		return Quote(n.Text)
	default:
		return "nothing"
	}
}

// Quote quotes a user's text for a message, and cuts it short if it is long.
func Quote(text string) string {
	const longest = 80
	if len(text) > longest {
		return fmt.Sprintf("%.*q…", longest, text)
	}
	return strconv.Quote(text)
}
