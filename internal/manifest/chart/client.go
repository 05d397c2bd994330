package chart

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	helmkube "helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/treacle-test/treacle/internal/manifest"
)

// releaseKey is the annotation that Helm puts on the objects of a chart's templates, other than hooks.
const releaseKey = "meta.helm.sh/release-name"

// A client is what one of Helm's actions changes the cluster through. It passes each change to the host.
type client struct {
	*connection
	ctx          context.Context // Helm's calls carry none.
	host         manifest.Host
	namespace    string
	uninstalling bool

	failure error // the host's first
}

func (c *client) note(err error) error {
	c.failure = cmp.Or(c.failure, err)
	return err
}

func hookOf(info *resource.Info) string {
	return info.Object.(*unstructured.Unstructured).GetAnnotations()[helmrelease.HookAnnotation]
}

// inDefinitions reports whether an object that is about to be created is from the chart's crds directory.
func inDefinitions(o manifest.Object) bool {
	notes := o.GetAnnotations()
	return o.GetKind() == "CustomResourceDefinition" && notes[releaseKey] == "" && notes[helmrelease.HookAnnotation] == ""
}

func objectOf(info *resource.Info) manifest.Object {
	hook := hookOf(info)
	from := "its objects"
	if hook != "" {
		from = "its " + hook + " hook"
	}
	o := manifest.Rendered(from, info.Object.(*unstructured.Unstructured).DeepCopy())
	o.Wait = hook == ""
	return o
}

// Build leaves validation to the API server, which the host asks to be strict.
func (c *client) Build(text io.Reader, _ bool) (helmkube.ResourceList, error) {
	infos, err := resource.NewBuilder(c.connection).Unstructured().ContinueOnError().
		NamespaceParam(c.namespace).DefaultNamespace().Flatten().Stream(text, "").Do().Infos()
	for _, info := range infos {
		object := info.Object.(*unstructured.Unstructured)
		c.host.Edit(object)
		info.Name = object.GetName()
		info.Namespace = object.GetNamespace()
	}
	return infos, err
}

func (c *client) Create(resources helmkube.ResourceList, _ ...helmkube.ClientCreateOption) (*helmkube.Result, error) {
	for _, info := range resources {
		o := objectOf(info)
		apply := c.host.Apply
		if inDefinitions(o) {
			apply = c.host.Define
		}
		if err := apply(c.ctx, o); err != nil {
			return &helmkube.Result{}, c.note(err)
		}
		info.Object.(*unstructured.Unstructured).SetName(o.GetName()) // The server may have generated it.
	}
	return &helmkube.Result{Created: resources}, nil
}

func (c *client) Update(original, target helmkube.ResourceList, _ ...helmkube.ClientUpdateOption) (*helmkube.Result, error) {
	result, err := c.Create(target)
	if err != nil {
		return result, err
	}
	dropped := slices.DeleteFunc(slices.Clone(original), func(old *resource.Info) bool {
		return objectOf(old).GetAnnotations()[helmkube.ResourcePolicyAnno] == helmkube.KeepPolicy ||
			slices.ContainsFunc(target, func(now *resource.Info) bool { return same(old, now) })
	})
	_, errs := c.Delete(dropped, metav1.DeletePropagationBackground)
	return result, errors.Join(errs...)
}

// same takes an object in another version of its API for the same object.
func same(a, b *resource.Info) bool {
	return a.Name == b.Name && a.Namespace == b.Namespace && a.Mapping.Resource.GroupResource() == b.Mapping.Resource.GroupResource()
}

// Delete lets custom resources go first in an uninstallation, while the chart's operator is there to finalize them.
func (c *client) Delete(resources helmkube.ResourceList, _ metav1.DeletionPropagation) (*helmkube.Result, []error) {
	if c.uninstalling && slices.ContainsFunc(resources, func(info *resource.Info) bool { return hookOf(info) == "" }) {
		if err := c.host.RemoveCustom(c.ctx); err != nil {
			return nil, []error{c.note(err)}
		}
	}
	for _, info := range resources {
		if err := c.host.Remove(c.ctx, objectOf(info)); err != nil {
			return nil, []error{c.note(err)}
		}
	}
	return &helmkube.Result{Deleted: resources}, nil
}

func (c *client) GetWaiter(helmkube.WaitStrategy) (helmkube.Waiter, error) { return c, nil }

func (c *client) WatchUntilReady(hooks helmkube.ResourceList, _ time.Duration) error {
	for _, info := range hooks {
		if err := c.host.AwaitHook(c.ctx, objectOf(info)); err != nil {
			return c.note(err)
		}
	}
	return nil
}

// The host makes these waits itself: for readiness after the last hook, and for a deletion before the name is used again.

func (*client) Wait(helmkube.ResourceList, time.Duration) error          { return nil }
func (*client) WaitWithJobs(helmkube.ResourceList, time.Duration) error  { return nil }
func (*client) WaitForDelete(helmkube.ResourceList, time.Duration) error { return nil }

// IsReachable spares a request, since the next one says so as well.
func (*client) IsReachable() error { return nil }

// A hook can ask Helm to print its log. The host gives a failed hook's log in its error, with secrets masked.

func (*client) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

func (*client) OutputContainerLogsForPodList(*corev1.PodList, string, func(namespace, pod, container string) io.Writer) error {
	return nil
}

// Only `helm status` uses these.

func (*client) Get(helmkube.ResourceList, bool) (map[string][]runtime.Object, error) {
	return nil, errors.ErrUnsupported
}

func (*client) BuildTable(io.Reader, bool) (helmkube.ResourceList, error) {
	return nil, errors.ErrUnsupported
}
