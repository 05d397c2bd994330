package cleanup_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/cleanup"
)

func TestOrphansOfASetOfAnotherKind(t *testing.T) {
	var claims []string
	for name := range strings.FieldsSeq("log-main-0 log-main-1 log-main-3 log-old-main-5 log-main-03 log-domain-4 data-typed-1 data-typed-2 other-typed-9 pg-1 pg-1-wal pg-2 pg-2-wal pg-4 pg-4-wal pg-5 pg-9-1 pg-backup") {
		claims = append(claims, fmt.Sprintf(`{"metadata": {"name": %q}}`, name))
	}
	const ledgers = "/apis/a.example/v1/namespaces/ns/ledgers"
	answers := map[string]string{
		"/api":               `{"versions": []}`,
		"/apis":              `{"groups": [{"name": "a.example", "versions": [{"groupVersion": "a.example/v1", "version": "v1"}]}]}`,
		"/apis/a.example/v1": `{"groupVersion": "a.example/v1", "resources": [{"name": "ledgers", "kind": "Ledger", "namespaced": true, "verbs": ["list", "delete"]}]}`,
		ledgers: `{"apiVersion": "a.example/v1", "kind": "LedgerList", "items": [
			{"metadata": {"name": "main"}, "spec": {"size": 2}}, {"metadata": {"name": "old-main"}}, {"metadata": {"name": "fixed"}},
			{"metadata": {"name": "pg"}}, {"metadata": {"name": "pg-9"}},
			{"metadata": {"name": "typed"}, "spec": {"ordinals": {"start": 1}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}]}`,
		ledgers + "/main/scale":                        `{"spec": {"replicas": 2}}`,
		ledgers + "/old-main/scale":                    `{"spec": {}}`,
		ledgers + "/pg/scale":                          `{"spec": {"replicas": 2}}`,
		"/api/v1/namespaces/ns/pods":                   `{"items": [{"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "pg-4"}}]}}]}`,
		ledgers + "/typed/scale":                       `{"spec": {"replicas": 1}}`,
		"/api/v1/namespaces/ns/persistentvolumeclaims": `{"items": [` + strings.Join(claims, ",") + `]}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch answer, known := answers[r.URL.Path]; {
		case known:
			fmt.Fprint(w, answer)
		case strings.HasSuffix(r.URL.Path, "/scale"):
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, "{}")
		}
	}))
	defer server.Close()
	in := cleanup.Claims{Client: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}), Namespace: "ns"}
	for set, want := range map[string]string{
		"ledger/main":             "[log-main-3]",
		"ledger/old-main":         "[log-old-main-5]",
		"ledgers.a.example/typed": "[data-typed-2]",
		"ledger/pg":               "[pg-2 pg-2-wal pg-5]",
		"ledger/fixed":            "no scale subresource",
		"ledger/absent":           `no ledger "absent"`,
		"legder/main":             `did you mean "ledger"`,
		"main":                    "as kind/name",
	} {
		orphans, err := in.Orphans(t.Context(), set, cleanup.Retention{})
		var names []string
		for _, orphan := range orphans {
			names = append(names, orphan.Name)
		}
		if got := fmt.Sprint(names, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", set, got, want)
		}
	}
}
