package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"
	"golang.org/x/text/encoding/unicode"

	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// storedReport is a report in format 1. It is never regenerated.
const storedReport = "testdata/format-1.json"

func generateSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.For[Run](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[time.Time]():     {Type: "string", Format: "date-time"},
		reflect.TypeFor[time.Duration](): {Type: "integer", Description: "nanoseconds"},
		reflect.TypeFor[Verdict]():       enumOf(verdicts),
	}})
	insist.OK(t, err)
	schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", "Treacle's report.json"
	schema.Properties["format"].Const = jsonschema.Ptr[any](Format)
	allowNewFields(schema)
	return schema
}

func enumOf(values []Verdict) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, v := range values {
		schema.Enum = append(schema.Enum, string(v))
	}
	return schema
}

func allowNewFields(schema *jsonschema.Schema) {
	if schema.Items != nil {
		allowNewFields(schema.Items)
	}
	for _, property := range schema.Properties {
		schema.AdditionalProperties = nil
		allowNewFields(property)
	}
}

func TestSchemaIsCurrentAndDescribesWhatIsWritten(t *testing.T) {
	schema := generateSchema(t)
	data, err := json.MarshalIndent(schema, "", "  ")
	insist.OK(t, err)
	testenv.Golden(t, "../report.schema.json", string(data)+"\n")
	resolved, err := schema.Resolve(nil)
	insist.OK(t, err)
	validate := func(text string) error {
		var instance any
		insist.OK(t, json.Unmarshal([]byte(text), &instance))
		return resolved.Validate(instance)
	}
	stored := readText(t, storedReport)
	insist.OK(t, validate(stored))
	insist.OK(t, validate(readText(t, sampleHistory(t), layout.ReportFile)))
	insist.OK(t, validate(readText(t, writeRun(t, t.TempDir(), "empty", ""), layout.ReportFile)))
	if validate(strings.Replace(stored, `"dirty"`, `"grubby"`, 1)) == nil {
		t.Error("the schema accepts an unknown verdict")
	}
}

func TestAStoredReportLoadsWithNothingLost(t *testing.T) {
	run, err := Read(storedReport)
	insist.OK(t, err)
	data, err := renderJSON(run)
	insist.OK(t, err)
	var stored, again any
	insist.OK(t, json.Unmarshal([]byte(readText(t, storedReport)), &stored))
	insist.OK(t, json.Unmarshal(data, &again))
	if diff := cmp.Diff(stored, again); diff != "" {
		t.Errorf("format 1 has changed; a new field must be omitted when empty (-stored +read):\n%s", diff)
	}
}

func readString(t *testing.T, content string) (Run, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), layout.ReportFile)
	insist.OK(t, os.WriteFile(path, []byte(content), 0o644))
	return Read(path)
}

func TestReadAcceptsAReportAsOtherToolsSaveIt(t *testing.T) {
	stored := readText(t, storedReport)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(stored)
	insist.OK(t, err)
	for name, content := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(stored, "\n", "\r\n"),
		"UTF-16":       utf16,
		"a new field":  strings.Replace(stored, "{", `{"weather": "fine",`, 1),
	} {
		if run, err := readString(t, content); err != nil || run.String() != "4 tests: 1 dirty, 1 failed, 2 passed" {
			t.Errorf("%s: %v, %v", name, run, err)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	for content, want := range map[string]string{
		"":                               "damaged at line 1: unexpected end of JSON input; restore or remove it",
		"{\n\"format\": 1,\n<<<<<<<":     "damaged at line 3",
		`{"format": 2, "tests": {}}`:     "format 2 is newer than this Treacle reads (1); upgrade Treacle",
		`{"format": 1, "tests": "none"}`: "tests cannot be a JSON string",
		`{"results": []}`:                "not a Treacle report",
		`[]`:                             "a report cannot be a JSON array",
		`{"format": 1, "tests": [null]}`: `test 1 needs "name" and "start"`,
		`{"format": 1, "tests": [{"name": "a", "start": "2026-03-01T02:00:00Z", "problems": [{}]}]}`: `unknown verdict ""`,
	} {
		if _, err := readString(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
	huge := filepath.Join(t.TempDir(), layout.ReportFile)
	insist.OK(t, os.WriteFile(huge, nil, 0o644))
	insist.OK(t, os.Truncate(huge, 1<<30))
	if _, err := Read(huge); err == nil || !strings.Contains(err.Error(), "over the limit of 256 MiB") {
		t.Errorf("a report of 1 GiB: %v", err)
	}
}

// FuzzRender checks that whatever loads can be rendered.
func FuzzRender(f *testing.F) {
	odd := Test{Name: "odd", Start: epoch, Took: -1, Sweep: &Sweep{}, Teardown: []Stage{{}, {Took: -1 << 63, Budget: 1<<63 - 1}}, Faults: []Fault{{}}}
	odd.Loads = []Load{{}, {Series: []Sample{{}}}, {Series: []Sample{{At: epoch, Width: -1, Errors: 1}, {Requests: 1<<63 - 1, Latency: Latency{P50: 1<<63 - 1}}}}}
	data, err := renderJSON(Run{Format: Format, Tests: []Test{odd}})
	insist.OK(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := decodeRun(data, func(data []byte, r *Run) error { return json.Unmarshal(data, r) })
		if err != nil {
			return
		}
		for _, file := range renderings {
			out, err := file.render(run)
			if err != nil || strings.Contains(string(out), "NaN%") {
				t.Errorf("%s: %v\n%s", file.name, err, out)
			}
		}
	})
}
