package manifest

import (
	"context"
	"io/fs"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
)

// A Chart says which Helm chart to install, and how. Nothing in this package links Helm; package chart does.
type Chart struct {
	// Ref is a directory, an archive, a URL, or the name of a chart in Repo.
	Ref, Repo, Version string
	// Release is by default the chart's name.
	Release string
	// Values are merged in order, so a later one wins.
	Values []Values
}

// Values is a file of values, or else their text in YAML.
type Values struct {
	File, Text string
	// Err is why Go values have no text.
	Err error
}

// Remote reports whether the chart has to be downloaded.
func (c Chart) Remote() bool { return c.Repo != "" || strings.Contains(c.Ref, "://") }

// IsChart reports whether name is a chart's directory or archive.
func IsChart(fsys fs.FS, name string) bool {
	_, err := fs.Stat(fsys, path.Join(name, "Chart.yaml"))
	return err == nil || strings.HasSuffix(name, ".tgz")
}

// ChartOpener is nil unless the program imports package framework/helm, which sets it as it is initialised.
var ChartOpener func(Chart) Opener

// A Release is a chart with its values, ready to be installed.
type Release struct {
	Installer
	Name string
	// Chart is the chart's name and version.
	Chart string
	// Digest covers the chart's files, the values and the name.
	Digest string
	// Values are the user's, without the chart's defaults.
	Values map[string]any
	// Doubt is why the chart did not render with no cluster, if it asks the cluster and so may yet render on one.
	Doubt error

	// Wait says that the deployment waits for the release's objects to be ready.
	Wait bool
	// Edit changes each object before it is applied.
	Edit func(*unstructured.Unstructured)
}

// An Installer runs Helm's actions for one release.
type Installer interface {
	// Install installs the release or, if it is installed, upgrades it. It returns the revision.
	Install(ctx context.Context, host Host) (int, error)
	Uninstall(ctx context.Context, host Host) error
}

// A Host is the share of a cluster that a release goes into. Helm decides what to change and when. The host makes
// each change, so that it knows what is its own and touches nothing else.
type Host interface {
	Config() *rest.Config
	Mapper() meta.RESTMapper
	// Edit changes an object that the chart has rendered.
	Edit(object *unstructured.Unstructured)
	// Apply creates an object, or changes it to be as given. o is then as the cluster has it.
	Apply(ctx context.Context, o Object) error
	// Define applies a CustomResourceDefinition, unless the cluster has it already.
	Define(ctx context.Context, definition Object) error
	// AwaitHook waits until a hook's Job or Pod has run to its end.
	AwaitHook(ctx context.Context, hook Object) error
	// Remove asks an object to go.
	Remove(ctx context.Context, o Object) error
	// RemoveCustom deletes the custom resources that the release holds or defines, and waits until they are gone.
	RemoveCustom(ctx context.Context) error
}
