package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/report/internal/words"
)

// Finding is something that a test left behind, or a place that could not be checked.
type Finding struct {
	Kind      string   `json:"kind"`            // process, thread, network, mount, directory, pod, claim, volume, object or unchecked
	Name      string   `json:"name,omitempty"`  // of an object or a process
	Owner     string   `json:"owner,omitempty"` // who left it: toda, chaos-mesh, chaosblade or treacle
	Node      string   `json:"node,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Pod       string   `json:"pod,omitempty"`
	Container string   `json:"container,omitempty"`
	Path      string   `json:"path,omitempty"`
	HoldsData bool     `json:"holdsData,omitempty"`
	Detail    string   `json:"detail,omitempty"`   // its state, and why it is still there
	Evidence  []string `json:"evidence,omitempty"` // raw lines: a command line, a mount entry, last events
	Ignored   string   `json:"ignored,omitempty"`  // why it does not count against the test
}

const kindUnchecked = "unchecked"

// String describes the finding on one line, without its evidence.
func (f Finding) String() string { return words.Line(f.Kind) + "  " + f.describe() }

// describe says where the thing is, then what state it is in.
func (f Finding) describe() string {
	pod, name := f.Pod, f.Name
	if f.Kind == "pod" && (name == "" || name == pod) {
		pod, name = "", pod
	}
	switch {
	case f.Namespace == "":
	case pod != "":
		pod = f.Namespace + "/" + pod
	case name != "":
		name = f.Namespace + "/" + name
	default:
		name = "namespace " + f.Namespace
	}
	content := ""
	if f.HoldsData {
		content = "holds data"
	} else if f.Kind == "directory" && f.Detail == "" {
		content = "empty"
	}
	place := words.JoinSet(", ", f.Node, words.Prefixed("pod ", pod), words.Prefixed("container ", f.Container), name)
	state := words.JoinSet(", ", f.Detail, content, words.Prefixed("left by ", f.Owner))
	if f.Path != "" && state != "" {
		state = "(" + state + ")"
	}
	return words.Line(words.JoinSet("; ", words.JoinSet(": ", place, words.JoinSet(" ", f.Path, state)), f.Ignored))
}

// sortFindings separates what counts against a test from what does not.
func sortFindings(findings []Finding) (survived, ignored, unchecked []Finding) {
	for _, f := range findings {
		switch {
		case f.Kind == kindUnchecked:
			unchecked = append(unchecked, f)
		case f.Ignored != "":
			ignored = append(ignored, f)
		default:
			survived = append(survived, f)
		}
	}
	return survived, ignored, unchecked
}

// ListFindings gives one indented, aligned line for each finding. Those that are ignored, and the places
// that could not be checked, follow under headings of their own. Every line ends in a newline.
func ListFindings(findings []Finding) string {
	survived, ignored, unchecked := sortFindings(findings)
	width := 0
	for _, f := range slices.Concat(survived, ignored) {
		width = max(width, len(words.Line(f.Kind)))
	}
	var b strings.Builder
	for i, f := range slices.Concat(survived, ignored) {
		if i == len(survived) {
			b.WriteString("ignored:\n")
		}
		fmt.Fprintf(&b, "  %-*s  %s\n", width, words.Line(f.Kind), f.describe())
	}
	if len(unchecked) > 0 {
		b.WriteString("not checked:\n")
	}
	for _, f := range unchecked {
		fmt.Fprintf(&b, "  %s\n", f.describe())
	}
	return b.String()
}
