package grip

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/framework/internal/disturbance"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Grip is one disturbance of some pods, and of whichever later take their names. It is safe for concurrent use.
type Grip struct {
	kind
	grips  *Grips
	target string
	pods   []string
	aimed  tenancy.PodNames
	start  time.Time

	over      context.Context // It ends when the removal begins.
	finish    context.CancelFunc
	woken     chan struct{}
	abandoned atomic.Bool // It could not be started, so the test never had it.

	mu      sync.Mutex // It is held while the helpers are told, so that two plans cannot cross.
	sent    map[*node.Helper]bool
	held    map[types.UID]protocol.Gripped
	carried protocol.Felt // from helpers that have gone with their nodes
	final   *protocol.Felt
	end     time.Time
}

// Name is what reports call it.
func (g *Grip) Name() string { return g.name }

func (g *Grip) wake() {
	select {
	case g.woken <- struct{}{}:
	default:
	}
}

// follow keeps the disturbance on its pods until it is removed, and removes it when its time is up.
func (g *Grip) follow() {
	var expired <-chan time.Time
	if g.lasts > 0 {
		expired = time.After(g.lasts)
	}
	for refresh := time.Tick(refreshEvery); ; {
		step := g.sync
		select {
		case <-g.over.Done():
			return
		case <-expired:
			step = g.Remove
		case <-g.woken:
		case <-refresh:
		}
		life := g.grips.Work.Life
		err := wait.For(life, g.grips.budget, g.name+" to follow its pods", func(ctx context.Context) (string, error) { return "", step(ctx) })
		if err != nil && life.Err() == nil {
			g.grips.Record.Abort(verdict.Recast(report.Broken, err))
			return
		}
	}
}

// sync tells every node what to hold now.
func (g *Grip) sync(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.over.Err() != nil {
		return nil
	}
	members, err := g.grips.members(ctx)
	if err != nil {
		return err
	}
	for i := range members {
		members[i].aimed = g.aimed.Has(members[i].Pod)
	}
	plan, err := g.plan(ctx, members)
	if err != nil {
		return err
	}
	byNode := map[string][]protocol.Gripped{}
	for helper := range g.sent {
		byNode[helper.Name()] = nil
	}
	for _, m := range members {
		if pod, held := plan[m.UID]; held {
			byNode[m.Spec.NodeName] = append(byNode[m.Spec.NodeName], pod)
			if err := g.notice(ctx, m, pod); err != nil {
				return err
			}
		}
	}
	g.held = plan
	return g.send(ctx, byNode)
}

// notice has teardown look into a pod, and says if the pod ran for a moment without the disturbance.
func (g *Grip) notice(ctx context.Context, m member, now protocol.Gripped) error {
	before := g.held[m.UID].Containers
	late := slices.ContainsFunc(now.Containers, func(id string) bool { return !slices.Contains(before, id) })
	if g.request.Network != nil { // A pod's network outlives its containers.
		_, known := g.held[m.UID]
		late = len(now.Containers) > 0 && (!known || len(before) == 0 && !slices.ContainsFunc(kube.Statuses(m.Pod), func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 }))
	}
	if late && g.held != nil && !m.hooked {
		g.grips.Record.NotChecked("gap: pod %s ran without %s for a moment after it started, since this fixture attaches", m.Name, g.name)
	}
	if g.grips.Home.Visits(m.Namespace) {
		return g.grips.Trail.NoteVisited(ctx, m.Pod)
	}
	return nil
}

// send needs the lock.
func (g *Grip) send(ctx context.Context, byNode map[string][]protocol.Gripped) error {
	names := slices.DeleteFunc(slices.Collect(maps.Keys(byNode)), g.grips.Fleet.Away)
	helpers, err := parallel.Map(names, func(name string) (*node.Helper, error) { return g.grips.Fleet.On(ctx, name) })
	if err != nil {
		return err
	}
	for _, helper := range helpers {
		g.sent[helper] = true
	}
	return parallel.Each(helpers, func(helper *node.Helper) error {
		request := g.request
		request.Pods = byNode[helper.Name()]
		return node.Do(ctx, helper, protocol.Hold, request)
	})
}

