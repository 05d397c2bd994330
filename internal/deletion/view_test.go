package deletion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/wait"
)

func (c *memoryCluster) count(verb, resource string) int {
	return len(slices.DeleteFunc(c.objects.Actions(), func(a clienttesting.Action) bool { return !a.Matches(verb, resource) }))
}

// failListing makes a kind unlistable for a while.
func (c *memoryCluster) failListing(resource string, span time.Duration) {
	end := time.Now().Add(span)
	c.objects.PrependReactor("list", resource, func(clienttesting.Action) (bool, runtime.Object, error) {
		return time.Now().Before(end), nil, apierrors.NewInternalError(errors.New("conversion webhook failed"))
	})
}

func operated(t *testing.T) *memoryCluster {
	return newMemoryCluster(t,
		object(t, "example.com/v1", "Database", "main", "", ""),
		object(t, "apps/v1", "Deployment", "operator", "", ""),
		object(t, "v1", "ConfigMap", "settings", "", ""),
	)
}

func TestWavesThatGoAtOnceTakeNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := operated(t)
		start := time.Now()
		survivors, err := deleteAll(t, Scope{Client: c.client(), Namespaces: []string{"ns"}})
		if got := c.changes(); got != "delete main, delete operator, delete settings" || time.Since(start) > 0 || len(survivors) > 0 || err != nil {
			t.Errorf("%q took %s: %v, %v", got, time.Since(start), survivors, err)
		}
	})
}

func TestAKindThatCannotBeListedStopsNoOtherDeletion(t *testing.T) {
	for span, want := range map[time.Duration]string{
		2 * time.Second:  "delete main, delete operator, delete settings",
		20 * time.Second: "delete operator, delete settings, delete main",
		time.Hour:        "delete operator, delete settings",
	} {
		synctest.Test(t, func(t *testing.T) {
			c := operated(t)
			c.failListing("databases", span)
			_, err := deleteAll(t, Scope{Client: c.client(), Namespaces: []string{"ns"}})
			if got := c.changes(); got != want {
				t.Errorf("unlistable for %s: got %q, want %q", span, got, want)
			}
			if named := strings.Contains(fmt.Sprint(err), "listing databases.example.com"); named != (span == time.Hour) || named != (err != nil) {
				t.Errorf("unlistable for %s: %v", span, err)
			}
		})
	}
}

func TestEveryWayToDeleteGoesOnWithoutAKindAndSaysSo(t *testing.T) {
	for name, do := range map[string]func(context.Context, Scope) error{
		"abandon": func(ctx context.Context, s Scope) error {
			_, err := s.Abandon(ctx, 30*time.Second)
			return err
		},
		"force": func(ctx context.Context, s Scope) error { return s.Force(ctx, 30*time.Second) },
		"these": func(ctx context.Context, s Scope) error {
			s, err := s.Listed(ctx)
			if err == nil {
				_, _, err = s.These(ctx, []kube.Object{object(t, "v1", "ConfigMap", "settings", "", "")})
			}
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := operated(t)
			c.failListing("databases", time.Hour)
			ctx, cancel := wait.Within(t.Context(), time.Minute)
			defer cancel()
			if err := do(ctx, Scope{Client: c.client(), Namespaces: []string{"ns"}}); !errors.Is(err, errUnlisted) || !strings.Contains(c.changes(), "delete settings") {
				t.Errorf("%s asked for %q: %v", name, c.changes(), err)
			}
		})
	}
}

func TestAKindThatNeverAnswersIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods := corev1.SchemeGroupVersion.WithResource("pods")
		v := &view{seen: listing{byKind: map[schema.GroupVersionResource][]kube.Object{}, unlisted: failures{}}, unlisted: failures{}}
		err := wait.Bounded(t.Context(), time.Minute, func(ctx context.Context) error {
			return v.read(ctx, []schema.GroupVersionResource{pods}, func(ctx context.Context, _ schema.GroupVersionResource) ([]kube.Object, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			})
		})
		if err != nil || v.blindness() == nil {
			t.Errorf("got %v, and the blindness %v", err, v.blindness())
		}
	})
}

func TestAVolumeIsWatchedAndNotListed(t *testing.T) {
	const provisioner = 20*time.Second + 7*time.Millisecond
	for name, c := range map[string]struct {
		watch    clienttesting.WatchReactionFunc
		mostGets int
		late     time.Duration
	}{
		"a watch": {func(clienttesting.Action) (bool, watch.Interface, error) { return false, nil, nil }, 4, 0},
		"a refused watch": {func(clienttesting.Action) (bool, watch.Interface, error) {
			return true, nil, errors.New("refused")
		}, 100, time.Second},
		"a watch that is cut": {func(clienttesting.Action) (bool, watch.Interface, error) { return true, watch.NewEmptyWatch(), nil }, 100, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newMemoryCluster(t, volume(t, "disk", "data", ""))
			cluster.objects.PrependWatchReactor("*", c.watch)
			time.AfterFunc(provisioner, func() { _ = cluster.objects.Tracker().Delete(volumeResource, "", "disk") })
			start := time.Now()
			survivors, err := deleteAll(t, Scope{Client: cluster.client(), Namespaces: []string{"ns"}})
			if late := time.Since(start) - provisioner; late < 0 || late > c.late || len(survivors) > 0 || err != nil {
				t.Errorf("%s: ended %s after the volume went: %v, %v", name, late, survivors, err)
			}
			if lists, gets := cluster.count("list", "persistentvolumes"), cluster.count("get", "persistentvolumes"); lists != 2 || gets > c.mostGets {
				t.Errorf("%s: %d listings and %d reads", name, lists, gets)
			}
		})
	}
}

func TestAVolumeThatStaysIsReportedAsItLastWas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newMemoryCluster(t, volume(t, "disk", "data", ""))
		time.AfterFunc(time.Second, func() {
			_ = c.objects.Tracker().Update(volumeResource, volume(t, "disk", "data", "labels: {state: later}").Unstructured, "")
		})
		survivors, err := deleteAll(t, Scope{Client: c.client(), Namespaces: []string{"ns"}})
		if len(survivors) != 1 || survivors[0].GetLabels()["state"] != "later" || err != nil {
			t.Errorf("got %v, %v", survivors, err)
		}
	})
}
