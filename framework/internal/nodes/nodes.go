// Package nodes takes whole kind nodes away from a test's workload: it cuts their power or their network, or drains them.
package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework/internal/choice"
	"github.com/treacle-test/treacle/framework/internal/disturbance"
	"github.com/treacle-test/treacle/framework/internal/injector"
	"github.com/treacle-test/treacle/framework/internal/parts"
	"github.com/treacle-test/treacle/framework/internal/trail"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/internal/wait/clock"
	"github.com/treacle-test/treacle/report"
)

// Nodes are one fixture's. They are safe for concurrent use.
type Nodes struct {
	parts.Parts
	Injector *injector.Injector
	Alone    bool
	// Budget is for a node to empty or to come back.
	Budget time.Duration

	mu    sync.Mutex
	made  int
	taken map[string]*Outage // by node
}

// Outage is one disturbance of some nodes. It is safe for concurrent use.
type Outage struct {
	*Nodes
	way
	id, name, target string
	names            []string      // of the nodes
	pods             []*corev1.Pod // the test's, on those nodes
	start            time.Time

	mu      sync.Mutex
	counts  map[string]int64 // by node
	losses  []report.Loss
	undo    []func(context.Context) error
	started bool
	end     time.Time
}

// A way is one sort of outage.
type way struct {
	noun, spec, unit string
	// begin needs the outage's lock. It adds to undo before each change.
	begin func(ctx context.Context, o *Outage) error
	// count refreshes the counts, if they grow.
	count func(ctx context.Context, o *Outage) error
}

func (n *Nodes) start(ctx context.Context, target choice.Target, spec faults.Outage, w way) (*Outage, error) {
	o, err := n.reserve(ctx, target, spec, w)
	if err != nil {
		return nil, fmt.Errorf("the %s was not started: %w", w.noun, err)
	}
	n.Disturbances.Add(o)
	n.Health.Disturbing(o.pods, o.start)
	n.Record.Event(report.EventInject, "%s: %s, on %s", o.name, o.spec, o.target)
	o.mu.Lock()
	err = w.begin(ctx, o)
	o.started = err == nil
	o.mu.Unlock()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", o.name, err), o.Remove(context.WithoutCancel(ctx)))
	}
	if spec.For > 0 {
		n.Work.Go(func() {
			if clock.Sleep(n.Work.Life, spec.For) != nil {
				return
			}
			if err := o.Remove(n.Work.Life); err != nil {
				n.Record.Abort(err)
			}
		})
	}
	return o, nil
}

// reserve finds the target's nodes, and refuses those that the test must not take away.
func (n *Nodes) reserve(ctx context.Context, target choice.Target, spec faults.Outage, w way) (*Outage, error) {
	if err := cmp.Or(n.Record.Open(), n.admit(spec), target.Validate(), target.RequireHome(n.Home)); err != nil {
		return nil, err
	}
	aimed, err := target.SomePods(ctx)
	if err != nil {
		return nil, err
	}
	o := &Outage{Nodes: n, way: w, start: time.Now(), counts: map[string]int64{}}
	for _, pod := range aimed {
		if pod.Spec.NodeName == "" {
			return nil, verdict.Fail("pod %s has no node yet; wait for it to be ready first", pod.Name)
		}
		o.names = trail.Union(o.names, []string{pod.Spec.NodeName})
	}
	o.target = fmt.Sprintf("node %s, which has %s", suggest.Few(o.names), target)
	if spec.For > 0 {
		o.spec += fmt.Sprint(" for ", spec.For)
	}
	if o.pods, err = n.Home.ListPods(ctx, n.Home.Visible(), ""); err != nil {
		return nil, err
	}
	o.pods = slices.DeleteFunc(o.pods, func(pod *corev1.Pod) bool { return !slices.Contains(o.names, pod.Spec.NodeName) })
	planes, err := n.Home.Kube.Typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "node-role.kubernetes.io/control-plane"})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes: %w", err)
	}
	return o, n.take(o, planes.Items, spec.Name)
}

