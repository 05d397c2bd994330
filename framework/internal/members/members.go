// Package members finds the pods that a load writes to and reads back from.
package members

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/treacle-test/treacle/framework/internal/choice"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Members is a load's pods, as last listed. They are reached by name, so a replacement needs no new listing.
type Members struct {
	target  choice.Target
	service string

	mu     sync.Mutex
	byName map[string]member
}

type member struct {
	pod    *corev1.Pod
	ports  map[int]int // from the Service's to the pod's
	served bool        // whether it has ever been sent requests
}

// New finds the pods of a target, those behind a Service, or those that are both.
func New(ctx context.Context, home *tenancy.Tenancy, target choice.Target, service string) (*Members, error) {
	m := &Members{target: target, service: service, byName: map[string]member{}}
	if service != "" {
		found, err := home.Object(ctx, "service/"+service)
		if err != nil {
			return nil, err
		}
		m.target.Home = home
		m.target.Namespace = found.GetNamespace()
	}
	if m.target.Future {
		return m, m.target.Validate()
	}
	_, _, err := m.target.OnePod(ctx)
	if service != "" && target.Home == nil && verdict.Of(err) == report.Refused {
		err = verdict.Refuse("service %s has no pod behind it", service)
	}
	return m, err
}

func (m *Members) String() string {
	if m.service != "" {
		return "service " + m.service
	}
	return m.target.String()
}

// List names the members that are sent requests now.
func (m *Members) List(ctx context.Context) ([]string, error) {
	ctx = logr.NewContext(ctx, logr.Discard()) // client-go would log each listing that the load cuts short.
	pods, err := m.target.Pods(ctx)
	if err != nil {
		return nil, err
	}
	served, err := m.served(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, pod := range pods {
		ports, ready := served[pod.Name]
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodRunning || m.service != "" && !ready {
			continue
		}
		if slices.Contains(names, pod.Name) {
			return nil, fmt.Errorf("two namespaces have a pod %s; choose one with Target.In", pod.Name)
		}
		names = append(names, pod.Name)
		m.byName[pod.Name] = member{pod: pod, ports: ports, served: true}
	}
	return names, nil
}

// served maps the pods that the Service sends traffic to, if there is one, to their ports. Endpoints
// are read and not its selector, because some operators point a Service at the primary by hand.
func (m *Members) served(ctx context.Context) (map[string]map[int]int, error) {
	if m.service == "" {
		return nil, nil
	}
	client, namespace := m.target.Home.Kube.Typed, m.target.Namespace
	service, err := client.CoreV1().Services(namespace).Get(ctx, m.service, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	parts, err := client.DiscoveryV1().EndpointSlices(namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + m.service})
	if err != nil {
		return nil, err
	}
	served := map[string]map[int]int{}
	for _, part := range parts.Items {
		ports := map[int]int{}
		for _, outer := range service.Spec.Ports {
			for _, inner := range part.Ports {
				if inner.Port != nil && ptr.Deref(inner.Name, "") == outer.Name {
					ports[int(outer.Port)] = int(*inner.Port)
				}
			}
		}
		for _, endpoint := range part.Endpoints {
			if endpoint.TargetRef != nil && ptr.Deref(endpoint.Conditions.Ready, true) {
				served[endpoint.TargetRef.Name] = ports
			}
		}
	}
	return served, nil
}

func (m *Members) named(name string) member {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byName[name]
}

// Dial connects to a port of a member.
func (m *Members) Dial(ctx context.Context, name string, port int) (net.Conn, error) {
	to := m.named(name)
	return m.target.Home.Kube.Dial(ctx, to.pod, cmp.Or(to.ports[port], port))
}

// Exec runs a command in a member.
func (m *Members) Exec(ctx context.Context, name string, argv []string) (string, error) {
	pod := m.named(name).pod
	var stdout, stderr choice.LockedBuffer
	err := m.target.Home.Kube.Exec(ctx, pod, m.target.ContainerOf(pod), argv, nil, &stdout, &stderr)
	if err != nil {
		err = errors.Join(err, errors.New(cmp.Or(stderr.String(), stdout.String())))
	}
	return stdout.String(), err
}
