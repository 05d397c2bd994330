package chart

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/manifest"
)

// A connection is how Helm reads the cluster. It is made of the host's configuration, and knows of no kubeconfig
// and no cache on disk.
type connection struct {
	config    *rest.Config
	typed     kubernetes.Interface
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

func connect(host manifest.Host) (*connection, error) {
	config := host.Config()
	config.Timeout = kube.WriteBudget // Helm's requests take no context.
	typed, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &connection{config: config, typed: typed, discovery: memory.NewMemCacheClient(typed.Discovery()), mapper: host.Mapper()}, nil
}

func (c *connection) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c *connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func (c *connection) ToRESTMapper() (meta.RESTMapper, error) { return c.mapper, nil }
