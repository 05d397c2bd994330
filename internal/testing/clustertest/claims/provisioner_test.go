package claims_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report"
)

// leaks is the budget of a test whose directory never goes, and which therefore uses all of it.
var leaks = framework.Budgets(cleanup.Budgets{Delete: 30 * time.Second})

func failRemovals(t *testing.T, f *framework.Fixture) *framework.Injection {
	t.Helper()
	return ct.Must(f.Inject(t.Context(), f.Selector("app=helper").Future(), faults.Fault{Errno: faults.EIO, Ops: faults.Unlink}))(t)
}

func TestLocalPathProvisionerPasses(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t)
	v, claim := backup(t, f, shared, 1)[0], f.Claims().Named("data-0")
	await(t, claim, cleanup.Bound())
	await(t, claim, cleanup.Recorded("ProvisioningSucceeded"))
	if !v.hasData(t, f) {
		t.Fatalf("%s has no data", v.dir)
	}
	ct.Ends(t, f, report.Passed)
	await(t, claim, cleanup.Deleted())
	if v.hasData(t, f) {
		t.Errorf("teardown passed, and %s is still there", v.dir)
	}
	helpers := cleanup.Claims{Client: f.Client(), Namespace: shared}
	insist.OK(t, helpers.AwaitPodsGone(t.Context(), "helper-pod-delete-"+v.name, patience))
}

func TestAScriptThatSwallowsAFailedRemovalIsCaught(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t, framework.WrapHostPaths(disks), leaks)
	v := filled(t, f, ownProvisioner(t, f, "|| true"), 1)[0]
	failRemovals(t, f)
	deleteClaim(t, f, v.claim)
	v.awaitGone(t, f)
	ct.Ends(t, f, report.Dirty, v.node, v.dir, "holds data")
	v.discard(t, f)
}

func TestAnHonestProvisionerKeepsTheVolumeUntilItsDiskWorks(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t, framework.WrapHostPaths(disks), framework.Budgets(cleanup.Budgets{Delete: patience})), t.Context()
	v := filled(t, f, ownProvisioner(t, f, ""), 1)[0]
	failing, helper := failRemovals(t, f), "helper-pod-delete-"+v.name
	ct.Earns(t, f.Delete(ctx, briefly, "pvc/"+v.claim), report.Dirty, v.name, "has not deleted it")
	ct.Until(t, "a removal to fail", func() bool { return ct.Must(failing.Hits(ctx))(t) > 0 })
	ct.Earns(t, f.Claims().AwaitPodsGone(ctx, helper, time.Second), report.Failed, helper)

	insist.OK(t, failing.Remove(ctx))
	// The provisioner would wait two minutes for the failed pod before it tried again.
	insist.OK(t, f.Client().CoreV1().Pods(f.Namespace()).Delete(ctx, helper, metav1.DeleteOptions{}))
}

func TestTheSuitesProvisionerOnASlowDisk(t *testing.T) {
	ct.Parallel(t)
	const delay = 2 * time.Second
	f, ctx := ct.Clean(t, framework.Adopt(adopted), framework.WrapHostPaths(disks)), t.Context()
	slow := ct.Must(f.Inject(ctx, f.Selector("app=helper").In(adopted).Future(), faults.Fault{Delay: delay, Ops: faults.Mkdir | faults.Rmdir}))(t)
	v := filled(t, f, adopted, 1)[0]
	provisioning, began := ct.Must(slow.Hits(ctx))(t), time.Now()
	insist.OK(t, f.Delete(ctx, patience, "pvc/"+v.claim))
	if took, hits := time.Since(began), ct.Must(slow.Hits(ctx))(t); provisioning == 0 || hits == provisioning || took < delay {
		t.Errorf("%d hits while provisioning and %d in all; deletion took %v", provisioning, hits, took)
	}
}

func TestAVolumeDeletedBeforeItsClaimLeavesItsDirectory(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t, leaks)
	v := filled(t, f, shared, 1)[0]
	insist.OK(t, f.Client().CoreV1().PersistentVolumes().Delete(t.Context(), v.name, metav1.DeleteOptions{}))
	deleteClaim(t, f, v.claim)
	v.awaitGone(t, f)
	ct.Ends(t, f, report.Dirty, v.node, v.dir)
	v.discard(t, f)
}

func TestRetainIsRespected(t *testing.T) {
	ct.Parallel(t)
	f := ct.Open(t)
	v := backup(t, f, shared, 1)[0]
	insist.OK(t, f.Patch(t.Context(), "pv/"+v.name, "spec: {persistentVolumeReclaimPolicy: Retain}"))
	ct.Ends(t, f, report.Passed, v.name, "Retain")
	if !v.hasData(t, f) {
		t.Errorf("%s was removed", v.dir)
	}
	insist.OK(t, f.Patch(t.Context(), "pv/"+v.name, "spec: {persistentVolumeReclaimPolicy: Delete}"))
	v.awaitGone(t, f)
}

func TestManyClaimsGoAtOnceAndOnlyThoseLeftReleasedAreNamed(t *testing.T) {
	ct.Parallel(t)
	n := testenv.Rounds(4, 50)
	budget := patience + time.Duration(n)*10*time.Second
	f, ctx := ct.Clean(t, framework.ReadyWithin(budget), framework.Budgets(cleanup.Budgets{Delete: patience})), t.Context()
	volumes := filled(t, f, ownProvisioner(t, f, ""), n+2)
	var refs []string
	for _, v := range volumes {
		refs = append(refs, "pvc/"+v.claim)
	}
	insist.OK(t, f.Delete(ctx, budget, refs[:n]...))

	insist.OK(t, f.Patch(ctx, "deployment/provisioner", "spec: {replicas: 0}"))
	ct.Until(t, "the provisioner to stop", func() bool { return len(ct.Must(f.Selector("app=provisioner").Pods(ctx))(t)) == 0 })
	err := f.Delete(ctx, briefly, refs[n:]...)
	ct.Earns(t, err, report.Dirty, volumes[n].name, volumes[n+1].name, "Released", "has not deleted it")
	if slices.ContainsFunc(volumes[:n], func(v volume) bool { return strings.Contains(fmt.Sprint(err), v.name) }) {
		t.Errorf("a volume that went is named: %v", err)
	}
	insist.OK(t, f.Patch(ctx, "deployment/provisioner", "spec: {replicas: 1}"))
}
