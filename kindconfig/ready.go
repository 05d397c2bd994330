package kindconfig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"
)

const (
	readyPoll     = 250 * time.Millisecond
	requestBudget = 15 * time.Second
)

// object holds the fields that readiness depends on, of any object or list.
type object struct {
	Metadata struct{ Name string }
	Status   struct {
		Conditions                          []condition
		ReadyReplicas                       int
		NumberReady, DesiredNumberScheduled int
	}
	Items []object
}

type condition struct{ Type, Status, Message string }

// requirement is something to wait for: an API path, and why what it holds is not ready yet.
type requirement struct {
	what, path string
	check      func(object) error
}

var defaultServiceAccount = requirement{
	"the default ServiceAccount", "/api/v1/namespaces/default/serviceaccounts/default", func(object) error { return nil },
}

// A cluster's configuration may skip either add-on, so these ask for lists, which may be empty.
var (
	daemonSets = requirement{"kube-proxy and the pod network", "/apis/apps/v1/namespaces/kube-system/daemonsets", func(list object) error {
		for _, set := range list.Items {
			if s := set.Status; s.NumberReady < max(1, s.DesiredNumberScheduled) {
				return fmt.Errorf("%s has %d of %d pods ready", set.Metadata.Name, s.NumberReady, s.DesiredNumberScheduled)
			}
		}
		return nil
	}}
	dns = requirement{"DNS", "/apis/apps/v1/namespaces/kube-system/deployments?labelSelector=k8s-app%3Dkube-dns", func(list object) error {
		for _, deployment := range list.Items {
			if deployment.Status.ReadyReplicas == 0 {
				return fmt.Errorf("%s has no ready pod", deployment.Metadata.Name)
			}
		}
		return nil
	}}
)

func readyNodes(want int) requirement {
	return requirement{"the nodes", "/api/v1/nodes", func(list object) error {
		if len(list.Items) < want {
			return fmt.Errorf("%d of %d have joined", len(list.Items), want)
		}
		for _, node := range list.Items {
			conditions := node.Status.Conditions
			i := slices.IndexFunc(conditions, func(c condition) bool { return c.Type == "Ready" })
			if i < 0 {
				return fmt.Errorf("%s has not reported yet", node.Metadata.Name)
			}
			if conditions[i].Status != "True" {
				return fmt.Errorf("%s is not ready: %s", node.Metadata.Name, conditions[i].Message)
			}
		}
		return nil
	}}
}

func (c *Cluster) waitUntilReady(ctx context.Context, config *v1alpha4.Cluster) error {
	requirements := []requirement{defaultServiceAccount}
	// Without a pod network nothing more can be ready until the user installs one.
	if !config.Networking.DisableDefaultCNI {
		requirements = append(requirements, readyNodes(len(config.Nodes)), daemonSets, dns)
	}
	c.progress.step("Waiting for the nodes and DNS")
	return c.await(ctx, requirements...)
}

func (c *Cluster) await(ctx context.Context, requirements ...requirement) error {
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	if err != nil {
		return err
	}
	config.Timeout = requestBudget
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	for _, r := range requirements {
		if err := r.await(ctx, client, config.Host); err != nil {
			return err
		}
	}
	return nil
}

func (r requirement) await(ctx context.Context, client *http.Client, server string) error {
	lastSeen := errors.New("no answer")
	for {
		err := r.look(ctx, client, server)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			lastSeen = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s (%s): %w", r.what, lastSeen.Error(), context.Cause(ctx))
		case <-time.After(readyPoll):
		}
	}
}

func (r requirement) look(ctx context.Context, client *http.Client, server string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+r.path, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the API server says %s", response.Status)
	}
	var o object
	if err := json.NewDecoder(response.Body).Decode(&o); err != nil {
		return err
	}
	return r.check(o)
}
