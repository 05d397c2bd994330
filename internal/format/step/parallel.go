package step

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// Parallel runs branches at the same time. The first error ends the others.
type Parallel [][]Step

// read gives each branch the faults as they were before it, since the order between branches is not known.
func (p *Parallel) read(q sequence, n *yamlfile.Node) {
	before := maps.Clone(q.known)
	hadBaseline := *q.baseline
	changedBy := map[string]*yamlfile.Node{}
	for _, item := range n.Each() {
		branch := q
		branch.known = maps.Clone(before)
		branch.baseline = new(hadBaseline)
		*p = append(*p, branch.list(item))
		*q.baseline = *q.baseline || *branch.baseline
		for _, name := range slices.Sorted(maps.Keys(branch.known)) {
			if old, existed := before[name]; existed && old == branch.known[name] {
				continue
			}
			if other := changedBy[name]; other != nil {
				item.Errorf("this branch and the one on line %d both change the fault %s, in no known order", other.Line, yamlfile.Quote(name))
			}
			changedBy[name] = item
			q.known[name] = branch.known[name]
		}
	}
}

func (p *Parallel) String() string { return fmt.Sprintf("run %d branches at the same time", len(*p)) }

func (p *Parallel) lines() []string {
	lines := []string{"at the same time:"}
	for _, branch := range *p {
		inner := Lines(branch)
		if len(branch) > 1 {
			inner = append([]string{"in order:"}, Indent(inner)...)
		}
		lines = append(lines, Indent(inner)...)
	}
	return lines
}

func (p *Parallel) run(ctx context.Context, r turn) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, branch := range *p {
		group.Go(func() error { return r.take(ctx, branch) })
	}
	return group.Wait()
}
