package existing_test

import (
	"testing"

	"github.com/treacle-test/treacle/internal/site/existing"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

func TestWrongImagesAreRefused(t *testing.T) {
	ct.Parallel(t)
	u, helpers := newUser(t, rules(t, "treacle-audit")), namespace(t, "privileged")
	u.grant(t, helpers, rules(t, "treacle-helper-pods"))
	for name, phrase := range map[string]string{
		otherImage.Name():                  "is of Treacle v0.0.1, and this is Treacle " + image.Version,
		"localhost/treacle-helper:missing": "cannot get the helper's image",
		"busybox:1.37":                     "does not run as the helper's image",
	} {
		config := existing.Config{Kubeconfig: u.kubeconfig, Context: "test", Image: name, Namespace: helpers}
		cluster := ct.Must(existing.Open(t.Context(), config, existing.Audit))(t)
		insist.OK(t, cluster.Enter(t.Context()))
		_, err := cluster.Host(t.Context(), nodes[0].Name())
		ct.Earns(t, err, report.Refused, name, phrase, "treacle image --helper")
		insist.OK(t, cluster.Close(t.Context()))
	}
	if pods := helperPods(t, helpers); len(pods) > 0 {
		t.Errorf("pod %s is left", pods[0].Name)
	}
}
