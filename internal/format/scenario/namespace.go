package scenario

import (
	"regexp"
	"slices"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

var namespaceUse = regexp.MustCompile(`\$?\$\{TREACLE_NAMESPACE\}`)

// keepNamespace escapes ${TREACLE_NAMESPACE} in each chart's release and values. It has no value until the chart
// is installed, and anywhere else in a scenario it stays an error.
func keepNamespace(n *yamlfile.Node) *yamlfile.Node {
	return n.Rewrite(func(keys []string, text string) string {
		if len(keys) > 0 && keys[0] == "steps" {
			keys = keys[1:]
		}
		for len(keys) > 0 && keys[0] == "parallel" {
			keys = keys[1:]
		}
		if len(keys) < 2 || !slices.Contains([]string{"setup", "deploy", "apply", "upgrade"}, keys[0]) || keys[1] != "release" && keys[1] != "values" {
			return text
		}
		return namespaceUse.ReplaceAllLiteralString(text, "$${TREACLE_NAMESPACE}")
	})
}
