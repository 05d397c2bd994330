package cleanup

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// claimSerial reads a name of the form SET-SERIAL or SET-SERIAL-SUFFIX, which operators that make their own pods use.
func (s claimSet) claimSerial(claim string) (serial int, suffix string, ok bool) {
	rest, ok := strings.CutPrefix(claim, s.name+"-")
	number, suffix, _ := strings.Cut(rest, "-")
	serial, err := strconv.Atoi(number)
	return serial, suffix, ok && err == nil && strconv.Itoa(serial) == number && s.anyTemplate()
}

// surplus lists the orphans among the claims that have serials. A serial is not reused, so it says nothing by itself:
// the set keeps the serials that are in use, and then the lowest of the others, whose pods may be about to return.
func (s claimSet) surplus(claims []corev1.PersistentVolumeClaim, others []claimSet, around claimSurroundings, keep Retention) []Orphan {
	var orphans []Orphan
	inUse := map[int]bool{}
	for _, claim := range claims {
		serial, suffix, ok := s.claimSerial(claim.Name)
		_, _, hasOrdinal := s.claimOrdinal(claim.Name)
		if !ok || hasOrdinal || slices.ContainsFunc(others, func(other claimSet) bool { return other.hasBetterSerial(s, claim) }) {
			continue
		}
		state := around.state(claim.Name, &claim)
		inUse[serial] = inUse[serial] || slices.ContainsFunc(state.Holders, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
		orphans = append(orphans, Orphan{ClaimState: state, Owner: s.name, Kind: s.kind, Template: suffix, Ordinal: serial})
	}
	serials := slices.Sorted(maps.Keys(inUse))
	used := slices.DeleteFunc(slices.Clone(serials), func(serial int) bool { return !inUse[serial] })
	unused := slices.DeleteFunc(serials, func(serial int) bool { return inUse[serial] })
	kept := slices.Concat(used, unused)[:min(len(inUse), s.replicas)]
	return slices.DeleteFunc(orphans, func(o Orphan) bool {
		return slices.Contains(kept, o.Ordinal) || slices.Contains(keep.Ordinals, o.Ordinal)
	})
}

// hasBetterSerial settles a name that fits two sets: db-2-1 is serial 1 of db-2 as well as serial 2 of db.
func (s claimSet) hasBetterSerial(rival claimSet, claim corev1.PersistentVolumeClaim) bool {
	if owner := metav1.GetControllerOf(&claim); owner != nil {
		return owner.Kind == s.kind && owner.Name == s.name
	}
	_, _, hasSerial := s.claimSerial(claim.Name)
	_, _, hasOrdinal := s.claimOrdinal(claim.Name)
	return hasOrdinal || hasSerial && len(s.name) > len(rival.name)
}
