// Package existing_test uses a kind cluster as if it were anybody's: through a kubeconfig, as a
// ServiceAccount that has only the documented roles.
package existing_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbac "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site/existing"
	"github.com/treacle-test/treacle/internal/site/helperimage"
	"github.com/treacle-test/treacle/internal/site/node"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/version"
	"github.com/treacle-test/treacle/kindconfig"
)

var (
	admin *kube.Client
	nodes []node.Node // through the engine: only to prepare and to check

	image      = helperimage.Image{Version: version.String(), Architectures: []string{runtime.GOARCH}}
	otherImage = helperimage.Image{Version: "v0.0.1", Architectures: []string{runtime.GOARCH}}

	auditRoles = []string{"treacle-helper-pods", "treacle-helper-namespace", "treacle-audit"}
	testRoles  = []string{"treacle-helper-pods", "treacle-helper-namespace", "treacle-test", "treacle-workloads"}
)

func TestMain(m *testing.M) {
	ctx := context.Background()
	cluster, err := kindconfig.Start(ctx, ct.Shape())
	code := 0
	if err == nil {
		if err = prepare(ctx, cluster); err == nil {
			code = m.Run()
		}
		err = errors.Join(err, cluster.Close(ctx, code != 0))
	}
	if err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

func prepare(ctx context.Context, cluster *kindconfig.Cluster) (err error) {
	if admin, err = kube.Connect(cluster.Kubeconfig(), ""); err != nil {
		return err
	}
	if nodes, err = node.Kind(ctx, cluster); err != nil {
		return err
	}
	os.Setenv(existing.ImageVariable, image.Name())
	return errors.Join(ct.LoadHelper(ctx, image, nodes), ct.LoadHelper(ctx, otherImage, nodes))
}

func unique() string { return "existing-" + strings.ToLower(rand.Text()[:8]) }

// create makes an object as the administrator, for as long as the test lasts.
func create(t *testing.T, object client.Object) {
	t.Helper()
	insist.OK(t, admin.Objects.Create(t.Context(), object))
	t.Cleanup(func() { insist.OK(t, kube.IgnoreGone(admin.Objects.Delete(context.Background(), object))) })
}

// namespace makes one with a Pod Security level.
func namespace(t *testing.T, level string) string {
	t.Helper()
	name := unique()
	create(t, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": level}}})
	return name
}

// rules returns the rules of these documented roles.
func rules(t *testing.T, names ...string) []rbac.PolicyRule {
	t.Helper()
	var all []rbac.PolicyRule
	for document := range bytes.SplitSeq(ct.Must(os.ReadFile("../../../../docs/rbac.yaml"))(t), []byte("\n---\n")) {
		var role rbac.ClusterRole
		insist.OK(t, yaml.UnmarshalStrict(document, &role))
		if slices.Contains(names, role.Name) {
			all = append(all, role.Rules...)
		}
	}
	return all
}

// user is a ServiceAccount. Its kubeconfig's context is "test"; the current one has a token that is no good.
type user struct{ name, kubeconfig string }

func newUser(t *testing.T, rules []rbac.PolicyRule) user {
	t.Helper()
	u := user{unique(), filepath.Join(t.TempDir(), "kubeconfig")}
	create(t, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: u.name, Namespace: "default"}})
	u.grant(t, "", rules)
	token := ct.Must(admin.Typed.CoreV1().ServiceAccounts("default").CreateToken(t.Context(), u.name, &authentication.TokenRequest{}, metav1.CreateOptions{}))(t)
	insist.OK(t, clientcmd.WriteToFile(api.Config{
		Clusters:       map[string]*api.Cluster{"it": {Server: admin.Config.Host, CertificateAuthorityData: admin.Config.CAData}},
		AuthInfos:      map[string]*api.AuthInfo{"test": {Token: token.Status.Token}, "expired": {Token: "expired"}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "it", AuthInfo: "test", Namespace: "default"}, "other": {Cluster: "it", AuthInfo: "expired"}},
		CurrentContext: "other",
	}, u.kubeconfig))
	return u
}

// grant gives the user rules in one namespace, or in all.
func (u user) grant(t *testing.T, namespace string, rules []rbac.PolicyRule) {
	t.Helper()
	meta := metav1.ObjectMeta{Name: unique()}
	create(t, &rbac.ClusterRole{ObjectMeta: meta, Rules: rules})
	role := rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "ClusterRole", Name: meta.Name}
	subjects := []rbac.Subject{{Kind: "ServiceAccount", Name: u.name, Namespace: "default"}}
	if meta.Namespace = namespace; namespace == "" {
		create(t, &rbac.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects})
	} else {
		create(t, &rbac.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects})
	}
	// The API server authorizes from a cache.
	last := rules[len(rules)-1]
	resource, sub, _ := strings.Cut(last.Resources[0], "/")
	ct.Until(t, "the grant to take effect", func() bool {
		review := &authorization.SubjectAccessReview{Spec: authorization.SubjectAccessReviewSpec{
			User: "system:serviceaccount:default:" + u.name,
			ResourceAttributes: &authorization.ResourceAttributes{
				Namespace: namespace, Verb: last.Verbs[0], Group: last.APIGroups[0], Resource: resource, Subresource: sub,
			},
		}}
		insist.OK(t, admin.Objects.Create(t.Context(), review))
		return review.Status.Allowed
	})
}

func (u user) start(t *testing.T, options ...framework.ExistingOption) (*framework.Cluster, error) {
	return start(t, framework.Existing(u.kubeconfig, "test", options...))
}

func start(t *testing.T, provider framework.Provider) (*framework.Cluster, error) {
	cluster, err := framework.Start(t.Context(), t.Name(), provider, framework.Out(t.TempDir()), ct.WrapScratch)
	if err == nil {
		t.Cleanup(func() { closeCluster(t, cluster) })
	}
	return cluster, err
}

func closeCluster(t *testing.T, cluster *framework.Cluster) {
	t.Helper()
	if _, err := cluster.Close(t.Context()); err != nil {
		t.Errorf("closing the cluster: %v", err)
	}
}

func fixture(t *testing.T, cluster *framework.Cluster, options ...framework.Option) *framework.Fixture {
	t.Helper()
	f := ct.Must(cluster.NewFixture(t.Context(), t.Name(), options...))(t)
	t.Cleanup(func() { _ = f.Close(t.Context()) })
	return f
}

func helperPods(t *testing.T, namespace string) []corev1.Pod {
	t.Helper()
	return ct.Must(admin.Typed.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: existing.Label}))(t).Items
}
