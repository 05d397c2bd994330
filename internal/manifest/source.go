package manifest

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A Source is something to deploy, and the changes to make to it. The framework's Source converts to it.
type Source struct {
	open   Opener
	vars   map[string]string
	images Overrides
	edits  []func(*unstructured.Unstructured)
	noWait bool
}

// An Opener reads a source for one namespace, and changes nothing. The variables include TREACLE_NAMESPACE.
type Opener func(ctx context.Context, namespace string, vars map[string]string) (Batch, error)

// A Batch is what is deployed in one go: some objects, or a release.
type Batch struct {
	// Objects are, for a release, only what it renders with no cluster.
	Objects []Object
	Release *Release
}

// From is the source that open reads.
func From(open Opener) Source { return Source{open: open} }

// FromObjects is the source of the objects that read returns.
func FromObjects(read func(vars map[string]string) ([]Object, error)) Source {
	return From(func(_ context.Context, _ string, vars map[string]string) (Batch, error) {
		objects, err := read(vars)
		return Batch{Objects: objects}, err
	})
}

// NoWait returns a source that is not waited for.
func (s Source) NoWait() Source {
	s.noWait = true
	return s
}

// WithVars returns a source that has these variables.
func (s Source) WithVars(vars map[string]string) Source {
	s.vars = vars
	return s
}

// Vars are the source's variables.
func (s Source) Vars() map[string]string { return s.vars }

// WithImages returns a source whose images are replaced.
func (s Source) WithImages(images Overrides) Source {
	s.images = images
	return s
}

// WithEdit returns a source with one more change to each object.
func (s Source) WithEdit(edit func(*unstructured.Unstructured)) Source {
	s.edits = append(slices.Clip(s.edits), edit)
	return s
}

func (s Source) edit(object *unstructured.Unstructured) {
	s.images.Apply(object)
	for _, edit := range s.edits {
		edit(object)
	}
}

// unedited reads the source, and checks its image overrides.
func (s Source) unedited(ctx context.Context, namespace string) (Batch, error) {
	if s.open == nil {
		return Batch{}, nil
	}
	batch, err := s.open(ctx, namespace, Variables(s.vars, namespace))
	if err == nil && (batch.Release == nil || batch.Release.Doubt == nil) {
		err = s.images.Unused(Images(batch.Objects))
	}
	return batch, err
}

// Read gives what the source deploys to a namespace. With an error, it is as much as could be read.
func (s Source) Read(ctx context.Context, namespace string) (Batch, error) {
	batch, err := s.unedited(ctx, namespace)
	for i := range batch.Objects {
		batch.Objects[i].Wait = !s.noWait
		s.edit(batch.Objects[i].Unstructured)
	}
	if batch.Release != nil {
		batch.Release.Wait = !s.noWait
		batch.Release.Edit = s.edit
	}
	return batch, err
}

// Digest changes whenever what the source would deploy does. It is the same for every namespace.
func (s Source) Digest(ctx context.Context) (string, error) {
	batch, err := s.unedited(ctx, NoNamespace)
	if err != nil {
		return "", err
	}
	var content struct {
		NoWait  bool
		Images  Overrides
		Release string
		Objects []json.RawMessage
	}
	content.NoWait = s.noWait
	content.Images = s.images
	if batch.Release != nil {
		content.Release = batch.Release.Digest
	}
	for _, o := range batch.Objects {
		before, beforeErr := json.Marshal(o.Object)
		s.edit(o.Unstructured)
		text, err := json.Marshal(o.Object)
		if err = errors.Join(beforeErr, err); err == nil && batch.Release != nil {
			// A chart may draw a password each time that it renders, so only the effect of the edits counts.
			text, err = jsonpatch.CreateMergePatch(before, text)
		}
		if err != nil {
			return "", o.Blame(err)
		}
		content.Objects = append(content.Objects, text)
	}
	text, err := json.Marshal(content)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:]), err
}

// Batches reads all the sources, and reports every error at once. Each release is a batch, and so are the objects
// of the sources between two releases.
func Batches(ctx context.Context, sources []Source, namespace string) ([]Batch, error) {
	var all []Batch
	var errs []error
	for _, source := range sources {
		batch, err := source.Read(ctx, namespace)
		errs = append(errs, err)
		switch last := len(all) - 1; {
		case batch.Release == nil && last >= 0 && all[last].Release == nil:
			all[last].Objects = append(all[last].Objects, batch.Objects...)
		case batch.Release != nil || len(batch.Objects) > 0:
			all = append(all, batch)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errors.New("there is nothing to deploy")
	}
	return all, nil
}
