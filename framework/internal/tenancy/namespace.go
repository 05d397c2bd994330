package tenancy

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Ownership is kept in the cluster, since several processes can share one. An owner counts as alive
// while its own namespace has a recent heartbeat, so a killed run blocks nobody for long.
const (
	heartbeatKey = "treacle.test/heartbeat"

	heartbeatEvery = 15 * time.Second
	presumedDead   = 90 * time.Second
	adoptBudget    = 10 * time.Minute
)

var namespaceResource = corev1.SchemeGroupVersion.WithResource("namespaces")

// namespace is one that a fixture can see.
type namespace struct {
	name   string
	uid    types.UID
	tenure tenure
}

// tenure is how much of a namespace is the fixture's.
type tenure int

const (
	visited tenure = iota // nothing
	shared                // what the fixture deployed, and what descends from that
	adopted               // whatever appears during the test
	created               // all of it, and the namespace itself
)

func (t *Tenancy) namespacesWhere(keep func(namespace) bool) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for _, n := range t.namespaces {
		if keep(n) {
			names = append(names, n.name)
		}
	}
	return names
}

// Visible lists the tenant's own namespace, and then every other that it can see.
func (t *Tenancy) Visible() []string { return t.namespacesWhere(func(namespace) bool { return true }) }

func (t *Tenancy) held(tenures ...tenure) []string {
	return t.namespacesWhere(func(n namespace) bool { return slices.Contains(tenures, n.tenure) })
}

// Owned lists the namespaces in which whatever appears is the fixture's.
func (t *Tenancy) Owned() []string { return t.held(adopted, created) }

func (t *Tenancy) addNamespace(n namespace) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.namespaces = append(t.namespaces, n)
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

// Open makes the tenant's own namespace, and keeps its heartbeat.
func (t *Tenancy) Open(ctx context.Context) error {
	if err := t.createNamespace(ctx, t.ID); err != nil {
		return fmt.Errorf("creating the fixture's namespace: %w", err)
	}
	t.beat()
	if t.config.TakesTurns {
		if err := t.awaitTurn(ctx, t.ticket); err != nil {
			return err
		}
	}
	return t.enter(ctx, t.ID)
}

// beat keeps the heartbeat for as long as the tenant is at work.
func (t *Tenancy) beat() {
	t.work.Go(func() {
		beat := time.NewTicker(heartbeatEvery)
		defer beat.Stop()
		for {
			select {
			case <-t.work.Life.Done():
				return
			case <-beat.C:
				_ = t.annotate(t.work.Life, t.ID, heartbeatKey, `"`+now()+`"`) // the next beat makes up for it
			}
		}
	})
}

func (t *Tenancy) createNamespace(ctx context.Context, name string) error {
	annotations := map[string]string{kube.OwnerKey: t.ID, heartbeatKey: now()}
	if t.config.Exclusive {
		annotations[kube.AdopterKey] = t.ID
	}
	if t.config.Alone {
		annotations[aloneKey] = "true"
	}
	// Not cut short: a namespace that was made but not noted would never be deleted.
	ctx, cancel := wait.Within(context.WithoutCancel(ctx), kube.WriteBudget)
	defer cancel()
	made, err := t.Kube.Typed.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}}, metav1.CreateOptions{})
	if err == nil {
		t.addNamespace(namespace{name: name, uid: made.UID, tenure: created})
	}
	if err == nil && name == t.ID {
		t.born = made.CreationTimestamp.Time
		t.ticket = made.ResourceVersion
	}
	return inputError(err)
}

// annotate sets an annotation of a namespace to a JSON value.
func (t *Tenancy) annotate(ctx context.Context, name, key, value string) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, value)
	_, err := t.Kube.Typed.CoreV1().Namespaces().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// alive reports whether the fixture or suite with this id is still at work.
func (t *Tenancy) alive(ctx context.Context, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	own, err := t.Kube.Typed.CoreV1().Namespaces().Get(ctx, id, metav1.GetOptions{})
	if err != nil {
		return false, kube.IgnoreGone(err)
	}
	return beating(own), nil
}

// beating takes a tenant's own namespace.
func beating(own *corev1.Namespace) bool {
	beat, _ := time.Parse(time.RFC3339, own.Annotations[heartbeatKey])
	return own.DeletionTimestamp == nil && time.Since(beat) < presumedDead
}

