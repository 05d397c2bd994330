package deletion

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/treacle-test/treacle/internal/kube"
)

// remake plays a controller that replaces an object as soon as it is deleted, for as long as the controller is alive.
// A name that ends like a generated one gets a new ending each time.
func (c *memoryCluster) remake(o kube.Object, alive func() bool) {
	made := 0
	c.objects.PrependReactor("delete", o.Resource.Resource, func(a clienttesting.Action) (bool, runtime.Object, error) {
		if err := c.objects.Tracker().Delete(o.Resource, "ns", a.(clienttesting.DeleteAction).GetName()); err != nil || !alive() {
			return true, nil, err
		}
		made++
		next := o.DeepCopy()
		next.SetUID(types.UID(fmt.Sprint(o.GetName(), made)))
		next.SetName(strings.Replace(o.GetName(), "-xxxxx", "-xxxx"+string("bcdfg"[made%5]), 1))
		return true, nil, c.objects.Tracker().Add(next)
	})
}

func TestAnObjectThatKeepsReturning(t *testing.T) {
	binding := object(t, "authorization.openshift.io/v1", "RoleBinding", "image-pullers", "", "")
	for name, c := range map[string]struct {
		object     kube.Object
		temporary  []string
		byOperator bool // The test's own operator makes it.
		left       string
		survives   bool
	}{
		"a custom kind":             {binding, []string{"ns"}, false, "image-pullers", false},
		"a new name each time":      {object(t, "v1", "Secret", "pull-xxxxx", "finalizers: [openshift.io/legacy-token]", ""), []string{"ns"}, false, "pull-xxxxf", false},
		"the test's own doing":      {binding, nil, true, "", false},
		"in a namespace that stays": {binding, nil, false, "image-pullers", true},
		"a claim is never excused":  {object(t, "v1", "PersistentVolumeClaim", "data", "", ""), []string{"ns"}, false, "data operator", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			operator := object(t, "apps/v1", "Deployment", "operator", "", "")
			cluster := newMemoryCluster(t, c.object, operator)
			cluster.remake(c.object, func() bool {
				_, err := cluster.objects.Tracker().Get(operator.Resource, "ns", "operator")
				return err == nil || !c.byOperator
			})
			survivors, err := deleteAll(t, Scope{Client: cluster.client(), Namespaces: []string{"ns"}, Temporary: c.temporary})
			if (len(survivors) == 1) != c.survives || err != nil {
				t.Fatalf("%s: got %v, %v", name, survivors, err)
			}
			if left, err := Contents(t.Context(), cluster.client(), "ns"); names(left) != c.left || err != nil {
				t.Errorf("%s: the namespace holds %q, %v", name, names(left), err)
			}
			for _, s := range survivors {
				if why := Explain(t.Context(), cluster.client(), s, nil).Detail; !strings.Contains(why, "makes it again") {
					t.Errorf("%s: the explanation is %q", name, why)
				}
			}
		})
	}
}
