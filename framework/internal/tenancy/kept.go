package tenancy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
)

// A tenancy can stay in the cluster after its run, for a later run to take up. Its own namespace then has the label
// keptKey, whose value stands for the suite, and holds a ConfigMap that says what the tenant owns.
const (
	keptKey  = "treacle.test/kept"
	keptName = "treacle-kept"
)

// Kept is the account of a tenancy that stays.
type Kept struct {
	// Digests stand for what was deployed, in order.
	Digests    []string
	Namespaces []keptNamespace
	Foreign    []types.UID
	Objects    []Stamp
}

type keptNamespace struct {
	Name   string
	UID    types.UID
	Tenure tenure
}

// A Stamp is what an object was like just after it was deployed.
type Stamp struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	UID             types.UID
	Ready           bool
	// Fields has a digest of the fields that each manager had set. Whoever changes or removes one takes it from its manager.
	// So an edit shows here, and what a controller merely adds, such as a webhook's certificate, does not.
	Fields map[string]string
}

func stampOf(o kube.Object) Stamp {
	s := Stamp{Resource: o.Resource, Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), Fields: map[string]string{}}
	if rule := readiness[o.Resource.GroupResource().String()]; rule != nil {
		missing, err := rule(o)
		s.Ready = missing == "" && err == nil
	}
	for _, entry := range o.GetManagedFields() {
		if entry.Subresource == "" && entry.FieldsV1 != nil {
			s.Fields[entry.Manager+" "+string(entry.Operation)] = fmt.Sprintf("%.8x", sha256.Sum256(entry.FieldsV1.GetRawBytes()))
		}
	}
	return s
}

// change says how an object is no longer as it was stamped. The zero Object is one that has gone.
func (s Stamp) change(o kube.Object) string {
	name := s.Resource.Resource + "/" + s.Name
	if o.Unstructured == nil || o.GetDeletionTimestamp() != nil {
		return name + " has been deleted"
	}
	now := stampOf(o)
	for manager, fields := range s.Fields {
		if now.Fields[manager] != fields {
			return name + " has been edited"
		}
	}
	if s.Ready && !now.Ready {
		return name + " is not ready"
	}
	return ""
}

// current reads the stamped objects, and gives the zero Object for each that has gone.
func (t *Tenancy) current(ctx context.Context, stamps []Stamp) ([]kube.Object, error) {
	objects, err := parallel.Map(stamps, func(s Stamp) (kube.Object, error) {
		o, err := t.Kube.Get(ctx, s.Resource, s.Namespace, s.Name)
		if err != nil || o.GetUID() != s.UID {
			return kube.Object{}, kube.IgnoreGone(err)
		}
		return o, nil
	})
	return objects, parallel.First(err)
}

// Stamps describes the deployed objects as they are now.
func (t *Tenancy) Stamps(ctx context.Context) ([]Stamp, error) {
	var stamps []Stamp
	t.mu.Lock()
	for _, o := range t.deployed {
		stamps = append(stamps, stampOf(o))
	}
	t.mu.Unlock()
	objects, err := t.current(ctx, stamps)
	stamps = nil
	for _, o := range objects {
		if o.Unstructured != nil { // A hook, for one, has gone again.
			stamps = append(stamps, stampOf(o))
		}
	}
	return stamps, err
}

func suiteLabel(suite string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(suite))) }

