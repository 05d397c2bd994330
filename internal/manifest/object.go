// Package manifest turns files, text and Go values into the objects that a test deploys, and replaces their
// images. It needs no cluster.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/e2e-framework/klient/decoder"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/suggest"
)

// An Object is one object to deploy.
type Object struct {
	*unstructured.Unstructured
	// Wait says that the deployment waits for the object to be ready.
	Wait bool
	// Warnings are those of the whole file, and go with its first object.
	Warnings yamlfile.Problems
	// Release names the Helm release that the object belongs to, if any.
	Release string

	from string
}

// Blame puts the object's name, and where it was written, in front of err.
func (o Object) Blame(err error) error {
	return fmt.Errorf("%s: %s %s: %w", o.from, o.GetKind(), o.GetName(), err)
}

// Variables returns vars with the one variable that every manifest has, TREACLE_NAMESPACE.
func Variables(vars map[string]string, namespace string) map[string]string {
	all := map[string]string{"TREACLE_NAMESPACE": namespace}
	maps.Copy(all, vars)
	return all
}

// NoNamespace stands in for a test's namespace when manifests are checked with no cluster.
const NoNamespace = "treacle-validate"

// Parse reads the objects of all the texts that one name stands for, and reports every error at once.
// There must be an object, so that a file that is all commented out does not count as a deployment.
func Parse(name string, texts []Text, vars map[string]string) ([]Object, error) {
	var all []Object
	var errs []error
	for _, text := range texts {
		found, err := text.Parse(vars)
		all = append(all, found...)
		errs = append(errs, err)
	}
	err := errors.Join(errs...)
	if err == nil && len(all) == 0 {
		err = fmt.Errorf("%s holds no object", name)
	}
	return all, err
}

var strictDecoder = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()

// Parse reads the objects of one text, which may have none.
func (t Text) Parse(vars map[string]string) ([]Object, error) {
	documents, warnings, err := yamlfile.Manifest(t.Name, t.Data, vars)
	if err != nil {
		return nil, err
	}
	var all []Object
	var errs []error
	for _, document := range documents {
		o := Object{Unstructured: &unstructured.Unstructured{}, from: document.String(), Warnings: warnings}
		warnings = nil
		err := decoder.Decode(bytes.NewReader(document.JSON), o.Unstructured)
		if err == nil {
			err = o.check(document.JSON)
		}
		if err != nil {
			errs = append(errs, o.Blame(err))
		}
		all = append(all, o)
	}
	return all, errors.Join(errs...)
}

// Rendered is an object that a template has made. Messages say that it is from there.
func Rendered(from string, object *unstructured.Unstructured) Object {
	return Object{Unstructured: object, from: from}
}

// Check refuses what is wrong with the fields of a built-in kind. The API server checks the other kinds.
func (o Object) Check() error {
	text, err := o.MarshalJSON()
	if err == nil {
		err = o.check(text)
	}
	if err != nil {
		return o.Blame(err)
	}
	return nil
}

func (o Object) check(text []byte) error {
	_, _, err := strictDecoder.Decode(text, nil, nil)
	if runtime.IsNotRegisteredError(err) {
		return misspeltKind(o.GroupVersionKind())
	}
	return err
}

// misspeltKind refuses a kind that is nearly one of its built-in group. Any other may be newer than this program.
func misspeltKind(kind schema.GroupVersionKind) error {
	const slips = 2
	typed := strings.ToLower(norm.NFKC.String(kind.Kind))
	known := slices.Sorted(maps.Keys(scheme.Scheme.KnownTypes(kind.GroupVersion())))
	if slices.ContainsFunc(known, func(name string) bool { return levenshtein.ComputeDistance(typed, strings.ToLower(name)) <= slips }) {
		return fmt.Errorf("%s has no kind %q%s", kind.GroupVersion(), kind.Kind, suggest.Hint(typed, known))
	}
	return nil
}

// Convert copies Go objects. One that is not of a built-in kind needs its apiVersion and kind set.
func Convert(objects []runtime.Object) ([]Object, error) {
	all := make([]Object, len(objects))
	for i, object := range objects {
		kind := object.GetObjectKind().GroupVersionKind()
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object.DeepCopyObject())
		if err == nil && kind.Empty() {
			kind, err = apiutil.GVKForObject(object, scheme.Scheme)
		}
		if err != nil {
			return nil, fmt.Errorf("a %T: %w", object, err)
		}
		all[i] = Object{Unstructured: &unstructured.Unstructured{Object: fields}, from: fmt.Sprintf("%T", object)}
		all[i].SetGroupVersionKind(kind)
	}
	return all, nil
}
