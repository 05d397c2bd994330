package lineage

import (
	"context"
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/internal/kube"
)

// ownedBy takes "GROUP KIND NAME".
func ownedBy(text string) []metav1.OwnerReference {
	w := strings.Fields(text)
	return []metav1.OwnerReference{{APIVersion: w[0] + "/v1", Kind: w[1], Name: w[2], UID: types.UID(text)}}
}

func TestOwnersAreFollowedUpwards(t *testing.T) {
	g := NewWithT(t)
	const herd = "a.example Herd main"
	above := map[string]string{"set": herd, "init": herd, "loop": "apps StatefulSet loop"}
	var failure error
	l := &Lineage{read: func(_ context.Context, _ schema.GroupKind, _, name string) (kube.Object, bool, error) {
		if above[name] == "" || failure != nil {
			return kube.Object{}, false, failure
		}
		o := kube.Object{Unstructured: &unstructured.Unstructured{}}
		o.SetOwnerReferences(ownedBy(above[name]))
		return o, true, nil
	}}
	var pods []*corev1.Pod
	for _, owner := range []string{herd, "apps StatefulSet set", "batch Job init", "apps StatefulSet loop", "b.example Herd main", "a.example Herd other"} {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{OwnerReferences: ownedBy(owner)}})
	}
	kind := schema.GroupKind{Group: "a.example", Kind: "Herd"}
	g.Expect(l.Of(t.Context(), pods, kind, "main")).To(Equal(pods[:2]))
	g.Expect(l.Of(t.Context(), pods, job, "init")).To(Equal(pods[2:3]))

	failure = errors.New("no answer")
	g.Expect(l.Of(t.Context(), pods[:2], kind, "main")).To(HaveLen(2), "what has been read is remembered")
	g.Expect(l.Of(t.Context(), pods, kind, "main")).Error().To(MatchError(failure))
}
