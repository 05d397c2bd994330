// Package selection says which pods something applies to, and draws some of them from a seed. It has no client.
package selection

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Selector matches the pods that meet all its conditions. List each namespace with Labels and
// Fields, keep the pods that [Selector.Admits], sort them, and [Draw].
type Selector struct {
	// Names has a key for each namespace to look in, and under it the pods' names, or none for any.
	// The key "" stands for the caller's own namespace.
	Names       map[string][]string
	Labels      string // in kubectl's syntax
	Fields      string // in kubectl's syntax
	Annotations map[string]string
	Nodes       []string
	NodeLabels  map[string]string
	Phases      []string
	Pick        Pick
}

// A Pod is what a selector needs to know beyond what the API server filters on.
type Pod struct {
	Name, Node, Phase       string
	Annotations, NodeLabels map[string]string
}

// Namespaces lists the keys of Names in order.
func (s Selector) Namespaces() []string { return slices.Sorted(maps.Keys(s.Names)) }

// Admits judges a pod that was listed for one of [Selector.Namespaces].
func (s Selector) Admits(namespace string, p Pod) bool {
	among := func(names []string, name string) bool { return len(names) == 0 || slices.Contains(names, name) }
	onNode := among(s.Nodes, p.Node) && holds(p.NodeLabels, s.NodeLabels)
	if len(s.Nodes) > 0 && len(s.NodeLabels) > 0 { // Chaos Mesh makes one list of both
		onNode = among(s.Nodes, p.Node) || holds(p.NodeLabels, s.NodeLabels)
	}
	return onNode && among(s.Names[namespace], p.Name) && among(s.Phases, p.Phase) && holds(p.Annotations, s.Annotations)
}

func holds(all, some map[string]string) bool {
	for key, want := range some {
		if got, ok := all[key]; !ok || got != want {
			return false
		}
	}
	return true
}

// String is a noun phrase, such as "one of the pods with app=store in namespace staging".
func (s Selector) String() string {
	words := []string{s.Pick.String(), "pods"}
	add := func(format, value string) {
		if value != "" {
			words = append(words, fmt.Sprintf(format, value))
		}
	}
	add("with %s", s.Labels)
	add("whose %s", s.Fields)
	add("annotated %s", Pairs(s.Annotations))
	add("that are %s", strings.Join(s.Phases, " or "))
	nodes := slices.Clone(s.Nodes)
	if len(s.NodeLabels) > 0 {
		nodes = append(nodes, "nodes with "+Pairs(s.NodeLabels))
	}
	add("on %s", strings.Join(nodes, " or "))
	for i, namespace := range s.Namespaces() {
		if i > 0 {
			words = append(words, "or")
		}
		add("named %s", strings.Join(s.Names[namespace], " or "))
		add("in namespace %s", namespace)
	}
	return strings.Join(words, " ")
}

// Pairs writes a map as "a=1,b=2".
func Pairs(m map[string]string) string {
	pairs := make([]string, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		pairs = append(pairs, key+"="+m[key])
	}
	return strings.Join(pairs, ",")
}
