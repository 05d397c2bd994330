// Package helm deploys Helm charts, with Helm's own library and no helm program. It is a package of its own so
// that a test which has no chart does not link Helm. docs/helm.md describes it.
//
// A program that runs scenario files with charts in them imports it too:
//
//	import _ "github.com/treacle-test/treacle/framework/helm"
package helm

import (
	"encoding/json"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/manifest/chart"
)

func init() { manifest.ChartOpener = chart.Opener }

// An Option says more about a chart.
type Option func(*manifest.Chart)

// Chart is a chart's directory or archive, the URL of an archive, an oci:// reference, or a chart's name in a [Repo].
//
// Deploying it installs a release in the namespace of the fixture or the suite, and runs its hooks. Deploying a
// release of the same name again upgrades it, to exactly the chart and values given then. Teardown uninstalls it.
func Chart(ref string, options ...Option) framework.Source {
	c := manifest.Chart{Ref: ref}
	for _, option := range options {
		option(&c)
	}
	return framework.Source(manifest.From(chart.Opener(c)))
}

// Release names the release. The default is the chart's name. The name may use ${TREACLE_NAMESPACE}.
func Release(name string) Option { return func(c *manifest.Chart) { c.Release = name } }

// Repo is the URL of the repository that has the chart: https://, http:// or oci://.
func Repo(url string) Option { return func(c *manifest.Chart) { c.Repo = url } }

// Version chooses among the versions of a repository or a registry: one such as 1.2.3, or a range such as ^1.2.
// The default is the latest that is no pre-release.
func Version(version string) Option { return func(c *manifest.Chart) { c.Version = version } }

// Values are merged over the chart's own, and over those of earlier options. They are copied, as JSON.
// In them, ${TREACLE_NAMESPACE} and the names given to [framework.Source.Vars] are replaced.
func Values(values map[string]any) Option {
	text, err := json.Marshal(values)
	return func(c *manifest.Chart) { c.Values = append(c.Values, manifest.Values{Text: string(text), Err: err}) }
}

// ValuesFiles is [Values] from YAML files, in order.
func ValuesFiles(paths ...string) Option {
	return func(c *manifest.Chart) {
		for _, path := range paths {
			c.Values = append(c.Values, manifest.Values{File: path})
		}
	}
}
