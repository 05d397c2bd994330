package scenario

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/format/drivers"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/load"
)

// Schema returns the format's JSON Schema, with the loads whose drivers this program has.
// It is for editors, and accepts all that [Read] does; only Read checks how steps fit together.
func Schema() ([]byte, error) {
	s := object(reflect.TypeFor[Scenario]())
	verbs := object(reflect.TypeFor[struct{}]())
	verbs.MinProperties = new(1)
	verbs.MaxProperties = new(1)
	for _, kind := range step.Kinds() {
		verbs.Properties[kind.Verb] = schemaOf(kind.Type)
		verbs.Properties[kind.Verb].Description = kind.Doc
	}
	s.Schema, s.Title = "http://json-schema.org/draft-07/schema#", "Treacle scenario"
	s.Required = append(s.Required, "steps")
	s.Definitions = map[string]*jsonschema.Schema{"step": verbs}
	data, err := json.MarshalIndent(s, "", "  ")
	return append(data, '\n'), err
}

func object(t reflect.Type) *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}}
	for _, key := range yamlfile.KeysOf(t) {
		property := schemaOf(key.Type)
		for _, value := range key.Enum() {
			property.Enum = append(property.Enum, value)
		}
		property.Description = key.Tag.Get("doc")
		s.Properties[key.Name] = property
		if key.Required() {
			s.Required = append(s.Required, key.Name)
		}
	}
	return s
}

func schemaOf(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[*yamlfile.Node]():
		return &jsonschema.Schema{Types: []string{"object", "array"}}
	case reflect.TypeFor[step.Step]():
		return &jsonschema.Schema{Ref: "#/definitions/step"}
	case reflect.TypeFor[step.Deployable]():
		return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{schemaOf(reflect.TypeFor[step.Source]()), object(reflect.TypeFor[step.ChartItem]())}}
	case reflect.TypeFor[Load]():
		return loadSchema()
	case reflect.TypeFor[time.Duration]():
		return &jsonschema.Schema{Types: []string{"string", "integer"}, Maximum: new(0.0), Pattern: `^\s*(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)\s*$|\$\{`}
	case reflect.TypeFor[step.Labels]():
		return &jsonschema.Schema{Types: []string{"string", "object"}}
	case reflect.TypeFor[faults.Op]():
		return oneOrMany(func() *jsonschema.Schema {
			s := &jsonschema.Schema{Type: "string", Examples: []any{"all"}}
			for name := range strings.SplitSeq((faults.All &^ faults.Inert).String(), ",") {
				s.Examples = append(s.Examples, name)
			}
			return s
		})
	}
	// Any scalar can be a variable, and so a string.
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
	case kind == reflect.Struct:
		return object(t)
	case kind == reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: schemaOf(t.Elem())}
	case kind == reflect.Slice:
		return oneOrMany(func() *jsonschema.Schema { return schemaOf(t.Elem()) })
	case kind == reflect.Bool:
		return &jsonschema.Schema{Types: []string{"boolean", "string"}}
	case kind == reflect.String:
		return &jsonschema.Schema{Types: []string{"string", "number", "boolean"}}
	}
	return &jsonschema.Schema{Types: []string{"string", "number"}}
}

func oneOrMany(item func() *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "array", Items: item()}, item()}}
}

func loadSchema() *jsonschema.Schema {
	s := object(reflect.TypeFor[struct{}]())
	for _, name := range drivers.Names() {
		driver, _ := drivers.New[load.Driver](name)
		s.Properties[name] = object(reflect.TypeOf(driver).Elem())
		maps.Copy(s.Properties[name].Properties, object(reflect.TypeFor[step.Traffic]()).Properties)
	}
	return s
}
