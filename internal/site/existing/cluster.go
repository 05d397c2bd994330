// Package existing reaches the nodes of any cluster, given only its kubeconfig.
//
// Each node that is needed gets a privileged pod, which runs the helper from its own image and is reached
// through the API server's exec. The pod ends by itself once the run's streams have closed and no
// workload uses its mounts, so a run never has to kill one, and a run that is killed leaves none running.
package existing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// ImageVariable names the helper's image when [Config.Image] does not.
const ImageVariable = "TREACLE_HELPER_IMAGE"

const (
	openBudget  = time.Minute
	startBudget = 2 * time.Minute // includes pulling the image
	closeBudget = time.Minute
)

// Config says which cluster, and how to run pods there.
type Config struct {
	Kubeconfig string
	Context    string // empty for the file's current one
	Image      string
	Namespace  string // empty for one of the run's own
	// PriorityClass is empty by default: the only classes that get a pod onto a full node do so by evicting others' pods.
	PriorityClass string
}

// Cluster is one run's use of a cluster. It is safe for concurrent use, and must be closed.
type Cluster struct {
	Kube *kube.Client
	// Config opens the same cluster until this one is closed, whatever happens to the user's file. Its
	// kubeconfig has one context, and no namespace.
	Config Config

	namespace string // of the pods
	made      bool   // the namespace is the run's own, to delete

	mu   sync.Mutex
	pods []*corev1.Pod
}

// Open connects, and refuses a user who may not do what the role needs. It changes nothing in the cluster.
func Open(ctx context.Context, config Config, role Role) (*Cluster, error) {
	config.Image = cmp.Or(config.Image, os.Getenv(ImageVariable))
	pinned, err := pin(config.Kubeconfig, config.Context)
	if err != nil {
		return nil, verdict.With(report.Refused, err)
	}
	config.Kubeconfig, config.Context = pinned, ""
	c := &Cluster{Config: config, namespace: config.Namespace}
	if err := c.connect(ctx, role); err != nil {
		return nil, errors.Join(err, c.Close(ctx))
	}
	return c, nil
}

func (c *Cluster) connect(ctx context.Context, role Role) (err error) {
	if c.Config.Image == "" {
		return verdict.Refuse("an existing cluster needs the helper's image: %s", imageAdvice)
	}
	if c.Kube, err = kube.Connect(c.Config.Kubeconfig, ""); err != nil {
		return verdict.With(report.Refused, err)
	}
	ctx, cancel := wait.Within(ctx, openBudget)
	defer cancel()
	return c.checkPermissions(ctx, role)
}

// Enter readies the namespace of the helper's pods, and refuses a user who may not run privileged ones there.
// It starts none, and must come before [Cluster.Host].
func (c *Cluster) Enter(ctx context.Context) error {
	ctx, cancel := wait.Within(ctx, openBudget)
	defer cancel()
	c.sweep(ctx)
	if c.namespace == "" {
		if err := c.makeNamespace(ctx); err != nil {
			return err
		}
	}
	return c.checkAdmission(ctx)
}

// Spare makes Close leave a node's pod, which is draining, and so the namespace too. The pod ends by itself
// when the workload lets go, and a later run deletes both.
func (c *Cluster) Spare(node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pods = slices.DeleteFunc(c.pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	c.made = false
}

// Close removes the pods, whose hosts must have been closed, and waits until they are gone. It has its
// own budget, and works when ctx has ended.
func (c *Cluster) Close(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	err := c.removePods(ctx)
	if err == nil && c.made {
		err = c.removeNamespace(ctx)
	}
	if err != nil {
		err = verdict.Recast(report.Broken, fmt.Errorf("removing the helper's pods: %w", err))
	}
	return errors.Join(err, os.Remove(c.Config.Kubeconfig))
}
