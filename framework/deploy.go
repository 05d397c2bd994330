package framework

import (
	"cmp"
	"context"
	"strings"

	"github.com/treacle-test/treacle/framework/internal/choice"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/manifest"
)

// Deployed is the result of a deployment.
type Deployed struct{ home *tenancy.Tenancy }

// StatefulSet is [Fixture.StatefulSet].
func (d *Deployed) StatefulSet(name string) Target {
	return Target{choice.Target{Home: d.home, Set: name}}
}

// OwnedBy is [Fixture.OwnedBy].
func (d *Deployed) OwnedBy(ref string) Target {
	return Target{choice.Target{Home: d.home, Owner: cmp.Or(strings.TrimSpace(ref), "/")}} // An empty owner would mean every pod.
}

// Pod is [Fixture.Pod].
func (d *Deployed) Pod(name string) Target {
	return Target{choice.Target{Home: d.home, Pod: name}}
}

// Selector is [Fixture.Selector].
func (d *Deployed) Selector(selector string) Target {
	return Target{choice.Target{Home: d.home, Selector: selector}}
}

// Deploy applies the manifests in files and directories, and waits until they are ready. Applying an
// object again changes it.
//
// An object with no namespace goes into the fixture's. Any other that is named is adopted as by [Adopt], unless
// it exists on a cluster that the run did not create: there, only what is deployed and its descendants are the fixture's.
// An object that exists and is not the fixture's is refused.
func (f *Fixture) Deploy(ctx context.Context, paths ...string) (*Deployed, error) {
	return f.DeployFrom(ctx, Files(paths...))
}

// DeployFrom is [Fixture.Deploy] for any source. A chart waits for the sources before it, and those after it wait for the chart.
func (f *Fixture) DeployFrom(ctx context.Context, sources ...Source) (*Deployed, error) {
	if err := f.home.Deploy(ctx, manifestSources(sources)); err != nil {
		return nil, err
	}
	return &Deployed{f.home}, nil
}

func manifestSources(sources []Source) []manifest.Source {
	all := make([]manifest.Source, len(sources))
	for i, source := range sources {
		all[i] = manifest.Source(source)
	}
	return all
}