// Adopt takes namespaces in order of name, so that two fixtures cannot wait for each other.
func (t *Tenancy) Adopt(ctx context.Context, names []string) error {
	t.adoptMu.Lock()
	defer t.adoptMu.Unlock()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if slices.Contains(t.Visible(), name) {
			continue
		}
		err := t.record.Await(ctx, adoptBudget, "namespace "+name, func(ctx context.Context) (string, error) { return t.take(ctx, name) })
		if err == nil {
			err = t.enter(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take makes one attempt at a namespace, and says what is in the way.
func (t *Tenancy) take(ctx context.Context, name string) (string, error) {
	api := t.Kube.Typed.CoreV1().Namespaces()
	existing, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if err = t.createNamespace(ctx, name); apierrors.IsAlreadyExists(err) {
			return "another test has just made it", nil
		}
		return "", err
	}
	switch {
	case err != nil:
		return "", inputError(err)
	case existing.DeletionTimestamp != nil:
		return "it is still being deleted", nil
	}
	adopter := existing.Annotations[kube.AdopterKey]
	if taken, err := t.alive(ctx, adopter); t.config.Exclusive && taken || err != nil {
		return "the fixture " + adopter + " has it", err
	}
	// The baseline comes first: without one, teardown would take everything here for the test's own.
	before, err := deletion.Contents(ctx, t.Kube, name)
	if err != nil {
		return "", err
	}
	if t.config.Exclusive {
		metav1.SetMetaDataAnnotation(&existing.ObjectMeta, kube.AdopterKey, t.ID)
		if _, err := api.Update(ctx, existing, metav1.UpdateOptions{}); apierrors.IsConflict(err) {
			return "another test has just taken it", nil
		} else if err != nil {
			return "", err
		}
	}
	t.family.Exclude(before)
	t.mu.Lock()
	for _, o := range before {
		t.foreign[o.GetUID()] = true
	}
	t.mu.Unlock()
	if !t.config.Adopts(name) {
		t.addNamespace(namespace{name: name, tenure: shared})
		return "", nil
	}
	t.addNamespace(namespace{name: name, tenure: adopted})
	return "", t.trail.Forgive(ctx, before)
}

// enter prepares a namespace, and follows its pods.
func (t *Tenancy) enter(ctx context.Context, name string) error {
	for _, prepare := range t.onEnter {
		if err := prepare(ctx, name); err != nil {
			return err
		}
	}
	if err := t.followPods(ctx, name); err != nil {
		return err
	}
	// A bare pod is refused until this exists.
	return verdict.Recast(report.Broken, wait.For(ctx, time.Minute, "the default ServiceAccount of "+name, func(ctx context.Context) (string, error) {
		_, err := t.Kube.Typed.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "not there; is the controller manager running?", nil
		}
		return "", err
	}))
}

// Leave deletes those that the fixture made and gives the others back. Its own goes last, as
// the sign that it is alive. Nobody waits here: even an empty namespace takes five seconds to go.
func (t *Tenancy) Leave(ctx context.Context) (deleted []kube.Object, err error) {
	t.mu.Lock()
	namespaces := slices.Clone(t.namespaces)
	t.mu.Unlock()
	for _, n := range slices.Backward(namespaces) {
		var failure error
		if n.tenure == created {
			options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(n.uid))}
			failure = t.Kube.Typed.CoreV1().Namespaces().Delete(ctx, n.name, options)
			deleted = append(deleted, kube.Named(namespaceResource, n.name, n.uid))
		} else if n.tenure != visited && t.config.Exclusive {
			failure = t.annotate(ctx, n.name, kube.AdopterKey, "null")
		}
		if failure = kube.IgnoreGone(failure); failure != nil {
			err = fmt.Errorf("leaving namespace %s: %w", n.name, failure)
		}
	}
	return deleted, err
}

// Visited lists the namespaces of which nothing is the tenant's.
func (t *Tenancy) Visited() []string { return t.held(visited) }

// Visits reports whether a namespace is one of those.
func (t *Tenancy) Visits(namespace string) bool { return slices.Contains(t.Visited(), namespace) }

// Visit lets the tenant see namespaces that are someone else's.
func (t *Tenancy) Visit(ctx context.Context, names []string) error {
	for _, name := range names {
		if slices.Contains(t.Visible(), name) {
			continue
		}
		if _, err := t.Kube.Typed.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return verdict.Refuse("namespace %s cannot be visited: %w", name, err)
		}
		t.addNamespace(namespace{name: name})
		if err := t.followPods(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
