package deletion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
)

// listing is the last seen objects, of the test and of its neighbours.
type listing struct {
	byKind   map[schema.GroupVersionResource][]kube.Object
	silent   error // says which API groups did not answer, if any
	unlisted failures
}

func (l listing) all() []kube.Object { return slices.Concat(slices.Collect(maps.Values(l.byKind))...) }

type lister func(context.Context, schema.GroupVersionResource) ([]kube.Object, error)

// fill lists some kinds. One that fails keeps its old objects, and is noted in unlisted. Only the end of ctx is an error.
func (l listing) fill(ctx context.Context, kinds []schema.GroupVersionResource, list lister) error {
	type outcome struct {
		objects []kube.Object
		err     error
	}
	outcomes, err := parallel.Map(kinds, func(kind schema.GroupVersionResource) (outcome, error) {
		objects, err := list(ctx, kind)
		return outcome{objects, err}, err
	})
	if err != nil && ctx.Err() != nil {
		return parallel.First(err)
	}
	for i, kind := range kinds {
		if outcomes[i].err != nil {
			l.unlisted[kind] = outcomes[i].err
			continue
		}
		l.byKind[kind] = outcomes[i].objects
		delete(l.unlisted, kind)
	}
	return nil
}

// failures says why each of some kinds could not be listed.
type failures map[schema.GroupVersionResource]error

var errUnlisted = errors.New("Treacle cannot prove that the test leaves nothing") //nolint:staticcheck // it begins with a name

func (f failures) err() error {
	if len(f) == 0 {
		return nil
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(f)), func(a, b schema.GroupVersionResource) int { return strings.Compare(a.String(), b.String()) })
	if len(f) > 1 {
		return fmt.Errorf("%w, because %d kinds cannot be listed; the first: %w", errUnlisted, len(f), f[first])
	}
	return fmt.Errorf("%w, because a kind cannot be listed: %w", errUnlisted, f[first])
}