// ask adds up the helpers' answers. It needs the lock.
func (g *Grip) ask(ctx context.Context, call protocol.Call[string, protocol.Felt]) (sum protocol.Felt, err error) {
	if g.final != nil {
		return *g.final, nil
	}
	all, err := parallel.Map(slices.Collect(maps.Keys(g.sent)), func(helper *node.Helper) (protocol.Felt, error) {
		return node.Call(ctx, helper, call, g.request.ID)
	})
	for _, felt := range append(all, g.carried) {
		sum.Add(felt)
	}
	return sum, err
}

// carry keeps the counts of a helper whose node is about to go down.
func (g *Grip) carry(ctx context.Context, helper *node.Helper) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.sent[helper] || g.final != nil {
		return nil
	}
	delete(g.sent, helper)
	felt, err := node.Call(ctx, helper, protocol.Feel, g.request.ID)
	g.carried.Add(felt)
	return err
}

// Remove ends the disturbance. It can be repeated.
func (g *Grip) Remove(ctx context.Context) error {
	g.finish()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.final != nil {
		return nil
	}
	felt, err := g.ask(ctx, protocol.Ungrip)
	g.end = time.Now()
	if err != nil {
		return fmt.Errorf("removing %s: %w", g.name, err)
	}
	g.final = &felt
	g.grips.Health.Calmed(g.end)
	if !g.abandoned.Load() {
		g.grips.Record.Event(report.EventRemove, "%s removed (%s: %d)", g.name, g.unit, felt.Hits)
	}
	if felt.Failure != "" {
		g.grips.Record.Problem(fmt.Errorf("%s: %s", g.name, felt.Failure))
	}
	return nil
}

func (g *Grip) felt(ctx context.Context) (protocol.Felt, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ask(ctx, protocol.Feel)
}

// Hits counts what the disturbance has changed: packets, processes or milliseconds of processor time.
func (g *Grip) Hits(ctx context.Context) (int64, error) {
	felt, err := g.felt(ctx)
	return felt.Hits, err
}

// WaitHit waits until every pod has felt the disturbance. If it may miss, one hit is enough.
func (g *Grip) WaitHit(ctx context.Context, within time.Duration) error {
	return g.grips.Record.Await(ctx, within, g.name+" to be felt", func(ctx context.Context) (string, error) {
		felt, err := g.felt(ctx)
		if lacks := g.lacks(felt); len(lacks) > 0 && (!g.mayMiss || felt.Hits == 0) {
			return lacks[0].String(), err
		}
		return "", err
	})
}

func (g *Grip) lacks(felt protocol.Felt) []disturbance.Lack {
	var missed []string
	for _, pod := range g.pods {
		if felt.Met[pod] == 0 {
			missed = append(missed, "pod "+pod)
		}
	}
	lack := disturbance.Lack{What: g.name + " hit nothing", Why: fmt.Sprintf("%s, on %s\n  %s", g.spec, g.target, g.lack), MayMiss: g.mayMiss}
	switch {
	case len(missed) == 0 && felt.Hits > 0:
		return nil
	case len(missed) == 0:
		lack.Why = fmt.Sprintf("%s, on %s\n  chance spared every packet that it met; let it run for longer, or set mayMiss", g.spec, g.target)
	case felt.Hits > 0:
		lack.What = g.name + " never hit " + suggest.Few(missed)
	}
	return []disturbance.Lack{lack}
}

// Prove holds nothing against a disturbance whose counts were lost with a helper.
func (g *Grip) Prove() []disturbance.Lack {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.final == nil || g.abandoned.Load() {
		return nil
	}
	return g.lacks(*g.final)
}

// Describe gives one entry.
func (g *Grip) Describe() []report.Fault {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.abandoned.Load() {
		return nil
	}
	entry := report.Fault{Name: g.name, Spec: g.spec, Target: g.target, MayMiss: g.mayMiss, Start: g.start, End: g.end}
	for _, pod := range g.pods {
		if g.final != nil {
			entry.Felt = append(entry.Felt, report.Felt{By: "pod " + pod, Count: g.final.Met[pod], Unit: g.unit})
		}
	}
	return []report.Fault{entry}
}
