package claims_test

import (
	"testing"

	"github.com/treacle-test/treacle/cleanup"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func TestACompletedPodHoldsAClaim(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t), t.Context()
	claim := f.Claims().Named(backup(t, f, shared, 1)[0].claim)
	ct.Earns(t, f.Delete(ctx, briefly, "pvc/data-0"), report.Dirty, "kubernetes.io/pvc-protection", "mounted by pod backup (Completed)")
	ct.Earns(t, claim.Await(ctx, cleanup.Deleted(), 0), report.Failed, "Terminating", "pod backup")
	insist.OK(t, f.Delete(ctx, patience, "pod/backup"))
	await(t, claim, cleanup.Deleted())
}

const (
	addFinalizer   = "metadata: {finalizers: [example.com/snapshot]}"
	dropFinalizers = "[{op: remove, path: /metadata/finalizers}]"
)

func TestAMissingControllerHoldsAClaim(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t), t.Context()
	deploy(t, f, claimYAML+`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: snapshotter}, spec: {replicas: 0, selector: {matchLabels: {app: s}},
 template: {metadata: {labels: {app: s}}, spec: {containers: [{name: s, image: "busybox:1.37"}]}}}}`, "data", shared)
	insist.OK(t, f.Patch(ctx, "pvc/data", addFinalizer))
	ct.Earns(t, f.Delete(ctx, briefly, "pvc/data"), report.Dirty, "example.com/snapshot", "no controller has removed", f.Namespace()+"/snapshotter")
	insist.OK(t, f.Patch(ctx, "pvc/data", dropFinalizers))
}

func TestADeadWebhookHoldsAClaim(t *testing.T) {
	ct.Parallel(t)
	f, ctx := ct.Clean(t), t.Context()
	deploy(t, f, claimYAML, "data", shared)
	deploy(t, f, `
{apiVersion: v1, kind: Service, metadata: {name: dead}, spec: {selector: {app: dead}, ports: [{port: 443}]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: dead.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 1
    clientConfig: {service: {namespace: %[1]s, name: dead}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims]}]`, f.Namespace())
	ct.Until(t, "the webhook to be called", func() bool { return f.Patch(ctx, "pvc/data", "metadata: {labels: {a: b}}") != nil })
	ct.Earns(t, f.Delete(ctx, briefly, "pvc/data"), report.Dirty, "kubernetes.io/pvc-protection", "dead.example.com")
	insist.OK(t, f.Delete(ctx, patience, "validatingwebhookconfiguration/"+f.Namespace()))
}
