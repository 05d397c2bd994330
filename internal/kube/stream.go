package kube

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/spdy"
)

func (c *Client) podRequest(pod *corev1.Pod, subresource string) *rest.Request {
	return c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(subresource)
}

// Exec runs a command in a container. No shell is involved, and stdin may be nil.
func (c *Client) Exec(ctx context.Context, pod *corev1.Pod, container string, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	options := &corev1.PodExecOptions{Container: container, Command: argv, Stdin: stdin != nil, Stdout: true, Stderr: true}
	url := c.podRequest(pod, "exec").VersionedParams(options, scheme.ParameterCodec).URL()
	executor, err := remotecommand.NewSPDYExecutor(c.Config, http.MethodPost, url)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
}

// Dial connects to a port of a pod through the API server. If nothing listens there, the connection
// is closed at once.
func (c *Client) Dial(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.podRequest(pod, "portforward").URL().String(), nil)
	if err != nil {
		return nil, err
	}
	tunnel, _, err := spdy.Negotiate(upgrader, &http.Client{Transport: transport}, request, portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, fmt.Errorf("forwarding port %d of pod %s: %w", port, pod.Name, err)
	}
	open := func(kind string) (io.ReadWriteCloser, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, strconv.Itoa(port))
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return tunnel.CreateStream(header)
	}
	var data io.ReadWriteCloser
	complaints, err := open(corev1.StreamTypeError)
	if err == nil {
		complaints.Close() // only our half of it
		data, err = open(corev1.StreamTypeData)
	}
	if err != nil {
		tunnel.Close()
		return nil, fmt.Errorf("forwarding port %d of pod %s: %w", port, pod.Name, err)
	}
	// A stream has no deadlines, which database clients need; a pipe has.
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, complaints) }()
	go Splice(far, struct {
		io.ReadWriter
		io.Closer
	}{data, tunnel})
	return near, nil
}

// Splice copies both ways until either side ends, and then closes both.
func Splice(a, b io.ReadWriteCloser) {
	pour := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from)
		a.Close()
		b.Close()
	}
	go pour(a, b)
	pour(b, a)
}
