package kube

import (
	"context"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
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
