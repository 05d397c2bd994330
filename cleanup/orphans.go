package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Retention declares which claims are meant to outlive a scale-down. The zero value keeps none.
type Retention struct {
	// Ordinals keep their claims: 0, say, so that a set scaled to nothing still has its data.
	Ordinals []int
	// Policy accepts every claim if the set's own whenScaled policy is Retain. It has to be asked
	// for because Retain is also what the API server fills in when nobody chose.
	Policy bool
}

// An Orphan is a set's claim for an ordinal that the set no longer has.
type Orphan struct {
	ClaimState
	Owner    string // the set's name
	Kind     string // the set's kind; empty stands for StatefulSet
	Template string
	Ordinal  int
}

// String names the claim, its owner and its ordinal, and gives its state.
func (o Orphan) String() string {
	return fmt.Sprintf("ordinal %d of %s %s, claim %s", o.Ordinal, cmp.Or(o.Kind, statefulSetKind), o.Owner, o.ClaimState)
}

// Orphans lists the claims of a set that lie outside its desired ordinals and that keep does not cover, by
// ordinal and then name. A claim that is Terminating is still listed.
//
// name is that of a StatefulSet, or "kind/name" for anything else that has a scale subresource. If such a set
// names its claims NAME-N or NAME-N-SUFFIX, its numbers may have gaps: it keeps as many as it has replicas, and
// first those that a pod is using.
func (c Claims) Orphans(ctx context.Context, name string, keep Retention) ([]Orphan, error) {
	set, others, err := c.findSet(ctx, name)
	if err != nil || keep.Policy && !set.deletesClaims {
		return nil, err
	}
	claims, err := c.Client.CoreV1().PersistentVolumeClaims(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the claims of namespace %s: %w", c.Namespace, err)
	}
	around, err := c.surroundings(ctx)
	if err != nil {
		return nil, err
	}
	orphans := set.surplus(claims.Items, others, around, keep)
	for _, claim := range claims.Items {
		template, ordinal, ok := set.claimOrdinal(claim.Name)
		if !ok || set.hasOrdinal(ordinal) || slices.Contains(keep.Ordinals, ordinal) ||
			slices.ContainsFunc(others, func(other claimSet) bool { return other.hasBetterTitle(set, claim) }) {
			continue
		}
		orphans = append(orphans, Orphan{ClaimState: around.state(claim.Name, &claim), Owner: set.name, Kind: set.kind, Template: template, Ordinal: ordinal})
	}
	slices.SortFunc(orphans, func(a, b Orphan) int { return cmp.Or(a.Ordinal-b.Ordinal, cmp.Compare(a.Name, b.Name)) })
	return orphans, nil
}

// AwaitOrphans waits until a set's [Claims.Orphans] are exactly the named claims, or none.
// If within passes first, the error wraps [ErrUnmet].
func (c Claims) AwaitOrphans(ctx context.Context, set string, keep Retention, within time.Duration, names ...string) error {
	owner := set
	if !strings.Contains(set, "/") {
		owner = statefulSetKind + " " + set
	}
	what := owner + " to have no orphans"
	if len(names) > 0 {
		what = fmt.Sprintf("the orphans of %s to be exactly %s", owner, strings.Join(names, ", "))
	}
	want := slices.Compact(slices.Sorted(slices.Values(names)))
	return awaitState(ctx, within, what, func(ctx context.Context) (bool, string, error) {
		orphans, err := c.Orphans(ctx, set, keep)
		got, saw := []string{}, strconv.Itoa(len(orphans))
		for _, o := range orphans {
			got, saw = append(got, o.Name), saw+"\n  "+o.String()
		}
		slices.Sort(got)
		return slices.Equal(got, want), saw, err
	})
}
