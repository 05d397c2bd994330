package scenario

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// YAML writes a scenario that was read without error as a file that does the same. Paths stay as they were
// written. Variables are replaced by their values, secret or not, except in the steps of a sweep.
func (s *Scenario) YAML() ([]byte, error) {
	out := *s
	out.APIVersion = APIVersion
	out.Kind = "Scenario"
	if out.Vars = nil; len(s.Values) > 0 {
		out.Vars = s.Values
	}
	if s.Sweep == nil {
		return yamlfile.Marshal(out)
	}
	out.Steps = nil
	return yamlfile.Marshal(yamlfile.Merged{out, map[string]yamlfile.Verbatim{"steps": {Node: s.Sweep.template}}})
}

// YAMLWithout is YAML that does not hold the values of these variables. It has ${NAME} wherever one of them stood.
func (s *Scenario) YAMLWithout(variables map[string]string) ([]byte, error) {
	out := *s
	out.Values = maps.Clone(s.Values)
	maps.DeleteFunc(out.Values, func(name, _ string) bool { return variables[name] != "" })
	text, err := out.YAML()
	if err != nil || len(variables) == 0 {
		return text, err
	}
	var pairs []string
	// The longest comes first, since one value may hold another.
	for _, name := range slices.SortedFunc(maps.Keys(variables), func(a, b string) int { return cmp.Or(len(variables[b])-len(variables[a]), cmp.Compare(a, b)) }) {
		if variables[name] != "" {
			pairs = append(pairs, yamlfile.Escape(variables[name]), "${"+name+"}")
		}
	}
	file, err := yamlfile.Parse("scenario", text)
	if err != nil {
		return nil, err
	}
	// Only these can have a secret. A password such as "postgres" must not change the others.
	for _, key := range []string{"vars", "load"} {
		replaceIn(file.Documents[0].Get(key), strings.NewReplacer(pairs...))
	}
	for _, item := range slices.Concat(file.Documents[0].Get("setup").Each(), file.Documents[0].Get("deploy").Each()) {
		for _, key := range []string{"values", "repo"} {
			replaceIn(item.Get(key), strings.NewReplacer(pairs...))
		}
		if chart := item.Get("chart"); strings.Contains(chart.String(), "://") {
			replaceIn(chart, strings.NewReplacer(pairs...))
		}
	}
	return yamlfile.Marshal(yamlfile.Verbatim{Node: file.Documents[0]})
}

func replaceIn(n *yamlfile.Node, r *strings.Replacer) {
	if n == nil {
		return
	}
	n.Text = r.Replace(n.Text)
	for _, item := range n.Items {
		replaceIn(item, r)
	}
	for _, f := range n.Fields {
		replaceIn(f.Value, r)
	}
}
