// Package tenancy holds the namespaces of a fixture or a suite, applies objects to them, and knows who owns what.
package tenancy

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/framework/internal/lineage"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/trail"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
)

// Config says how a tenant takes namespaces.
type Config struct {
	// ID is that of a kept tenancy which is to be resumed. It is empty for a new one.
	ID string
	// Ready is the budget for a deployment.
	Ready time.Duration
	// Exclusive keeps other exclusive tenants out of the namespaces that this one takes. A fixture is exclusive, and a suite is not.
	Exclusive bool
	// TakesTurns has the tenant wait for one that is Alone. If it is Alone itself, it waits for all the others.
	TakesTurns, Alone bool
	// Adopts reports whether all that appears in an existing namespace is the tenant's. If not, the namespace is only shared.
	Adopts func(namespace string) bool
	// Images gives the ids of the images that have been loaded into the nodes, by name.
	Images func() map[string]string
}

// Tenancy is the share of a cluster that one fixture or suite has. It is safe for concurrent use.
type Tenancy struct {
	ID       string // It is also the name of the tenant's own namespace.
	Kube     *kube.Client
	Lineage  *lineage.Lineage
	Seen     Sightings
	Targeted PodNames // The test has aimed something at these.

	config  Config
	record  *record.Record
	trail   *trail.Trail
	work    *parallel.Background
	family  *deletion.Family
	born    time.Time // when its namespace was made, by the cluster's clock
	ticket  string    // that namespace's first resource version
	onEnter []func(ctx context.Context, namespace string) error
	onPod   []func(*corev1.Pod)
	pulls   pullPolicy

	adoptMu sync.Mutex // held while a namespace is taken

	mu         sync.Mutex
	namespaces []namespace
	foreign    map[types.UID]bool // objects that were in its namespaces before it
	deployed   []kube.Object
	blamed     map[types.UID]bool
	releases   []installed
	releaseOf  map[types.UID]string
}

// New returns a tenancy that has no namespace until it is opened.
func New(client *kube.Client, r *record.Record, trail *trail.Trail, work *parallel.Background, config Config) *Tenancy {
	id := cmp.Or(config.ID, "treacle-"+strings.ToLower(rand.Text()[:8]))
	return &Tenancy{
		ID: id, Kube: client, config: config, record: r, trail: trail, work: work, family: deletion.NewFamily(client, id),
		foreign: map[types.UID]bool{}, blamed: map[types.UID]bool{}, Lineage: lineage.New(client), releaseOf: map[types.UID]string{},
	}
}

// OnEnter has prepare called for each namespace that is taken, before anything is deployed there. Call it before Open.
func (t *Tenancy) OnEnter(prepare func(ctx context.Context, namespace string) error) {
	t.onEnter = append(t.onEnter, prepare)
}

// OnPod has saw called with every state of the pods that the tenant can see. Call it before Open.
func (t *Tenancy) OnPod(saw func(*corev1.Pod)) { t.onPod = append(t.onPod, saw) }

// Born is when the tenant's namespace was made, by the cluster's clock.
func (t *Tenancy) Born() time.Time { return t.born }

// Foreign reports whether an object was there before the tenant.
func (t *Tenancy) Foreign(uid types.UID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.foreign[uid]
}

// Blame takes objects that have been reported out of the scope, so that nothing waits for them again.
func (t *Tenancy) Blame(survivors []deletion.Survivor) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range survivors {
		t.blamed[s.GetUID()] = true
	}
}

// Forget is called when all that the tenant has deployed has been deleted, and it is to deploy afresh.
func (t *Tenancy) Forget() {
	t.pulls.mu.Lock()
	t.pulls.covers = nil
	t.pulls.mu.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deployed = nil
}

// Scope is what the fixture owns now.
func (t *Tenancy) Scope() deletion.Scope {
	scope := deletion.Scope{Client: t.Kube, Namespaces: t.Owned(), Temporary: t.held(created), Shared: t.held(shared), Family: t.family}
	t.mu.Lock()
	defer t.mu.Unlock()
	scope.Foreign = maps.Clone(t.foreign)
	scope.Blamed = maps.Clone(t.blamed)
	for _, o := range t.deployed {
		if !slices.Contains(scope.Namespaces, o.GetNamespace()) {
			scope.Deployed = append(scope.Deployed, o)
		}
	}
	return scope
}

// Owns reports whether an object is the fixture's to change and delete.
func (t *Tenancy) Owns(ctx context.Context, o kube.Object) (bool, error) {
	if slices.Contains(t.held(shared), o.GetNamespace()) {
		return t.family.Includes(ctx, o)
	}
	inside := slices.Contains(t.Owned(), o.GetNamespace())
	t.mu.Lock()
	defer t.mu.Unlock()
	return inside && !t.foreign[o.GetUID()] || o.GetAnnotations()[kube.OwnerKey] == t.ID, nil
}

// Hide masks the secrets in a text that came from the cluster.
func (t *Tenancy) Hide(text string) string { return t.record.Secrets.Text(text) }
