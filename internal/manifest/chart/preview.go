package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/treacle-test/treacle/internal/manifest"
)

// A doubt is a failure to render that a cluster may not have.
type doubt struct{ error }

// previewVersion is the Kubernetes that a chart is told of when there is no cluster. It is that of client-go.
var previewVersion = common.KubeVersion{Version: "v1.37.0", Major: "1", Minor: "37"}

// preview renders what `helm template --include-crds --skip-tests` prints, and checks the objects' fields.
func (r *release) preview(ctx context.Context, c *helmchart.Chart) ([]manifest.Object, error) {
	c.Metadata.KubeVersion = "" // That is for the real cluster to meet.
	install := r.newInstall(newConfiguration())
	install.DryRunStrategy = action.DryRunClient
	install.KubeVersion = new(previewVersion)
	install.IncludeCRDs = true
	result, err := install.RunWithContext(ctx, c, r.copyValues())
	var objects []manifest.Object
	if rendered, ok := result.(*helmrelease.Release); ok && err == nil {
		objects, err = objectsOf(rendered)
	}
	if err == nil && len(objects) == 0 {
		err = errors.New("with these values it renders no object")
	}
	if err != nil && asksCluster(c) && !certain.MatchString(err.Error()) {
		return objects, doubt{err}
	}
	return objects, err
}

var (
	// certain matches the errors that no cluster changes. Helm gives them no types.
	certain         = regexp.MustCompile(`^(values don't meet the specifications|parse error)`)
	clusterQuestion = regexp.MustCompile(`\.Capabilities\b|[{(|=-]\s*lookup\s`)
	templateName    = regexp.MustCompile(`^# Source: (.+)`)
)

func asksCluster(c *helmchart.Chart) bool {
	return slices.ContainsFunc(c.Templates, func(f *common.File) bool { return clusterQuestion.Match(f.Data) }) ||
		slices.ContainsFunc(c.Dependencies(), asksCluster)
}

func objectsOf(rendered *helmrelease.Release) (objects []manifest.Object, err error) {
	add := func(from, text string) {
		infos, failure := resource.NewLocalBuilder().Unstructured().Flatten().Stream(strings.NewReader(text), from).Do().Infos()
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", from, failure))
		}
		for _, info := range infos {
			o := manifest.Rendered(from, info.Object.(*unstructured.Unstructured))
			objects = append(objects, o)
			err = errors.Join(err, o.Check())
		}
	}
	documents := releaseutil.SplitManifests(rendered.Manifest)
	order := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(order))
	from := "templates"
	for _, key := range order {
		if name := templateName.FindStringSubmatch(documents[key]); name != nil {
			from = name[1]
		}
		add(from, documents[key])
	}
	for _, hook := range rendered.Hooks {
		if slices.ContainsFunc(hook.Events, func(e helmrelease.HookEvent) bool { return e != helmrelease.HookTest }) {
			add(hook.Path, hook.Manifest)
		}
	}
	return objects, err
}
