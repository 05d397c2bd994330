package report

import (
	"fmt"
	"slices"

	"github.com/treacle-test/treacle/report/internal/words"
)

// processCrash is said of every test that killed a pod. The node's page cache outlives the pod, so even
// what was never synced is still there afterwards.
const processCrash = "a power loss: the kill was a process crash, which proves nothing about fsync"

// A caveat is something that a reader must know beside a test's verdict.
type caveat struct {
	Label string
	Text  string
}

func (c caveat) String() string { return c.Label + ": " + c.Text }

// Caveats lists what stands beside the verdict: why the test was skipped, what it did not check, and which
// containers restarted. Each is one line that is safe to print on a terminal.
func (t Test) Caveats() []string {
	var lines []string
	for _, c := range t.caveats() {
		lines = append(lines, c.String())
	}
	return lines
}

func (t Test) caveats() (all []caveat) {
	if t.Skipped != "" {
		all = append(all, caveat{"skipped", words.Line(t.Skipped)})
	}
	for _, text := range t.notChecked() {
		all = append(all, caveat{"not checked", text})
	}
	for _, r := range t.Restarts {
		all = append(all, caveat{"restarted", r.describe()})
	}
	return all
}

func (t Test) notChecked() (texts []string) {
	for _, sentence := range t.Unchecked {
		texts = append(texts, words.Line(sentence))
	}
	_, _, places := sortFindings(t.Findings)
	for _, f := range places {
		if !slices.Contains(texts, f.describe()) { // teardown looks twice
			texts = append(texts, f.describe())
		}
	}
	if slices.ContainsFunc(t.Timeline, func(e Event) bool { return e.Kind == EventKill }) {
		texts = append(texts, processCrash)
	}
	return texts
}

func (r Restart) describe() string {
	text := fmt.Sprintf("container %s of pod %s, %s", r.Container, r.Pod, words.Plural(r.Count, "time"))
	if r.Reason != "" {
		text += " (" + r.Reason + ")"
	}
	return words.Line(text)
}

// CaveatCounts sums up the caveats in a few words, as in "1 thing not checked, 2 restarts". It may be empty.
func (t Test) CaveatCounts() string {
	var unchecked, restarted string
	if n := len(t.notChecked()); n > 0 {
		unchecked = words.Plural(n, "thing") + " not checked"
	}
	restarts := 0
	for _, r := range t.Restarts {
		restarts += r.Count
	}
	if restarts > 0 {
		restarted = words.Plural(restarts, "restart")
	}
	return words.JoinSet(", ", unchecked, restarted)
}
