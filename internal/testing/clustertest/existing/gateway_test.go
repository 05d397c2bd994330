package existing_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/report"
)

// withoutSPDY puts a gateway that rejects SPDY between the user and the cluster.
func (u user) withoutSPDY(t *testing.T) user {
	t.Helper()
	proxy := httputil.NewSingleHostReverseProxy(ct.Must(url.Parse(admin.Config.Host))(t))
	proxy.Transport = &http.Transport{TLSClientConfig: ct.Must(rest.TLSConfigFor(rest.AnonymousClientConfig(admin.Config)))(t)}
	proxy.ErrorLog = log.New(io.Discard, "", 0) // An upgraded connection can outlive the test.
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Upgrade"), "SPDY") {
			http.Error(w, "upgrade_failed", http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(gateway.Close)
	config := ct.Must(clientcmd.LoadFromFile(u.kubeconfig))(t)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: gateway.Certificate().Raw})
	config.Clusters["it"] = &api.Cluster{Server: gateway.URL, CertificateAuthorityData: authority}
	insist.OK(t, clientcmd.WriteToFile(*config, u.kubeconfig))
	return u
}

func TestDoctorOnACluster(t *testing.T) {
	ct.Parallel(t)
	helpers := namespace(t, "privileged")
	u := newUser(t, rules(t, testRoles...))
	out := exits(t, u.treacle(t, "", "doctor", "--helper-namespace", helpers, "--helper-priority-class", "no-such"), report.Broken)
	if !strings.Contains(string(out), "name a priority class that exists") {
		t.Errorf("with a class that does not exist:\n%s", out)
	}
	out = exits(t, u.treacle(t, "", "doctor", "--helper-namespace", helpers), report.Passed)
	if pods := helperPods(t, helpers); !strings.Contains(string(out), "IO faults can attach on") || len(pods) > 0 {
		t.Errorf("%d pods are left after:\n%s", len(pods), out)
	}
}
