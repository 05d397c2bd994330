package kube

import (
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/streaming/pkg/httpstream"
)

func (c *Client) podRequest(pod *corev1.Pod, subresource string) *rest.Request {
	return c.Typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(subresource)
}

// upgradeCause is what the server answered in place of an upgrade to WebSocket.
func upgradeCause(err error) error {
	if failure, ok := errors.AsType[*httpstream.UpgradeFailureError](err); ok {
		return failure.Cause
	}
	return err
}

// bothFailed gives the reasons of both protocols, since either may be only a gateway's dislike of it.
func bothFailed(overSPDY, overWebSocket error) error {
	overWebSocket = upgradeCause(overWebSocket)
	if strings.Contains(overSPDY.Error(), overWebSocket.Error()) {
		return overSPDY
	}
	return fmt.Errorf("over SPDY: %w; over WebSocket: %w", overSPDY, overWebSocket)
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
