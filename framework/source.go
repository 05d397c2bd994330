package framework

import (
	"context"
	"io/fs"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/treacle-test/treacle/internal/manifest"
)

// Source is objects to deploy. For a Helm chart, see package framework/helm.
type Source manifest.Source

// Files is YAML or JSON files. A directory stands for its .yaml, .yml and .json files, in order of name;
// its subdirectories are not read. For a kustomization, see package framework/kustomize.
func Files(paths ...string) Source { return FS(manifest.Disk, paths...) }

// FS is [Files] in a filesystem such as an embed.FS.
func FS(fsys fs.FS, paths ...string) Source {
	return Source(manifest.FromObjects(func(vars map[string]string) ([]manifest.Object, error) { return manifest.Files(fsys, paths, vars) }))
}

// YAML is a manifest in memory. name is what messages call it.
func YAML(name, text string) Source {
	return Rendered(name, func() ([]byte, error) { return []byte(text), nil })
}

// Rendered is the manifest that render returns each time the source is read: a template's output, say.
func Rendered(name string, render func() ([]byte, error)) Source {
	return Source(manifest.FromObjects(func(vars map[string]string) ([]manifest.Object, error) {
		data, err := render()
		if err != nil {
			return nil, err
		}
		return manifest.Parse(name, []manifest.Text{{Name: name, Data: data}}, vars)
	}))
}

// Objects is Go objects, which are not changed. One that is not of a built-in kind needs its apiVersion
// and kind set.
func Objects(objects ...runtime.Object) Source {
	return Source(manifest.FromObjects(func(map[string]string) ([]manifest.Object, error) { return manifest.Convert(objects) }))
}

// NoWait deploys the source without waiting for it to be ready.
func (s Source) NoWait() Source { return Source(manifest.Source(s).NoWait()) }

// Vars replaces ${NAME} in the values of the source's files. Another name is refused, except where it may be
// a program's own: in commands, data, annotations, and a custom resource outside its images.
func (s Source) Vars(vars map[string]string) Source {
	return Source(manifest.Source(s).WithVars(vars))
}

// Images replaces images, in every field named image or imageName. A key is an image's name, with or without
// its tag. A key that matches no image of the source is refused.
func (s Source) Images(images map[string]string) Source {
	return Source(manifest.Source(s).WithImages(images))
}

// Edit changes each object after it is read and before it is applied.
func (s Source) Edit(edit func(*unstructured.Unstructured)) Source {
	return Source(manifest.Source(s).WithEdit(edit))
}

// Validate reads the source with no cluster, and reports all that is wrong with it. Only a cluster can
// check the fields of a custom resource.
func (s Source) Validate() error {
	_, err := manifest.Source(s).Read(context.Background(), manifest.NoNamespace)
	return err
}
