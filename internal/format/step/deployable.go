package step

import (
	"strings"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/redact"
)

// A Deployable is one item of a list of things to deploy. It is written as the path of manifests, or as a map for a chart.
type Deployable struct {
	Source        // For a chart, its Path is the value of chart.
	Chart  *Chart // nil for manifests
}

// A Chart is how a Helm chart is installed.
type Chart struct {
	Repo        string         `yaml:"repo" doc:"The URL of the repository that has the chart."`
	Version     string         `yaml:"version" doc:"A version or a range of them, for a repository or a registry. The default is the latest."`
	Release     string         `yaml:"release" doc:"The release's name. The default is the chart's."`
	Values      *yamlfile.Node `yaml:"values" doc:"A map of values. They win over valuesFiles."`
	ValuesFiles []Source       `yaml:"valuesFiles" doc:"Files of values. A later one wins."`
}

func (c *Chart) validate() error {
	return when(c.Values != nil && c.Values.Kind != yamlfile.Map, "values: want a map, such as {replicas: 3}; name files under valuesFiles")
}

// ChartItem is a [Deployable] chart as a file has it.
type ChartItem struct {
	Ref   string `yaml:"chart" required:"true" zero:"it is empty" doc:"A Helm chart: a directory, an archive, a URL, an oci:// reference, or a name in repo."`
	Chart `yaml:",inline"`
}

// Validate checks the values' shape.
func (c *ChartItem) Validate() error { return c.validate() }

// Read takes either form.
func (d *Deployable) Read(n *yamlfile.Node, field string) {
	if n.Kind != yamlfile.Map {
		n.DecodeAs(field, &d.Source)
		return
	}
	var item ChartItem
	if n.DecodeAs(field, &item) {
		d.Source = Source{At: n.Position(), Path: item.Ref}
		d.Chart = &item.Chart
	}
}

// Written is the path, or the chart's map.
func (d Deployable) Written() any {
	if d.Chart == nil {
		return d.Path
	}
	return ChartItem{Ref: d.Path, Chart: *d.Chart}
}

// String leaves out values, which may be secret.
func (d Deployable) String() string {
	if d.Chart == nil {
		return d.Path
	}
	words := "the chart " + withoutPassword(d.Path) + d.Chart.origin()
	if d.Chart.Release != "" {
		words += " as release " + d.Chart.Release
	}
	return words + d.Chart.settings()
}

func (c *Chart) origin() (words string) {
	if c.Version != "" {
		words += " " + c.Version
	}
	if c.Repo != "" {
		words += " from " + withoutPassword(c.Repo)
	}
	return words
}

func withoutPassword(address string) string { return new(redact.Set).Text(address) }

// settings names the files of values, and the keys at the top of the others.
func (c *Chart) settings() string {
	var parts []string
	if len(c.ValuesFiles) > 0 {
		parts = append(parts, "values from "+Join(c.ValuesFiles))
	}
	if c.Values != nil && len(c.Values.Fields) > 0 {
		var keys []*yamlfile.Node
		for _, f := range c.Values.Fields {
			keys = append(keys, f.Key)
		}
		parts = append(parts, "values for "+Join(keys))
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, "; ") + ")"
}
