package tenancy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// installed is a release that teardown has to uninstall.
type installed struct {
	*manifest.Release
	after int // how many objects had been deployed when it was first installed
}

// Install installs or upgrades a release. Its hooks run as under a plain `helm install`, before its objects are
// ready, since a store's hook is often what makes them so.
func (t *Tenancy) Install(ctx context.Context, release *manifest.Release) error {
	start := time.Now()
	h := &host{Tenancy: t, release: release}
	revision, err := release.Install(ctx, h)
	upgraded := err == nil && t.noteRelease(release)
	if err == nil && release.Wait {
		err = t.awaitReady(ctx, h.awaited)
	}
	if err != nil {
		return t.blameRelease(release, err)
	}
	if !upgraded {
		t.record.Event(report.EventDeploy, "installed the chart %s as release %s in %s", release.Chart, release.Name, record.Since(start))
	} else {
		t.record.Event(report.EventDeploy, "upgraded release %s to revision %d, of the chart %s, in %s", release.Name, revision, release.Chart, record.Since(start))
	}
	return nil
}

// blameRelease also masks the error, since Helm and the API server both quote values.
func (t *Tenancy) blameRelease(release *manifest.Release, err error) error {
	err = fmt.Errorf("release %s of the chart %s: %w", release.Name, release.Chart, err)
	if masked := t.Hide(err.Error()); masked != err.Error() {
		return verdict.With(verdict.Of(err), errors.New(masked))
	}
	return err
}

// noteRelease reports whether an earlier revision was installed.
func (t *Tenancy) noteRelease(release *manifest.Release) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.releases, func(r installed) bool { return r.Name == release.Name }); i >= 0 {
		t.releases[i].Release = release
		return true
	}
	t.releases = append(t.releases, installed{release, len(t.deployed)})
	return false
}

// HasReleases reports whether any release is still to be uninstalled.
func (t *Tenancy) HasReleases() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.releases) > 0
}

// UninstallLatest deletes what was deployed after the latest release, which may need that release's controllers
// in order to go, and then uninstalls it. It stops at objects that outlive ctx, and returns them.
func (t *Tenancy) UninstallLatest(ctx context.Context) ([]deletion.Survivor, error) {
	t.mu.Lock()
	latest := t.releases[len(t.releases)-1]
	later := slices.DeleteFunc(slices.Clone(t.deployed[latest.after:]), func(o kube.Object) bool {
		return slices.ContainsFunc(t.releases, func(r installed) bool { return r.Name == t.releaseOf[o.GetUID()] })
	})
	t.releases = t.releases[:len(t.releases)-1]
	t.mu.Unlock()

	if len(later) > 0 {
		if survivors, err := t.scopeOf(later).All(ctx); err != nil || len(survivors) > 0 {
			return survivors, err
		}
	}
	start := time.Now()
	h := &host{Tenancy: t, release: latest.Release}
	err := latest.Uninstall(ctx, h)
	switch {
	case len(h.survivors) > 0:
		return h.survivors, nil
	case err != nil:
		return nil, t.blameRelease(latest.Release, err)
	}
	t.record.Event(report.EventDelete, "uninstalled release %s in %s", latest.Name, record.Since(start))
	return nil, nil
}

// scopeOf is some of the tenant's objects, with what they own and the claims of their StatefulSets.
func (t *Tenancy) scopeOf(objects []kube.Object) deletion.Scope {
	scope := t.Scope()
	scope.Shared = slices.Concat(scope.Namespaces, scope.Shared)
	scope.Namespaces = nil
	scope.Deployed = objects
	scope.Family = deletion.NewFamily(t.Kube, t.ID)
	for uid := range scope.Foreign {
		scope.Family.Exclude([]kube.Object{kube.Named(claimResource.WithVersion("v1"), "", uid)})
	}
	for _, o := range objects {
		scope.Family.Add(o)
	}
	return scope
}

// objectsOf lists all that a release has applied, in any revision or hook.
func (t *Tenancy) objectsOf(release string) []kube.Object {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.deployed), func(o kube.Object) bool { return t.releaseOf[o.GetUID()] != release })
}

// mayTake refuses an object that another release of the tenant has, as Helm does.
func (t *Tenancy) mayTake(release string, uid types.UID) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other := t.releaseOf[uid]; other != "" && other != release {
		return verdict.Refuse("it belongs to release %s; give each release's objects names of their own", other)
	}
	return nil
}
