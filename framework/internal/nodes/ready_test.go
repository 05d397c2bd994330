package nodes

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/wait/clock"
)

// oneNode is an API server that has a node with this readiness, whose kubelet answers after a delay.
type oneNode struct {
	ready string
	delay time.Duration
}

func (n oneNode) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/healthz") {
		if err := clock.Sleep(r.Context(), n.delay); err != nil {
			return nil, err
		}
	}
	body := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "status": {"conditions": [{"type": "Ready", "status": %q}]}}`, n.ready)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestANodeIsBackWhenItIsReadyAndItsKubeletAnswers(t *testing.T) {
	for node, want := range map[oneNode]string{
		{"True", 0}:                "<nil>",
		{"True", 10 * time.Second}: "<nil>",
		{"True", time.Hour}:        "its kubelet does not answer",
		{"Unknown", 0}:             "it is not ready",
	} {
		synctest.Test(t, func(t *testing.T) {
			api, err := typed.NewForConfig(&rest.Config{Host: "http://cluster.invalid", Transport: node, QPS: -1})
			insist.OK(t, err)
			if err := awaitReady(t.Context(), api, "worker", time.Minute); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%v gives %v, want %s", node, err, want)
			}
		})
	}
}
