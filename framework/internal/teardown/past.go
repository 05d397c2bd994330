package teardown

import (
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/internal/deletion"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/site/node"
	"github.com/treacle-test/treacle/internal/wait"
)

// Past is what a suite's last look needs to know of the fixtures that have ended. It is safe for concurrent use.
type Past struct {
	mu         sync.Mutex
	fixtures   map[string]bool
	namespaces []kube.Object // These were asked to go.
	reported   map[string]bool
}

// NewPast returns that of a suite in which no fixture has ended.
func NewPast() *Past { return &Past{fixtures: map[string]bool{}, reported: map[string]bool{}} }

func (past *Past) add(id string, deleted []kube.Object, known map[string]bool) {
	past.mu.Lock()
	defer past.mu.Unlock()
	past.fixtures[id] = true
	past.namespaces = append(past.namespaces, deleted...)
	maps.Copy(past.reported, known)
}

// LastLook finds what fixtures do not wait for, and what appeared after their verdicts.
func (past *Past) LastLook(ctx context.Context, own *record.Record, d Directories, budgets cleanup.Budgets) {
	past.mu.Lock()
	defer past.mu.Unlock()
	own.Stage(ctx, "namespaces", budgets.Delete, func(timed context.Context) error {
		scope := deletion.Scope{Client: d.Site.Kube, Foreign: map[types.UID]bool{}, Deployed: past.namespaces}
		ours := func(claim corev1.ObjectReference) bool {
			return slices.ContainsFunc(past.namespaces, func(o kube.Object) bool { return o.GetName() == claim.Namespace })
		}
		survivors, err := scope.All(timed)
		looking, cancel := wait.Within(ctx, budgets.Look)
		defer cancel()
		survivors = slices.DeleteFunc(survivors, func(s deletion.Survivor) bool {
			slow := deletion.AwaitsOnlyKubernetes(looking, d.Site.Kube, s.Object)
			if slow {
				own.WarnUnchecked("%s is empty, but Kubernetes had not removed it after %s", s.Object, budgets.Delete)
			}
			return slow
		})
		own.Findings(explain(ctx, d.Site.Kube, survivors, nil)...)
		if err != nil || len(survivors) > 0 {
			return err
		}
		return d.check(ctx, timed, own, d.Site.Ledger.Volumes(ours))
	})
	own.Stage(ctx, "last look", budgets.Look, func(ctx context.Context) error {
		return parallel.Each(d.Site.Installed(), func(h *node.Host) error {
			h, err := d.Site.Host(ctx, h.Name()) // its pod may have been lost
			if err != nil {
				return err
			}
			result, err := h.Scan(ctx, residue.Request{Everything: true})
			if err != nil {
				d.Site.Abandon(h)
			}
			// Others may be at work on a borrowed cluster, and may have borrowed ours.
			result.Traces = slices.DeleteFunc(result.Traces, func(t residue.Trace) bool {
				ours := past.fixtures[t.Fixture] || past.fixtures[t.Namespace]
				others := d.Site.Borrowed || t.Owner == residue.Treacle && t.State == residue.Live
				return past.reported[h.Name()+t.Key()] || !ours && others
			})
			if d.Site.Borrowed {
				result.Blind = nil // each fixture has looked at its own
			}
			own.Scanned(h.Name(), result)
			return err
		})
	})
}
