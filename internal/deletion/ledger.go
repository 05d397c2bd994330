package deletion

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	informers "k8s.io/client-go/informers/core/v1"

	"github.com/treacle-test/treacle/internal/kube"
)

// Ledger remembers every claimed volume, because the place of its directory goes with its object.
type Ledger struct {
	mu      sync.Mutex
	volumes map[types.UID]*corev1.PersistentVolume
	stop    func()
}

// OpenLedger watches the cluster's volumes until it is closed.
func OpenLedger(ctx context.Context, c *kube.Client) (*Ledger, error) {
	l := &Ledger{volumes: map[types.UID]*corev1.PersistentVolume{}}
	var err error
	l.stop, err = kube.Watch(ctx, informers.NewPersistentVolumeInformer(c.Typed, 0, nil), func(v *corev1.PersistentVolume) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if known, seen := l.volumes[v.UID]; v.Spec.ClaimRef != nil && (!seen || known != nil) {
			l.volumes[v.UID] = v
		}
	})
	if err != nil {
		return nil, fmt.Errorf("watching volumes: %w", err)
	}
	return l, nil
}

// Close stops watching.
func (l *Ledger) Close() { l.stop() }

// Volumes lists the volumes, as last seen, whose claims are wanted.
func (l *Ledger) Volumes(wanted func(claim corev1.ObjectReference) bool) []*corev1.PersistentVolume {
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []*corev1.PersistentVolume
	for _, v := range l.volumes {
		if v != nil && wanted(*v.Spec.ClaimRef) {
			found = append(found, v)
		}
	}
	slices.SortFunc(found, func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// Settle takes volumes that have been judged off the ledger, for good.
func (l *Ledger) Settle(volumes []*corev1.PersistentVolume) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, v := range volumes {
		l.volumes[v.UID] = nil
	}
}

// Directory is where a local or hostPath volume keeps its files, or "".
func Directory(v *corev1.PersistentVolume) string {
	switch {
	case v.Spec.Local != nil:
		return v.Spec.Local.Path
	case v.Spec.HostPath != nil:
		return v.Spec.HostPath.Path
	}
	return ""
}
