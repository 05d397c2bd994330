package scenario

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/treacle-test/treacle/internal/format/builtin"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// awkward has what every-step.yaml lacks, and text that a careless writer would change.
const awkward = `{apiVersion: treacle/v1, kind: Scenario, name: "null", description: " two\n lines: # ", vars: {A: "$${B}", "no": ""}, powerModel: {data: torn, sector: 512}, steps: [
  inject: {target: {selector: {a: "1", b: "true"}, pick: 2}, ops: all, attr: {perm: 0640, uid: 0, size: 1000001, mtime: 2020-01-02T03:04:05.5Z}},
  inject: {name: a, target: {claim: "007"}, delay: 1500001ns, jitter: 100us, bandwidth: 1234567, percent: 0.25},
  update: {name: a, jitter: 0},
  inject: {target: {pod: p}, free: 0},
  sync: {target: {pod: p}},
  network: {target: {pod: p}, peers: {selector: a=b, pick: one}, delay: 1ms, loss: 0.5, bandwidth: 1MiB/s, direction: to, addresses: ["::1"], include: [dns]},
  down: {target: {pod: p}, for: 1s}, stress: {target: {pod: p, container: c}, cpu: 0.5, memory: 64Mi},
  killContainer: {target: {pod: p}}, isolate: {name: i, target: {pod: p}}, drain: {target: {sameAs: i}},
  mayStayDown: {statefulSet: s, ordinal: 0},
  exec: {target: {pod: p}, command: [echo, "", "~", "<<", "${A}", "$$${A}", "${", "$${X:-y}", "\t\x01"], prints: "^\\$\\{x}$", fails: true},
  patch: {object: a/b, with: {a: "1", b: 1, c: null, d: "${A}", e: [], f: {}, g: yes, h: "yes", i: ${no}}},
  wait: {object: a/b, field: .x, equals: ""},
  expect: {claims: {count: 0, orphans: {set: a/b}}}]}`

func TestAScenarioIsReadBackAsItWasWritten(t *testing.T) {
	texts := map[string]string{"every-step": sample(t, "every-step"), "sweep": sample(t, "sweep"), "charts": sample(t, "charts"), "awkward": awkward}
	for _, name := range builtin.Scenarios.Names() {
		data, err := builtin.Scenarios.Read(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(data)
	}
	unwritten := map[string]bool{}
	for _, kind := range step.Kinds() {
		unwritten[kind.Verb] = true
	}
	for name, text := range texts {
		first, err := parse(name, text, nil)
		if err != nil {
			t.Fatal(err)
		}
		written, err := first.YAML()
		if err != nil {
			t.Fatal(err)
		}
		second, err := parse(name, string(written), nil)
		if err != nil {
			t.Fatalf("%v\n%s", err, written)
		}
		if diff := cmp.Diff(first, second, meaning...); diff != "" {
			t.Errorf("%s changed: %s\n%s", name, diff, written)
		}
		for verb := range unwritten {
			if strings.Contains(string(written), "- "+verb+":") {
				delete(unwritten, verb)
			}
		}
	}
	if len(unwritten) > 0 {
		t.Errorf("no sample has the steps %v", unwritten)
	}
}

// meaning compares all of a scenario, with its keys for draws, except where and how it was written.
var meaning = []cmp.Option{
	cmp.Exporter(func(reflect.Type) bool { return true }),
	cmpopts.IgnoreTypes(yamlfile.Position{}),
	cmpopts.IgnoreFields(Scenario{}, "Uses", "Vars"),
	cmpopts.EquateEmpty(),
	cmp.Transformer("json", func(n *yamlfile.Node) string {
		if n == nil {
			return ""
		}
		return string(n.JSON())
	}),
	cmp.Transformer("text", func(r *regexp.Regexp) string { return fmt.Sprint(r) }),
}
