package pulls

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// MendedKey is an annotation of the pods that the admission policy has changed.
const MendedKey = "treacle.test/uses-loaded-image"

// The kinds of an admission policy and its binding. Their versions v1beta1 and v1 have the same fields.
var (
	PolicyKind  = schema.GroupKind{Group: admissionv1.GroupName, Kind: "MutatingAdmissionPolicy"}
	BindingKind = schema.GroupKind{Group: admissionv1.GroupName, Kind: "MutatingAdmissionPolicyBinding"}
)

// Policy does for each new pod of some namespaces what Mend does for a manifest. The API server runs it, so it reaches
// the pods that an operator makes. It cannot keep a pod from being made.
func (l Loaded) Policy(name string, namespaces []string) *admissionv1.MutatingAdmissionPolicy {
	quoted := make([]string, len(l))
	for i, image := range l {
		quoted[i] = strconv.Quote(image)
	}
	pulls := fmt.Sprintf(`c.imagePullPolicy == "Always" && c.image in [%s]`, strings.Join(quoted, ", "))
	// A JSON patch goes by position. Merging by name could reorder the init containers, and refuses a repeated variable.
	patches := []string{fmt.Sprintf(`has(object.metadata.annotations) ? [JSONPatch{op: "add", path: "/metadata/annotations/%s", value: "true"}] : `+
		`[JSONPatch{op: "add", path: "/metadata/annotations", value: {%q: "true"}}]`, strings.ReplaceAll(MendedKey, "/", "~1"), MendedKey)}
	var conditions []string
	for _, list := range []string{"containers", "initContainers"} {
		conditions = append(conditions, fmt.Sprintf(`has(object.spec.%[1]s) && object.spec.%[1]s.exists(c, %s)`, list, pulls))
		patches = append(patches, fmt.Sprintf(`!has(object.spec.%[1]s) ? [] : object.spec.%[1]s.transformList(i, c, %s, `+
			`JSONPatch{op: "replace", path: "/spec/%[1]s/" + string(i) + "/imagePullPolicy", value: "IfNotPresent"})`, list, pulls))
	}
	policy := &admissionv1.MutatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: admissionv1.MutatingAdmissionPolicySpec{
		FailurePolicy:      new(admissionv1.Ignore),
		ReinvocationPolicy: admissionv1.IfNeededReinvocationPolicy, // for the containers that a webhook adds
		MatchConditions:    []admissionv1.MatchCondition{{Name: "pulls-a-loaded-image", Expression: strings.Join(conditions, " || ")}},
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: namespaces},
			}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}}},
		},
	}}
	for _, patch := range patches {
		policy.Spec.Mutations = append(policy.Spec.Mutations, admissionv1.Mutation{PatchType: admissionv1.PatchTypeJSONPatch, JSONPatch: &admissionv1.JSONPatch{Expression: patch}})
	}
	return policy
}

// Binding puts the policy of the same name in force.
func Binding(name string) *admissionv1.MutatingAdmissionPolicyBinding {
	return &admissionv1.MutatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: name},
	}
}

// Probe is a pod that would pull every loaded image. A dry run of it shows whether the policy is in force yet.
func (l Loaded) Probe() *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "treacle-probe-"}}
	for i, image := range l {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: "c" + strconv.Itoa(i), Image: image, ImagePullPolicy: corev1.PullAlways})
	}
	return pod
}
