package tenancy

import (
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/framework/internal/record"
)

func TestAPodThatStillPullsALoadedImageIsNamedBesideTheVerdict(t *testing.T) {
	r := new(record.Run).New("test", record.Config{Progress: io.Discard})
	home := &Tenancy{record: r, config: Config{Images: func() map[string]string { return map[string]string{"operator:dev": "id"} }}}
	for name, c := range map[string]corev1.Container{
		"puller": {Image: "docker.io/library/operator:dev", ImagePullPolicy: corev1.PullAlways},
		"local":  {Image: "operator:dev", ImagePullPolicy: corev1.PullIfNotPresent},
		"other":  {Image: "operator:1", ImagePullPolicy: corev1.PullAlways},
	} {
		home.notePulls(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: corev1.PodSpec{Containers: []corev1.Container{c}}})
	}
	if got := r.Snapshot().Unchecked; len(got) != 1 || !strings.Contains(got[0], "Pod puller pulls docker.io/library/operator:dev") {
		t.Errorf("the caveats are %q", got)
	}
}
