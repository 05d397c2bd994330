package kindconfig

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAWaitThatEndsSaysWhatItLastSaw(t *testing.T) {
	const down = `{"metadata": {"name": "w"}, "status": {"conditions": [{"type": "Ready", "status": "False", "message": "no CNI"}]}}`
	for _, c := range []struct {
		requirement requirement
		body, want  string
	}{
		{readyNodes(2), `{"items": [` + down + `]}`, "the nodes (1 of 2 have joined)"},
		{readyNodes(1), `{"items": [` + down + `]}`, "the nodes (w is not ready: no CNI)"},
		{dns, `{"items": [{"metadata": {"name": "coredns"}}]}`, "DNS (coredns has no ready pod)"},
		{daemonSets, `{"items": [{"metadata": {"name": "kube-proxy"}, "status": {"numberReady": 1, "desiredNumberScheduled": 3}}]}`, "(kube-proxy has 1 of 3 pods ready)"},
		{defaultServiceAccount, "", "ServiceAccount (the API server says 404 Not Found)"},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		requests := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests++; requests == 2 {
				cancel()
			}
			if c.body == "" {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = io.WriteString(w, c.body)
		}))
		err := c.requirement.await(ctx, server.Client(), server.URL)
		if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want it to say %q", err, c.want)
		}
		server.Close()
		cancel()
	}
}
