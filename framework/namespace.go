package framework

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/node"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Ownership is kept in the cluster, since several processes can share one. An owner counts as alive
// while its own namespace has a recent heartbeat, so a killed run blocks nobody for long.
const (
	ownerKey     = "treacle.test/owner"   // on what a fixture or suite made outside its namespaces
	adopterKey   = "treacle.test/adopter" // on a namespace that a fixture has alone
	heartbeatKey = "treacle.test/heartbeat"

	heartbeatEvery = 15 * time.Second
	presumedDead   = 90 * time.Second
	adoptBudget    = 10 * time.Minute
)

var namespaceResource = corev1.SchemeGroupVersion.WithResource("namespaces")

// namespace is one that a fixture can see.
type namespace struct {
	name    string
	uid     types.UID
	owned   bool // whatever appears in it is the fixture's; otherwise only what the fixture deployed
	created bool
}

func (f *Fixture) namespacesWhere(keep func(namespace) bool) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var names []string
	for _, n := range f.namespaces {
		if keep(n) {
			names = append(names, n.name)
		}
	}
	return names
}

func (f *Fixture) visible() []string { return f.namespacesWhere(func(namespace) bool { return true }) }
func (f *Fixture) owned() []string {
	return f.namespacesWhere(func(n namespace) bool { return n.owned })
}

func (f *Fixture) addNamespace(n namespace) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.namespaces = append(f.namespaces, n)
}

// scope is what the fixture owns now.
func (f *Fixture) scope() deletion.Scope {
	scope := deletion.Scope{Client: f.kube, Namespaces: f.owned()}
	f.mu.Lock()
	defer f.mu.Unlock()
	scope.Foreign, scope.Blamed = maps.Clone(f.foreign), maps.Clone(f.blamed)
	for _, o := range f.deployed {
		if !slices.Contains(scope.Namespaces, o.GetNamespace()) {
			scope.Deployed = append(scope.Deployed, o)
		}
	}
	return scope
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func (f *Fixture) makeNamespace(ctx context.Context) error {
	if err := f.createNamespace(ctx, f.id); err != nil {
		return fmt.Errorf("creating the fixture's namespace: %w", err)
	}
	f.work.Go(func() {
		beat := time.NewTicker(heartbeatEvery)
		defer beat.Stop()
		for {
			select {
			case <-f.life.Done():
				return
			case <-beat.C:
				_ = f.annotate(f.life, f.id, heartbeatKey, `"`+now()+`"`) // the next beat makes up for it
			}
		}
	})
	return f.enter(ctx, f.id)
}

func (f *Fixture) createNamespace(ctx context.Context, name string) error {
	annotations := map[string]string{ownerKey: f.id, heartbeatKey: now()}
	if !f.shared {
		annotations[adopterKey] = f.id
	}
	// Not cut short: a namespace that was made but not noted would never be deleted.
	ctx, cancel := kube.Within(context.WithoutCancel(ctx), writeBudget)
	defer cancel()
	made, err := f.kube.Typed.CoreV1().Namespaces().Create(ctx,
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}}, metav1.CreateOptions{})
	if err == nil {
		f.addNamespace(namespace{name: name, uid: made.UID, owned: true, created: true})
	}
	return inputError(err)
}

// annotate sets an annotation of a namespace to a JSON value.
func (f *Fixture) annotate(ctx context.Context, name, key, value string) error {
	patch := fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, value)
	_, err := f.kube.Typed.CoreV1().Namespaces().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// alive reports whether the fixture or suite with this id is still at work.
func (f *Fixture) alive(ctx context.Context, id string) (bool, error) {
	if id == "" {
		return false, nil
	}
	own, err := f.kube.Typed.CoreV1().Namespaces().Get(ctx, id, metav1.GetOptions{})
	if err != nil {
		return false, kube.IgnoreGone(err)
	}
	beat, _ := time.Parse(time.RFC3339, own.Annotations[heartbeatKey])
	return own.DeletionTimestamp == nil && time.Since(beat) < presumedDead, nil
}

