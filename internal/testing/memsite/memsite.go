// Package memsite is a site that lives in memory: an API server on loopback, and one node whose helper only
// keeps accounts. It is for tests of how Treacle judges and blames, which need no real pod. Every mechanism
// that it imitates has a test on a real cluster too.
//
// It has no controllers, so a workload is a bare pod with emptyDirs. The pod does what its annotations say.
package memsite

import (
	"context"
	"io"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/site/node"
)

// The annotations of a pod. They may be set at any time.
const (
	// Busy makes the pod meet every fault on its volumes, whatever the value.
	Busy = "memsite.test/busy"
	// Residue is the path of a directory that toda has left in the pod.
	Residue = "memsite.test/residue"
)

// Obstacle, an annotation of a node, says why faults cannot attach there. The site's first node has no status, so
// only the nodes that a test adds are tried.
const Obstacle = "memsite.test/obstacle"

const nodeName = "memory"

// Serve starts an API server for as long as the test lasts, and returns the path of its kubeconfig.
func Serve(t testing.TB) string {
	t.Helper()
	server := httptest.NewServer(newAPIServer())
	t.Cleanup(func() {
		server.CloseClientConnections() // Close would wait for the watches
		server.Close()
	})
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	err := clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{nodeName: {Server: server.URL}},
		Contexts:       map[string]*api.Context{nodeName: {Cluster: nodeName}},
		CurrentContext: nodeName,
	}, kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}

// Provider is the site behind a kubeconfig from [Serve], which may run in another process.
func Provider(kubeconfig string) framework.Provider {
	return framework.Provider(site.From(func(context.Context, io.Writer, string) (*site.Site, error) {
		client, err := kube.Connect(kubeconfig, "")
		if err != nil {
			return nil, err
		}
		return &site.Site{
			Kube: client, Kubeconfig: kubeconfig, Wrapped: []string{nodeName}, Borrowed: true, Kind: true,
			Reach: func(ctx context.Context, name string) (*node.Host, error) {
				host, _, err := node.Lease(ctx, memoryNode{client.Typed.CoreV1(), name})
				return host, err
			},
			Close: func(context.Context, bool) error { return nil },
		}, nil
	}))
}
