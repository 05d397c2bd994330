package claims_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// resize is the test's controller, since local-path cannot resize. It does to the API what a real resizer
// does, and touches no disk.
func resize(t *testing.T, f *framework.Fixture, name string) {
	t.Helper()
	claims := f.Client().CoreV1().PersistentVolumeClaims(f.Namespace())
	claim := ct.Must(claims.Get(t.Context(), name, metav1.GetOptions{}))(t)
	capacity := `{"capacity": {"storage": "` + claim.Spec.Resources.Requests.Storage().String() + `"}}`
	insist.OK(t, f.Patch(t.Context(), "pv/"+claim.Spec.VolumeName, "spec: "+capacity))
	ct.Must(claims.Patch(t.Context(), name, types.MergePatchType, []byte(`{"status": `+capacity+`}`), metav1.PatchOptions{}, "status"))(t)
}

func TestAClaimIsBoundResizedAndLost(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t), t.Context()
	name, claim := f.Namespace(), f.Claims().Named("data")
	deploy(t, f, `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s},
 provisioner: treacle.test/none, allowVolumeExpansion: true, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {storageClassName: %[1]s, volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`, name)
	ct.Earns(t, claim.Await(ctx, cleanup.Bound(), time.Second), report.Failed, "Pending, volume "+name)
	deploy(t, f, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce],
 capacity: {storage: 1Mi}, hostPath: {path: %[2]s/%[1]s}, claimRef: {namespace: %[1]s, name: data}}}`, name, disks)
	await(t, claim, cleanup.Bound())

	grown := cleanup.Capacity(resource.MustParse("2Mi"))
	insist.OK(t, f.Patch(ctx, "pvc/data", "spec: {resources: {requests: {storage: 2Mi}}}"))
	ct.Earns(t, claim.Await(ctx, grown, time.Second), report.Failed, "capacity 1Mi of 2Mi requested")
	resize(t, f, "data")
	await(t, claim, grown)

	ct.Earns(t, claim.Await(ctx, cleanup.Lost(), 0), report.Failed, "Bound")
	insist.OK(t, f.Client().CoreV1().PersistentVolumes().Delete(ctx, name, metav1.DeleteOptions{}))
	insist.OK(t, f.Patch(ctx, "pv/"+name, dropFinalizers))
	await(t, claim, cleanup.Lost())
	await(t, claim, cleanup.Recorded("ClaimLost"))
}

func TestAGuardFailsAtOnceThoughTheClaimComesBack(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t)
	ctx, claim := f.Context(t.Context()), f.Claims().Named("data")
	ct.Must(f.NeverDeleted(ctx, "data"))(t)
	deploy(t, f, claimYAML, "data", shared)
	first := ct.Must(claim.State(ctx))(t).Object
	deleteClaim(t, f, "data")
	ct.Earns(t, f.WaitFor(t.Context(), "pod/none", "Ready", patience), report.Failed, "claim data", "was deleted")
	if <-ctx.Done(); !errors.Is(context.Cause(ctx), cleanup.ErrUnmet) {
		t.Errorf("the context ended with %v", context.Cause(ctx))
	}

	await(t, claim, cleanup.Deleted())
	again := first.DeepCopy()
	again.ObjectMeta = metav1.ObjectMeta{Name: "data"}
	ct.Must(f.Client().CoreV1().PersistentVolumeClaims(f.Namespace()).Create(t.Context(), again, metav1.CreateOptions{}))(t)
	await(t, claim, cleanup.Deleted())
	ct.Ends(t, f, report.Failed, string(first.UID))
}

func TestAGuardOnAMisspeltClaimFails(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t)
	_, err := f.NeverDeleted(t.Context(), "kube-system/data")
	ct.Earns(t, err, report.Refused, "not the fixture's")
	ct.Must(f.NeverDeleted(t.Context(), "dtaa"))(t)
	ct.Ends(t, f, report.Failed, "dtaa guarded nothing")
}
