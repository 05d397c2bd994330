package step

import "context"

// Apply applies manifests, and does not wait for them.
type Apply []Deployable

func (a Apply) String() string { return "apply " + Join(a) }

func (a Apply) run(ctx context.Context, r turn) error {
	sources := r.sources(a)
	for i := range sources {
		sources[i] = sources[i].NoWait()
	}
	_, err := r.f.DeployFrom(ctx, sources...)
	return err
}