// Keep leaves the tenancy in the cluster, in place of [Tenancy.Leave].
func (t *Tenancy) Keep(ctx context.Context, suite string, digests []string, stamps []Stamp) error {
	kept := Kept{Digests: digests, Objects: stamps}
	t.mu.Lock()
	kept.Foreign = slices.Collect(maps.Keys(t.foreign))
	for _, n := range t.namespaces {
		kept.Namespaces = append(kept.Namespaces, keptNamespace{n.name, n.uid, n.tenure})
	}
	t.mu.Unlock()
	account, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	api := t.Kube.Typed.CoreV1()
	note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: keptName}, Data: map[string]string{keptName: string(account)}}
	if _, err := api.ConfigMaps(t.ID).Create(ctx, note, metav1.CreateOptions{}); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q},"annotations":{%q:""}}}`, keptKey, suiteLabel(suite), heartbeatKey)
	_, err = api.Namespaces().Patch(ctx, t.ID, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// TakeKept claims a tenancy that an earlier run has kept, and returns its id, or "" if there is none. It prefers
// the suite's own. Another suite's will do, since that may hold the very objects that this one is about to deploy.
func TakeKept(ctx context.Context, client *kube.Client, suite string) (string, error) {
	api := client.Typed.CoreV1().Namespaces()
	list, err := api.List(ctx, metav1.ListOptions{LabelSelector: keptKey})
	if err != nil {
		return "", err
	}
	var candidates []corev1.Namespace
	for _, n := range list.Items {
		switch {
		case n.DeletionTimestamp != nil || n.Annotations[kube.OwnerKey] != n.Name:
		case n.Labels[keptKey] == suiteLabel(suite):
			candidates = slices.Insert(candidates, 0, n)
		default:
			candidates = append(candidates, n)
		}
	}
	for _, n := range candidates {
		delete(n.Labels, keptKey)
		n.Annotations[heartbeatKey] = now()
		if _, err := api.Update(ctx, &n, metav1.UpdateOptions{}); !apierrors.IsConflict(err) { // A conflict is another run that came first.
			return n.Name, err
		}
	}
	return "", nil
}

// Resume is [Tenancy.Open] for a tenancy whose id came from [TakeKept]. It also says what has changed since, if anything.
func (t *Tenancy) Resume(ctx context.Context) (kept Kept, change string, err error) {
	api := t.Kube.Typed.CoreV1()
	own, err := api.Namespaces().Get(ctx, t.ID, metav1.GetOptions{})
	if err != nil {
		return kept, "", err
	}
	t.born = own.CreationTimestamp.Time
	t.addNamespace(namespace{name: t.ID, uid: own.UID, tenure: created})
	t.beat()
	note, err := api.ConfigMaps(t.ID).Get(ctx, keptName, metav1.GetOptions{})
	if err == nil {
		err = errors.Join(json.Unmarshal([]byte(note.Data[keptName]), &kept), api.ConfigMaps(t.ID).Delete(ctx, keptName, metav1.DeleteOptions{}))
	}
	if err != nil {
		return kept, "", fmt.Errorf("reading the account of the set-up that was kept in namespace %s: %w", t.ID, err)
	}
	for _, n := range slices.DeleteFunc(kept.Namespaces, func(n keptNamespace) bool { return n.Name == t.ID }) {
		live, err := api.Namespaces().Get(ctx, n.Name, metav1.GetOptions{})
		switch {
		case kube.IgnoreGone(err) != nil:
			return kept, "", err
		case err != nil || live.DeletionTimestamp != nil || n.Tenure == created && live.UID != n.UID:
			change = "namespace " + n.Name + " has been deleted"
		default:
			t.addNamespace(namespace{name: n.Name, uid: n.UID, tenure: n.Tenure})
		}
	}
	objects, err := t.current(ctx, kept.Objects)
	if err != nil {
		return kept, "", err
	}
	t.mu.Lock()
	for _, uid := range kept.Foreign {
		t.foreign[uid] = true
		t.family.Exclude([]kube.Object{kube.Named(namespaceResource, "", uid)})
	}
	for i, o := range objects {
		if change == "" {
			change = kept.Objects[i].change(o)
		}
		// A test may have taken an object over while the tenant was away.
		if o.Unstructured != nil && slices.Contains([]string{"", t.ID}, o.GetAnnotations()[kube.OwnerKey]) {
			t.record.Secrets.Learn(o.Object)
			t.family.Add(o)
			t.deployed = append(t.deployed, o)
		}
	}
	t.mu.Unlock()
	return kept, change, parallel.Each(t.Visible(), func(name string) error { return t.enter(ctx, name) })
}