func (n *Nodes) admit(spec faults.Outage) error {
	switch {
	case spec.For < 0:
		return verdict.Refuse("it cannot last for %v", spec.For)
	case !n.Site.Kind:
		return verdict.Refuse("Treacle disturbs only the nodes of a kind cluster")
	case !n.Alone:
		return verdict.Refuse("other tests may be using the node; give the fixture the option framework.Alone(), which waits for them")
	}
	return nil
}

func (n *Nodes) take(o *Outage, planes []corev1.Node, name string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, node := range o.names {
		if other := n.taken[node]; other != nil {
			return verdict.Refuse("node %s already has %s; remove that first", node, other.name)
		}
	}
	left := slices.DeleteFunc(slices.Clone(planes), func(node corev1.Node) bool { return slices.Contains(o.names, node.Name) || n.taken[node.Name] != nil })
	if 2*len(left) <= len(planes) {
		return verdict.Refuse("the cluster's control plane cannot spare %s; add workers with kindconfig.Workers or --workers, and keep the target on those", o.target)
	}
	if n.taken == nil {
		n.taken = map[string]*Outage{}
	}
	for _, node := range o.names {
		n.taken[node] = o
	}
	n.made++
	o.id = fmt.Sprint(o.noun, " ", n.made)
	o.name = cmp.Or(name, o.id)
	return nil
}

// Name is what reports call it.
func (o *Outage) Name() string { return o.name }

// RemovalBudget is how long the nodes may take to come back.
func (o *Outage) RemovalBudget() time.Duration { return o.Budget }

// Remove gives the nodes back, and waits until they are ready. It can be repeated.
func (o *Outage) Remove(ctx context.Context) error {
	ctx, cancel := wait.Within(o.Record.Showing(ctx), o.Budget)
	defer cancel()
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.end.IsZero() {
		return nil
	}
	err := parallel.Each(o.undo, func(undo func(context.Context) error) error { return undo(ctx) })
	if err == nil {
		err = parallel.Each(o.names, func(name string) error { return awaitReady(ctx, o.Home.Kube.Typed.CoreV1(), name, o.Budget) })
	}
	if err != nil {
		return verdict.Recast(report.Broken, fmt.Errorf("removing %s: %w", o.name, err))
	}
	o.end = time.Now()
	o.Health.Calmed(o.end)
	o.Record.Event(report.EventRemove, "%s removed", o.name)
	o.Nodes.mu.Lock()
	defer o.Nodes.mu.Unlock()
	maps.DeleteFunc(o.taken, func(_ string, other *Outage) bool { return other == o })
	return nil
}

// Hits counts the packets that an isolation has dropped, and for the others the pods that were taken down.
func (o *Outage) Hits(ctx context.Context) (hits int64, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.count != nil {
		err = o.count(ctx, o)
	}
	for _, n := range o.counts {
		hits += n
	}
	return hits, err
}

// WaitHit waits until every node has felt the outage.
func (o *Outage) WaitHit(ctx context.Context, within time.Duration) error {
	return o.Record.Await(ctx, within, o.name+" to be felt", func(ctx context.Context) (string, error) {
		_, err := o.Hits(ctx)
		if lacks := o.Prove(); len(lacks) > 0 {
			return lacks[0].String(), err
		}
		return "", err
	})
}

// Prove requires a count on each node.
func (o *Outage) Prove() (lacks []disturbance.Lack) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, name := range o.names {
		if o.started && o.counts[name] == 0 {
			lacks = append(lacks, disturbance.Lack{What: o.name + " never hit node " + name, Why: "it had no " + o.unit})
		}
	}
	return lacks
}

// Describe gives one entry.
func (o *Outage) Describe() []report.Fault {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.started {
		return nil
	}
	entry := report.Fault{Name: o.name, Spec: o.spec, Target: o.target, Start: o.start, End: o.end, Losses: o.losses}
	for _, name := range o.names {
		entry.Felt = append(entry.Felt, report.Felt{By: "node " + name, Count: o.counts[name], Unit: o.unit})
	}
	return []report.Fault{entry}
}
