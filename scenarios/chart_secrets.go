package scenarios

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/redact"
)

var (
	passwordInURL = regexp.MustCompile(`://[^/:@]*:([^/@]+)@`)
	notInNames    = regexp.MustCompile(`\W+`)
)

// nameChartSecrets adds a variable for each secret that the scenario has written out in a chart's values or URL,
// so that a copy of the scenario can do without it. secret holds the variables that are secrets already.
func (m *manifests) nameChartSecrets(secret map[string]string) {
	var pairs []string
	for name, value := range secret {
		pairs = append(pairs, value, "${"+name+"}")
	}
	withoutVariables := strings.NewReplacer(pairs...)
	add := func(text string, keys ...string) {
		if slices.Contains(slices.Collect(maps.Values(secret)), text) {
			return
		}
		stem := strings.ToUpper(notInNames.ReplaceAllString("CHART_"+strings.Join(keys, "_"), "_"))
		name := stem
		for i := 2; secret[name] != "" || m.plan.Values[name] != ""; i++ {
			name = fmt.Sprint(stem, "_", i)
		}
		secret[name] = text
	}
	for _, d := range slices.Concat(m.plan.Setup, m.plan.Deploy) {
		if d.Chart == nil {
			continue
		}
		for _, found := range passwordInURL.FindAllStringSubmatch(d.Path+" "+d.Chart.Repo, -1) {
			add(found[1], "repo", "password")
		}
		if d.Chart.Values != nil {
			m.eachSecretValue(d, withoutVariables, add)
		}
	}
}

// eachSecretValue finds the values that are secrets by their keys or by where the chart puts them.
func (m *manifests) eachSecretValue(d step.Deployable, withoutVariables *strings.Replacer, found func(text string, keys ...string)) {
	var values map[string]any
	rest := d.Chart.Values.Rewrite(func(_ []string, text string) string { return withoutVariables.Replace(text) })
	_ = json.Unmarshal(rest.JSON(), &values) // It was checked to be a map.
	var known redact.Set
	known.Learn(values)
	for _, o := range m.charts[keyOf(d)].objects {
		known.Learn(o.Object)
	}
	eachMasked(d.Chart.Values, values, known.Object(values), nil, found)
}

// eachMasked walks a node beside its value before and after masking.
func eachMasked(n *yamlfile.Node, plain, masked any, keys []string, found func(text string, keys ...string)) {
	switch plain := plain.(type) {
	case map[string]any:
		after, _ := masked.(map[string]any) // If a key itself was masked, all below it counts as secret.
		for _, f := range n.Fields {
			eachMasked(f.Value, plain[f.Key.Text], after[f.Key.Text], append(slices.Clip(keys), f.Key.Text), found)
		}
	case []any:
		after, _ := masked.([]any)
		after = append(after, make([]any, len(plain)-len(after))...)
		for i, item := range n.Items {
			eachMasked(item, plain[i], after[i], keys, found)
		}
	case string, float64:
		if plain != masked && n.Text != "" {
			found(n.Text, keys...)
		}
	}
}
