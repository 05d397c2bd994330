package deletion

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/report"
)

// Explain says why an object is still there: its state, its finalizers, who holds it, and its last
// events. It changes nothing. Of the namespaces that tests have, it looks for a culprit only in own.
func Explain(ctx context.Context, c *kube.Client, s Survivor, own []string) report.Finding {
	finding := describe(s.Object)
	why := []string{state(s.Object)}
	if s.Refusal != nil {
		why = append(why, "its deletion was refused: "+s.Refusal.Error())
	}
	if s.Returns {
		why = append(why, "a controller makes it again whenever it is deleted")
	}
	if s.Is("pods") {
		why = append(why, fmt.Sprintf("grace period %ds", s.Number("spec", "terminationGracePeriodSeconds")))
		why = append(why, nodeTrouble(ctx, c, finding.Node)...)
	}
	if s.Is("persistentvolumes") {
		if claim := ClaimOf(s.Object).Name; claim != "" {
			why = append(why, "its claim was "+claim)
		}
		if by := s.GetAnnotations()["pv.kubernetes.io/provisioned-by"]; by != "" {
			why = append(why, "provisioner "+by+" has not deleted it")
		}
	}
	if s.Is("namespaces") {
		why = append(why, namespaceObstacles(s.Object)...)
	}
	why = append(why, experimentState(s.Object)...)
	if s.GetDeletionTimestamp() != nil {
		why = append(why, finalizers(ctx, c, s.Object, own)...)
	}
	finding.Evidence = c.LastEvents(ctx, s, 3)
	if n := len(finding.Evidence); n > 0 {
		why = append(why, "last event: "+finding.Evidence[n-1])
	}
	finding.Detail = strings.Join(why, ", ")
	return finding
}

func describe(o kube.Object) report.Finding {
	finding := report.Finding{Kind: "object", Name: o.GetKind() + "/" + o.GetName(), Namespace: o.GetNamespace(), Owner: tools[o.Resource.Group]}
	switch {
	case o.Is("pods"):
		finding.Kind, finding.Name, finding.Node = "pod", o.GetName(), o.Text("spec", "nodeName")
	case o.Is("persistentvolumeclaims"):
		finding.Kind, finding.Name = "claim", o.GetName()
	case o.Is("persistentvolumes"):
		finding.Kind, finding.Name = "volume", o.GetName()
	}
	return finding
}

func state(o kube.Object) string {
	phase := o.Text("status", "phase")
	deadline := o.GetDeletionTimestamp()
	if deadline == nil {
		if phase == "" {
			return "still there"
		}
		return phase
	}
	// The timestamp is the end of the grace period.
	since := deadline.Add(-time.Duration(o.Number("metadata", "deletionGracePeriodSeconds")) * time.Second)
	text := fmt.Sprintf("Terminating for %s", time.Since(since).Round(time.Second))
	if phase != "" && phase != "Terminating" {
		text += " (" + phase + ")"
	}
	return text
}

func nodeTrouble(ctx context.Context, c *kube.Client, name string) []string {
	node, err := c.Typed.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return []string{"its node is not ready: " + condition.Message}
		}
	}
	return nil
}

func finalizers(ctx context.Context, c *kube.Client, o kube.Object, own []string) []string {
	var why []string
	foreign, unheld := false, false
	for _, name := range o.GetFinalizers() {
		text := "finalizer " + name
		switch name {
		case "kubernetes.io/pvc-protection":
			holders := mountedBy(ctx, c, o)
			text, unheld = text+holders, holders == ""
		case "kubernetes.io/pv-protection", metav1.FinalizerDeleteDependents:
		default:
			foreign = true
			if manager := setBy(o, name); manager != "" {
				text += " (set by " + manager + ")"
			}
		}
		why = append(why, text)
	}
	if !foreign && !unheld {
		return why
	}
	// A dry run passes through admission, so it meets whatever would stop the controller.
	if err := dropFinalizers(ctx, c, o, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}); err != nil {
		return append(why, "which nobody can remove: "+err.Error())
	}
	if !foreign {
		return why
	}
	if down := controllersDown(ctx, c, own); len(down) > 0 {
		return append(why, "which no controller has removed; with no ready pod: "+strings.Join(down, " and "))
	}
	return append(why, "which no controller has removed; is its controller running?")
}

func mountedBy(ctx context.Context, c *kube.Client, claim kube.Object) string {
	pods, err := c.Typed.CoreV1().Pods(claim.GetNamespace()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ""
	}
	text := ""
	for _, pod := range pods.Items {
		if slices.Contains(kube.Claims(&pod), claim.GetName()) {
			text += fmt.Sprintf(", mounted by pod %s (%s)", pod.Name, kube.Phase(&pod))
		}
	}
	return text
}

// setBy names the client that added a finalizer.
func setBy(o kube.Object, finalizer string) string {
	for _, entry := range o.GetManagedFields() {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.String(), `v:\"`+finalizer+`\"`) {
			return entry.Manager
		}
	}
	return ""
}

// controllersDown lists a few Deployments that have no ready pod: the likely owners of a finalizer. Those of
// other tests are left out, since they are often down on purpose.
func controllersDown(ctx context.Context, c *kube.Client, own []string) []string {
	namespaces, err := c.Typed.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	deployments, err := c.Typed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	// An owner's id is the name of its own namespace.
	another := func(o metav1.Object) bool {
		owner := cmp.Or(o.GetAnnotations()[kube.AdopterKey], o.GetAnnotations()[kube.OwnerKey])
		return owner != "" && !slices.Contains(own, owner)
	}
	theirs := map[string]bool{}
	for _, n := range namespaces.Items {
		theirs[n.Name] = another(&n) && !slices.Contains(own, n.Name)
	}
	var down []string
	for _, d := range deployments.Items {
		if d.Status.ReadyReplicas == 0 && !theirs[d.Namespace] && !another(&d) {
			down = append(down, "deployment "+d.Namespace+"/"+d.Name)
		}
	}
	return down[:min(len(down), 3)]
}
