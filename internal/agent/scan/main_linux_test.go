package scan_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/treacle-test/treacle/internal/agent/scan"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
)

func TestMain(m *testing.M) { standin.Main(m) }

const (
	data    = "/var/lib/data"
	sibling = "/var/lib/__chaosfs__data__"
)

var (
	everything = residue.Request{Everything: true}
)

func inPod(c *standin.Container) residue.Request { return residue.Request{Pods: []string{c.PodUID}} }

func run(t testing.TB, req residue.Request) residue.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	result, err := scan.Run(ctx, req)
	insist.OK(t, err)
	return result
}

func brief(t residue.Trace) string {
	words := []string{string(t.Kind), t.Owner, t.Fixture, t.Pod, t.Path, string(t.State)}
	if t.HoldsData {
		words = append(words, "data")
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}

// expect scans, and wants exactly the given traces and no blind spot.
func expect(t testing.TB, req residue.Request, want ...string) []residue.Trace {
	t.Helper()
	result := run(t, req)
	var got []string
	for _, trace := range result.Traces {
		got = append(got, brief(trace))
	}
	slices.Sort(got)
	slices.Sort(want)
	if diff := cmp.Diff(want, got); diff != "" || len(result.Blind) > 0 {
		t.Fatalf("traces differ (-want +got):\n%s\nblind: %v", diff, result.Blind)
	}
	return result.Traces
}

// repair returns what it said, a line for each trace.
func repair(t testing.TB, traces []residue.Trace) string {
	t.Helper()
	outcomes, err := scan.Repair(t.Context(), traces)
	insist.OK(t, err)
	var text strings.Builder
	for _, o := range outcomes {
		text.WriteString(o.Text + "\n")
	}
	return text.String()
}

func says(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("want %q in:\n%s", want, text)
	}
}
