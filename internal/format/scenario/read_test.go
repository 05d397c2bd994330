package scenario

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/treacle-test/treacle/internal/format/builtin"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/load"
	_ "github.com/treacle-test/treacle/load/redis"
)

// The real etcd and PostgreSQL drivers are slow to compile, and reading a file needs only their names.
func init() {
	type etcd struct {
		load.HTTP    `yaml:",inline"`
		Serializable bool `yaml:"serializable" doc:"Reads may be stale."`
	}
	load.Register("etcd", func() load.Driver { return &etcd{} })
	load.Register("postgres", func() load.Driver { return &load.HTTP{} })
}

func parse(name, text string, vars map[string]string) (*Scenario, error) {
	f, err := yamlfile.Parse(name, []byte(text))
	if err != nil {
		return nil, err
	}
	return Read(f, Options{Vars: vars, Open: func(s step.Source) (*yamlfile.File, error) {
		if name, found := strings.CutPrefix(s.Path, builtin.Prefix); found {
			data, _ := builtin.Experiments.Read(name) // An empty file is refused.
			return yamlfile.Parse(s.Path, data)
		}
		if filepath.Dir(s.Path) != "../chaos/testdata" {
			return nil, fmt.Errorf("open %s: no such file", s.Path)
		}
		return yamlfile.Read(s.Path)
	}})
}

func describe(name, text string) string {
	s, err := parse(name, text, nil)
	if err != nil {
		return fmt.Sprintf("refused:\n%v\n", err)
	}
	return strings.TrimSpace(s.Name+"\n"+strings.Join(s.Lines(), "\n")+"\n"+s.Warnings.Error()) + "\n"
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

var sampleNames = []string{"etcd", "every-step", "sweep", "charts", "mistakes"}

func TestSamples(t *testing.T) {
	for _, name := range sampleNames {
		testenv.Golden(t, name+".golden", describe(name+".yaml", sample(t, name)))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := sample(t, "every-step")
	f, err := yamlfile.Parse("f", []byte(clean))
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"crlf and bom":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":        strings.ReplaceAll(clean, "\n", " # ${UNSET}\n"),
		"empty documents": "---\n---\n" + clean + "---\n# end\n",
		"json":            string(f.Documents[0].JSON()),
		"letter case":     strings.NewReplacer("enospc", "ENOSPC", "FSYNC", "fsync").Replace(clean),
	} {
		if diff := cmp.Diff(describe("f", clean), describe("f", text)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestVariables(t *testing.T) {
	const text = "{apiVersion: treacle/v1, kind: Scenario, vars: {B: file, C: file, D: ${UNSET}}, name: ${A} ${B} ${C} ${D} $${A}, steps: [observe: {for: 1s}]}"
	for _, name := range []string{"A", "B", "C"} {
		t.Setenv(name, "env")
	}
	s, err := parse("f", text, map[string]string{"C": "flag", "D": "x, steps: ${A}}"})
	if err != nil {
		t.Fatal(err)
	}
	if want := "env file flag x, steps: ${A}} ${A}"; s.Name != want {
		t.Errorf("got %q, want %q", s.Name, want)
	}
}

func TestSweep(t *testing.T) {
	text := sample(t, "sweep")
	s, err := parse("f", text, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []time.Duration{time.Millisecond, time.Second, 10 * time.Second} {
		if got := s.Sweep.Steps[i][0].Action.(*step.Inject).Fault.Delay; got != want {
			t.Errorf("value %d gives %v, want %v", i, got, want)
		}
	}
	for want, bad := range map[string]string{
		`delay: want a duration with its unit, such as 20ms, 1.5s or 2m, not "5"`: strings.Replace(text, "1s, 10s", "5, 10s", 1),
		"no step uses ${DELAY}": strings.Replace(text, "${DELAY}", "1s", 1),
		"not one of the values": strings.Replace(text, "mayBreak: 10s", "mayBreak: 9s", 1),
		"no load is running":    strings.Replace(text, "load:", "#", 1),
		"past the limit":        text + strings.Repeat("  - observe: {for: 1s}\n", 20_000),
	} {
		if _, err := parse("f", bad, nil); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAKeyWithNoValueIsNamed(t *testing.T) {
	got := describe("f", "{apiVersion: treacle/v1, kind: Scenario, steps: [kill: {target: {statefulSet: db, ordinal: }}, patch: {object: a/b, with: {c: }}]}")
	if strings.Count(got, "has no value") != 1 || !strings.Contains(got, `f:1: warning: "ordinal" has no value`) {
		t.Error(got)
	}
}

func TestSchema(t *testing.T) {
	data, err := Schema()
	if err != nil {
		t.Fatal(err)
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		f, err := yamlfile.Parse("f", []byte(text))
		var value any
		if err != nil || json.Unmarshal(f.Documents[0].JSON(), &value) != nil {
			t.Fatal(err)
		}
		return resolved.Validate(value)
	}
	for _, name := range sampleNames {
		if err := validate(sample(t, name)); (err != nil) != (name == "mistakes") {
			t.Errorf("%s: %v", name, err)
		}
	}
	for good, bad := range map[string]string{"delay:": "dealy:", "50ms": "50", "remove:": "erase:", "{etcd:": "{mysql:"} {
		if validate(strings.Replace(sample(t, "etcd"), good, bad, 1)) == nil {
			t.Errorf("the schema accepts %q", bad)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range sampleNames {
		f.Add(sample(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parse("f", text, nil)
		if err != nil {
			return
		}
		s.Lines()
		for _, inject := range step.Each[*step.Inject](s.AllSteps()) {
			if inject.Fault.Validate() != nil {
				t.Errorf("accepted a fault that cannot work: %v", inject)
			}
		}
	})
}
