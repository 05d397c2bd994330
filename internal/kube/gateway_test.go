package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	gorilla "github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

var db = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db-0"}}

// behind returns a client that reaches server through a gateway, which answers the upgrades whose names are in rejected itself.
func behind(t *testing.T, rejected string, rejection, server http.HandlerFunc) *Client {
	t.Helper()
	upstream := httptest.NewServer(server)
	t.Cleanup(upstream.Close)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream.Listener.Addr().String()})
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(rejected, r.Header.Get("Upgrade")) {
			rejection(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(gateway.Close)
	config := &rest.Config{Host: gateway.URL}
	return &Client{Config: config, Typed: kubernetes.NewForConfigOrDie(config)}
}

var rejections = map[string]http.HandlerFunc{
	"a stripped header":   refuses(400, "Upgrade request required"),
	"a refusal":           refuses(403, "upgrade_failed"),
	"a page with the URL": func(w http.ResponseWriter, r *http.Request) { http.Error(w, "no route for "+r.URL.String(), 404) },
	"a cut":               func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
}

func either(overSPDY, overWebSocket http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if gorilla.IsWebSocketUpgrade(r) {
			overWebSocket(w, r)
		} else {
			overSPDY(w, r)
		}
	}
}

// catsThen serves an exec over WebSocket that copies its input to its output, and then writes status, which may be empty.
func catsThen(status string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, err := (&gorilla.Upgrader{Subprotocols: []string{"v5.channel.k8s.io"}}).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for r.URL.Query().Has("stdin") {
			_, message, err := conn.ReadMessage()
			if err != nil || string(message) == "\xff\x00" {
				break
			}
			_ = conn.WriteMessage(gorilla.BinaryMessage, append([]byte{1}, message[1:]...))
		}
		_ = conn.WriteMessage(gorilla.BinaryMessage, []byte("\x02done"))
		_ = conn.WriteMessage(gorilla.BinaryMessage, []byte("\x03"+status))
		_ = conn.WriteMessage(gorilla.CloseMessage, gorilla.FormatCloseMessage(gorilla.CloseNormalClosure, ""))
	}
}

const succeeded = `{"status": "Success"}`

func TestExecPassesAGatewayThatRejectsOneProtocol(t *testing.T) {
	server := either(endsWith(succeeded), catsThen(succeeded))
	input := strings.Repeat("0123456789", 20000)
	for name, rejection := range rejections {
		var stdout, stderr strings.Builder
		err := behind(t, "SPDY/3.1", rejection, server).Exec(t.Context(), db, "db", []string{"cat"}, strings.NewReader(input), &stdout, &stderr)
		if err != nil || stdout.String() != input || stderr.String() != "done" {
			t.Errorf("%s for SPDY: %d bytes, %q, %v", name, stdout.Len(), &stderr, err)
		}
		if err := behind(t, "websocket", rejection, server).Exec(t.Context(), db, "db", []string{"true"}, nil, io.Discard, io.Discard); err != nil {
			t.Errorf("%s for WebSocket: %v", name, err)
		}
		if err := behind(t, "SPDY/3.1 websocket", rejection, server).Exec(t.Context(), db, "db", []string{"true"}, nil, io.Discard, io.Discard); !errors.Is(err, ErrUnreachable) {
			t.Errorf("%s for both: %v", name, err)
		}
	}
}

func TestAnExecThatWasCutIsNotRunAgain(t *testing.T) {
	client := behind(t, "neither", nil, either(endsWith(""), catsThen(succeeded)))
	if err := client.Exec(t.Context(), db, "db", []string{"true"}, nil, io.Discard, io.Discard); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestEachEndOfAnExecOverWebSocket(t *testing.T) {
	failure := func(message string) string {
		return fmt.Sprintf(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 404, "message": %q}`, message)
	}
	for name, c := range map[string]struct {
		server      http.HandlerFunc
		code        int
		unreachable bool
	}{
		"an exit code":           {catsThen(`{"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": [{"reason": "ExitCode", "message": "7"}]}}`), 7, false},
		"a crashed container":    {catsThen(failure(`unable to upgrade connection: container not found ("db")`)), 0, false},
		"a deleted pod":          {refuses(404, failure(`pods "db-0" not found`)), 0, false},
		"an end with no status":  {catsThen(""), 0, true},
		"a kubelet that says no": {catsThen(failure("unable to upgrade connection: Unauthorized")), 0, true},
		"a kubelet out of reach": {catsThen(failure(`error sending request: Post "https://node:10250/exec/ns/db-0/db": connection refused`)), 0, true},
	} {
		err := behind(t, "SPDY/3.1", rejections["a refusal"], c.server).Exec(t.Context(), db, "db", []string{"true"}, nil, io.Discard, io.Discard)
		if exit, _ := errors.AsType[exec.CodeExitError](err); err == nil || exit.Code != c.code || errors.Is(err, ErrUnreachable) != c.unreachable {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnExecOverWebSocketEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	go func() {
		_, _ = feed.Write([]byte("read once the socket is open"))
		cancel()
	}()
	err := behind(t, "SPDY/3.1", rejections["a refusal"], catsThen(succeeded)).Exec(ctx, db, "db", []string{"cat"}, stdin, io.Discard, io.Discard)
	if !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

// greets answers a forwarded connection with a word.
func greets(word string) httpstream.NewStreamHandler {
	return func(s httpstream.Stream, replied <-chan struct{}) error {
		go func() {
			<-replied
			if s.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
				_, _ = io.WriteString(s, word)
			}
			_ = s.Close()
		}()
		return nil
	}
}

func forwardsOverSPDY(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err == nil {
		<-spdy.NewResponseUpgrader().UpgradeResponse(w, r, greets("SPDY")).CloseChan()
	}
}

func forwardsOverWebSocket(w http.ResponseWriter, r *http.Request) {
	socket, err := (&gorilla.Upgrader{Subprotocols: []string{"SPDY/3.1+" + portforward.PortForwardProtocolV1Name}}).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	if conn, err := spdy.NewServerConnection(portforward.NewTunnelingConnection("server", socket), greets("WebSocket")); err == nil {
		<-conn.CloseChan()
	}
}

func TestPortForwardPassesAGatewayThatRejectsOneProtocol(t *testing.T) {
	for name, rejection := range rejections {
		for rejected, want := range map[string]string{"neither": "WebSocket", "SPDY/3.1": "WebSocket", "websocket": "SPDY", "SPDY/3.1 websocket": ""} {
			var got []byte
			conn, err := behind(t, rejected, rejection, either(forwardsOverSPDY, forwardsOverWebSocket)).Dial(t.Context(), db, 5432)
			if err == nil {
				got, err = io.ReadAll(conn)
				conn.Close()
			}
			if string(got) != want || (err != nil) != (want == "") {
				t.Errorf("%s for %s: got %q, %v", name, rejected, got, err)
			}
		}
	}
}
