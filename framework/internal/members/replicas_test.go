package members

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
)

func TestAMemberThatAnOperatorIsReplacingIsWaitedFor(t *testing.T) {
	owners := []metav1.OwnerReference{{APIVersion: "a.example/v1", Kind: "Herd", Name: "db", Controller: new(true)}}
	named := func(names string) map[string]member {
		all := map[string]member{}
		for name := range strings.FieldsSeq(names) {
			all[name] = member{pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}}}
		}
		return all
	}
	earlier := named("db-1 db-2")
	for _, c := range []struct {
		living, want string
		wanted       int
	}{{"db-1", "db-1 db-2", 2}, {"db-1 db-3", "db-1 db-3", 2}, {"db-1", "db-1", 1}, {"", "", 0}} {
		found := named(c.living)
		expectReplacements(found, earlier, kube.ControllerOf(earlier["db-1"].pod), c.wanted)
		if got := strings.Join(slices.Sorted(maps.Keys(found)), " "); got != c.want {
			t.Errorf("with %q alive and %d wanted: got %q, want %q", c.living, c.wanted, got, c.want)
		}
	}
}
