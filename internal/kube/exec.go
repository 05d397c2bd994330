package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/httpstream" //nolint:staticcheck // client-go's Upgrader is declared with these types
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
)

// ErrUnreachable marks an exec that says nothing about the command or its container: the way there failed.
var ErrUnreachable = errors.New("the connection to the container failed")

// Exec runs a command in a container. No shell is involved, and stdin may be nil.
//
// It speaks SPDY, and WebSocket where something on the way rejects that. kubectl tries them in the other order. But the
// API server translates a WebSocket to SPDY, and reports success if its stream to the node is cut before the command ends.
func (c *Client) Exec(ctx context.Context, pod *corev1.Pod, container string, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	options := &corev1.PodExecOptions{Container: container, Command: argv, Stdin: stdin != nil, Stdout: true, Stderr: true}
	url := c.podRequest(pod, "exec").VersionedParams(options, scheme.ParameterCodec).URL()
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return err
	}
	session := &execSession{upgrader: upgrader}
	executor, err := remotecommand.NewSPDYExecutorForTransports(transport, session, http.MethodPost, url)
	if err != nil {
		return err
	}
	streams := remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr}
	err = executor.StreamWithContext(ctx, streams)
	switch {
	case session.answered.Load():
		return err
	case err == nil:
		return fmt.Errorf("%w: it ended before the command's exit code arrived", ErrUnreachable)
	case ctx.Err() != nil && session.connected.Load():
		return err
	case ctx.Err() != nil || session.connected.Load() || kubeletOutOfReach(err.Error()):
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	// Over SPDY a command starts only once its streams are open, so it has not run, and stdin has not been read.
	socket, socketErr := c.dialExecSocket(ctx, url.String())
	if socketErr == nil {
		return socket.run(ctx, streams)
	}
	if status, answered := errors.AsType[*apierrors.StatusError](upgradeCause(socketErr)); answered && containerAbsent(int(status.Status().Code), status.Error()) {
		return status
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, bothFailed(err, socketErr))
}

// execSession notes how far an exec got. The server ends every command with a status, even a successful one,
// but client-go takes a connection that ends without one for a success.
type execSession struct {
	upgrader  spdy.Upgrader
	connected atomic.Bool
	answered  atomic.Bool // the cluster said how the command ended, or that its container is not there
}

func (s *execSession) NewConnection(response *http.Response) (httpstream.Connection, error) {
	conn, err := s.upgrader.NewConnection(response)
	if err != nil {
		s.answered.Store(containerAbsent(response.StatusCode, err.Error()))
		return nil, err
	}
	s.connected.Store(true)
	return execConnection{conn, s}, nil
}

// containerAbsent recognises a refusal because the pod or container is not running. The kubelet and the runtime
// give theirs the same code as a failure of their own.
func containerAbsent(code int, message string) bool {
	likely := code == http.StatusInternalServerError || code == http.StatusNotFound || code == http.StatusBadRequest
	return likely && namesThePod(message) && !kubeletOutOfReach(message)
}

// namesThePod tells the cluster's words from a gateway's, which name a pod only if they quote the request.
func namesThePod(message string) bool {
	return (strings.Contains(message, "container") || strings.Contains(message, "pod")) && !strings.Contains(message, "/pods/")
}

// kubeletOutOfReach recognises the API server's words for a failure between itself and the node.
func kubeletOutOfReach(message string) bool {
	return strings.Contains(message, "error dialing backend") || strings.Contains(message, "error reading from error stream") ||
		strings.Contains(message, "error sending request") && !strings.Contains(message, "/pods/")
}

type execConnection struct {
	httpstream.Connection
	session *execSession
}

func (c execConnection) CreateStream(headers http.Header) (httpstream.Stream, error) {
	stream, err := c.Connection.CreateStream(headers)
	if err == nil && headers.Get(corev1.StreamType) == corev1.StreamTypeError {
		stream = statusStream{stream, c.session}
	}
	return stream, err
}

type statusStream struct {
	httpstream.Stream
	session *execSession
}

func (s statusStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if n > 0 {
		s.session.answered.Store(true)
	}
	return n, err
}
