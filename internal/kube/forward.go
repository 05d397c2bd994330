package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// Dial connects to a port of a pod through the API server. ctx covers only the call.
// It succeeds even if nothing listens there: the first read then says so.
//
// Each connection has a tunnel to itself, so one that stalls or fails cannot disturb another.
func (c *Client) Dial(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	type outcome struct {
		conn net.Conn
		err  error
	}
	opened := make(chan outcome)
	go func() { // client-go heeds ctx only until it has sent the request
		conn, err := c.tunnel(ctx, pod, port)
		select {
		case opened <- outcome{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case o := <-opened:
		if o.err != nil {
			return nil, fmt.Errorf("forwarding port %d: %w", port, o.err)
		}
		return o.conn, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("forwarding port %d: %w", port, ctx.Err())
	}
}

// upgrade tries WebSocket and then SPDY, as kubectl does.
func (c *Client) upgrade(ctx context.Context, pod *corev1.Pod) (httpstream.Connection, error) {
	url := c.podRequest(pod, "portforward").URL()
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreamingWithLogger(logr.Discard(), url, c.Config)
	if err != nil {
		return nil, err
	}
	tunnel, _, socketErr := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if socketErr == nil {
		return tunnel, nil
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), nil)
	if err != nil {
		return nil, err
	}
	tunnel, _, err = spdy.NegotiateStreaming(upgrader, &http.Client{Transport: transport}, request, portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, bothFailed(err, socketErr)
	}
	return tunnel, nil
}

func (c *Client) tunnel(ctx context.Context, pod *corev1.Pod, port int) (net.Conn, error) {
	tunnel, err := c.upgrade(ctx, pod)
	if err != nil {
		return nil, err
	}
	var streams [2]httpstream.Stream
	for i, kind := range []string{corev1.StreamTypeError, corev1.StreamTypeData} {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		if streams[i], err = tunnel.CreateStream(headers); err != nil {
			_ = tunnel.Close()
			return nil, err
		}
	}
	return newForwarded(tunnel, streams[0], streams[1]), nil
}

// forwarded is the near end of a pipe, which gives a stream the deadlines that database clients need.
type forwarded struct {
	net.Conn
	complaint atomic.Pointer[error] // the node's, if it could not reach the port
}

func newForwarded(tunnel io.Closer, complaints, data httpstream.Stream) *forwarded {
	near, far := net.Pipe()
	c, heard := &forwarded{Conn: near}, make(chan struct{})
	go func() {
		defer close(heard)
		if text, _ := io.ReadAll(complaints); len(text) > 0 {
			c.complaint.Store(new(errors.New(string(text))))
			_ = far.Close()
		}
	}()
	go func() {
		_, _ = io.Copy(far, data)
		select { // the reason can arrive just after the end
		case <-heard:
		case <-time.After(50 * time.Millisecond):
		}
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(data, far)
		_ = far.Close()
		_ = tunnel.Close()
	}()
	return c
}

func (c *forwarded) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, c.explain(err)
}

func (c *forwarded) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, c.explain(err)
}

func (c *forwarded) explain(err error) error {
	if complaint := c.complaint.Load(); err != nil && complaint != nil {
		return *complaint
	}
	return err
}
