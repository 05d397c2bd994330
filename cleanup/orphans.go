package cleanup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/treacle-test/treacle/internal/verdict"
)

// Retention declares which claims are meant to outlive a scale-down. The zero value keeps none.
type Retention struct {
	// Ordinals keep their claims: 0, say, so that a set scaled to nothing still has its data.
	Ordinals []int
	// Policy accepts every claim if the set's own whenScaled policy is Retain. It has to be asked
	// for because Retain is also what the API server fills in when nobody chose.
	Policy bool
}

// An Orphan is a StatefulSet's claim for an ordinal that the set no longer has.
type Orphan struct {
	ClaimState
	Owner    string // the StatefulSet
	Template string
	Ordinal  int
}

// String names the claim, its owner and its ordinal, and gives its state.
func (o Orphan) String() string {
	return fmt.Sprintf("ordinal %d of StatefulSet %s, claim %s", o.Ordinal, o.Owner, o.ClaimState)
}

// Orphans lists the claims of a StatefulSet that lie outside its desired ordinals and that keep
// does not cover, by ordinal and then name. A claim that is Terminating is still listed.
func (c Claims) Orphans(ctx context.Context, statefulSet string, keep Retention) ([]Orphan, error) {
	sets, err := c.Client.AppsV1().StatefulSets(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the StatefulSets of namespace %s: %w", c.Namespace, err)
	}
	at := slices.IndexFunc(sets.Items, func(s appsv1.StatefulSet) bool { return s.Name == statefulSet })
	if at < 0 {
		return nil, verdict.Refuse("namespace %s has no StatefulSet %s: its claims are known by its templates, so look before deleting it", c.Namespace, statefulSet)
	}
	set := sets.Items[at]
	others := slices.Delete(sets.Items, at, at+1)
	if policy := set.Spec.PersistentVolumeClaimRetentionPolicy; keep.Policy &&
		(policy == nil || policy.WhenScaled != appsv1.DeletePersistentVolumeClaimRetentionPolicyType) {
		return nil, nil
	}
	claims, err := c.Client.CoreV1().PersistentVolumeClaims(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the claims of namespace %s: %w", c.Namespace, err)
	}
	around, err := c.surroundings(ctx)
	if err != nil {
		return nil, err
	}
	var orphans []Orphan
	for _, claim := range claims.Items {
		template, ordinal, ok := claimOrdinal(set, claim.Name)
		if !ok || hasOrdinal(set, ordinal) || slices.Contains(keep.Ordinals, ordinal) ||
			slices.ContainsFunc(others, func(other appsv1.StatefulSet) bool { return hasBetterTitle(other, set, claim) }) {
			continue
		}
		orphans = append(orphans, Orphan{around.state(claim.Name, &claim), set.Name, template, ordinal})
	}
	slices.SortFunc(orphans, func(a, b Orphan) int { return cmp.Or(a.Ordinal-b.Ordinal, cmp.Compare(a.Name, b.Name)) })
	return orphans, nil
}

// AwaitOrphans waits until a StatefulSet's orphans are exactly the named claims, or none.
// If within passes first, the error wraps [ErrUnmet].
func (c Claims) AwaitOrphans(ctx context.Context, statefulSet string, keep Retention, within time.Duration, names ...string) error {
	what := fmt.Sprintf("StatefulSet %s to have no orphans", statefulSet)
	if len(names) > 0 {
		what = fmt.Sprintf("the orphans of StatefulSet %s to be exactly %s", statefulSet, strings.Join(names, ", "))
	}
	want := slices.Compact(slices.Sorted(slices.Values(names)))
	return awaitState(ctx, within, what, func(ctx context.Context) (bool, string, error) {
		orphans, err := c.Orphans(ctx, statefulSet, keep)
		got, saw := []string{}, strconv.Itoa(len(orphans))
		for _, o := range orphans {
			got, saw = append(got, o.Name), saw+"\n  "+o.String()
		}
		slices.Sort(got)
		return slices.Equal(got, want), saw, err
	})
}

// claimOrdinal reads a name of the form TEMPLATE-SET-ORDINAL.
func claimOrdinal(set appsv1.StatefulSet, claim string) (template string, ordinal int, ok bool) {
	for _, t := range set.Spec.VolumeClaimTemplates {
		suffix, found := strings.CutPrefix(claim, t.Name+"-"+set.Name+"-")
		if n, err := strconv.Atoi(suffix); found && err == nil && n >= 0 && strconv.Itoa(n) == suffix {
			return t.Name, n, true
		}
	}
	return "", 0, false
}

func hasOrdinal(set appsv1.StatefulSet, ordinal int) bool {
	start, replicas := 0, 1
	if set.Spec.Ordinals != nil {
		start = int(set.Spec.Ordinals.Start)
	}
	if set.Spec.Replicas != nil {
		replicas = int(*set.Spec.Replicas)
	}
	return ordinal >= start && ordinal < start+replicas
}

// hasBetterTitle settles a name that fits two sets: data-old-db-0 is template data of old-db as
// well as template data-old of db. The controller labels a claim with its set's selector.
func hasBetterTitle(other, set appsv1.StatefulSet, claim corev1.PersistentVolumeClaim) bool {
	labelledBy := func(s appsv1.StatefulSet) bool {
		return s.Spec.Selector != nil && labels.SelectorFromSet(s.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels))
	}
	_, ordinal, fits := claimOrdinal(other, claim.Name)
	return fits && (hasOrdinal(other, ordinal) || labelledBy(other) && !labelledBy(set))
}
