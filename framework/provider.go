package framework

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/site/existing"
	"github.com/treacle-test/treacle/kindconfig"
)

// Provider says where a suite's cluster comes from.
type Provider site.Provider

// Kind is a kind cluster: a new one, unless the options or TREACLE_KIND name one that exists.
func Kind(options ...kindconfig.Option) Provider {
	return Provider(site.Kind(options))
}

// Existing is the cluster of a kubeconfig file, which must be named. An empty kubeContext is that file's
// current one. Treacle reaches the nodes that it needs through privileged pods, which it removes at the end.
//
// The container runtime is left alone, so volumes are not wrapped: faults attach to running containers.
func Existing(kubeconfig, kubeContext string, options ...ExistingOption) Provider {
	config := existing.Config{Kubeconfig: kubeconfig, Context: kubeContext}
	for _, option := range options {
		option.apply(&config)
	}
	return Provider(site.Existing(config))
}

// ExistingOption changes how [Existing] runs its pods.
type ExistingOption struct{ apply func(*existing.Config) }

// HelperImage names the image that `treacle image --helper` wrote, as the nodes can pull it. The default
// is TREACLE_HELPER_IMAGE. It must come from the same version of Treacle.
func HelperImage(name string) ExistingOption {
	return ExistingOption{func(c *existing.Config) { c.Image = name }}
}

// HelperNamespace puts the pods in a namespace that you have prepared, such as one with a pull secret or
// an exemption from admission policies. By default the run makes one, and deletes it.
func HelperNamespace(name string) ExistingOption {
	return ExistingOption{func(c *existing.Config) { c.Namespace = name }}
}

// HelperPriorityClass gives the pods a priority class, which keeps the scheduler from preempting them. With
// system-node-critical or system-cluster-critical, a node that is full evicts other pods to make room. By default they have none.
func HelperPriorityClass(name string) ExistingOption {
	return ExistingOption{func(c *existing.Config) { c.PriorityClass = name }}
}

// Share returns what [Join] needs. Call it after the suite's deployments.
func (c *Cluster) Share() []byte {
	if err := c.setup.Settle(context.Background()); err != nil { // The other processes' tests are about to begin.
		c.Fail(err)
	}
	invite := c.site.Invite
	invite.Created = c.site.Created
	invite.Namespaces = c.suiteNamespaces()
	invite.Images = slices.Sorted(maps.Keys(c.LoadedImages()))
	invite.Session = c.run.ID()
	data, _ := json.Marshal(invite) // strings cannot fail
	return data
}

// Join is the cluster that another process of the same suite has shared. That process must close it last.
func Join(shared []byte) Provider {
	return Provider(site.Join(shared))
}