// adopt takes namespaces in order of name, so that two fixtures cannot wait for each other.
func (f *Fixture) adopt(ctx context.Context, names []string) error {
	f.adoptMu.Lock()
	defer f.adoptMu.Unlock()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if slices.Contains(f.visible(), name) {
			continue
		}
		err := kube.Await(ctx, adoptBudget, "namespace "+name, func(ctx context.Context) (string, error) { return f.take(ctx, name) })
		if err == nil {
			err = f.enter(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take makes one attempt at a namespace, and says what is in the way.
func (f *Fixture) take(ctx context.Context, name string) (string, error) {
	api := f.kube.Typed.CoreV1().Namespaces()
	existing, err := api.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		if err = f.createNamespace(ctx, name); apierrors.IsAlreadyExists(err) {
			return "another test has just made it", nil
		}
		return "", err
	}
	switch {
	case err != nil:
		return "", inputError(err)
	case existing.DeletionTimestamp != nil:
		return "it is still being deleted", nil
	case f.shared:
		f.addNamespace(namespace{name: name})
		return "", nil
	}
	adopter := existing.Annotations[adopterKey]
	if taken, err := f.alive(ctx, adopter); taken || err != nil {
		return "the fixture " + adopter + " has it", err
	}
	// The baseline comes first: without one, teardown would take everything here for the test's own.
	before, err := deletion.Scope{Client: f.kube, Namespaces: []string{name}, Foreign: map[types.UID]bool{}}.Objects(ctx)
	if err != nil {
		return "", err
	}
	metav1.SetMetaDataAnnotation(&existing.ObjectMeta, adopterKey, f.id)
	if _, err := api.Update(ctx, existing, metav1.UpdateOptions{}); apierrors.IsConflict(err) {
		return "another test has just taken it", nil
	} else if err != nil {
		return "", err
	}
	f.mu.Lock()
	for _, o := range before {
		f.foreign[o.GetUID()] = true
	}
	f.mu.Unlock()
	f.addNamespace(namespace{name: name, owned: true})
	return "", f.forgiveTraces(ctx, before)
}

// enter starts to wrap and follow the pods of a namespace.
func (f *Fixture) enter(ctx context.Context, name string) error {
	if !f.shared {
		err := parallel.Each(f.wrappedNodes(), func(n string) error {
			helper, err := f.helper(ctx, n)
			if err != nil {
				return err
			}
			return node.Do(ctx, helper, "Mark", name)
		})
		if err != nil {
			return err
		}
	}
	if err := f.followPods(ctx, name); err != nil {
		return err
	}
	// A bare pod is refused until this exists.
	return verdict.Recast(report.Broken, kube.Await(ctx, time.Minute, "the default ServiceAccount of "+name, func(ctx context.Context) (string, error) {
		_, err := f.kube.Typed.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return "not there; is the controller manager running?", nil
		}
		return "", err
	}))
}

// leaveNamespaces deletes those that the fixture made and gives the others back. Its own goes last, as
// the sign that it is alive. Nobody waits here: even an empty namespace takes five seconds to go.
func (f *Fixture) leaveNamespaces(ctx context.Context) (deleted []kube.Object, err error) {
	f.mu.Lock()
	namespaces := slices.Clone(f.namespaces)
	f.mu.Unlock()
	for _, n := range slices.Backward(namespaces) {
		var failure error
		if n.created {
			options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(n.uid))}
			failure = f.kube.Typed.CoreV1().Namespaces().Delete(ctx, n.name, options)
			deleted = append(deleted, kube.Named(namespaceResource, n.name, n.uid))
		} else if n.owned {
			failure = f.annotate(ctx, n.name, adopterKey, "null")
		}
		if failure = kube.IgnoreGone(failure); failure != nil {
			err = fmt.Errorf("leaving namespace %s: %w", n.name, failure)
		}
	}
	return deleted, err
}
