package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	gorilla "github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	channel "k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/transport/websocket"
	"k8s.io/client-go/util/exec"
)

// Pings keep a gateway from closing a quiet stream, and show when the way there has died.
const (
	pingEvery  = 5 * time.Second
	pongWithin = time.Minute
)

// execSocket is an exec over WebSocket. The first byte of each message names its stream. client-go has an
// executor for this, but it takes a connection that is closed with no status for a success, and offers no way to tell.
type execSocket struct{ *gorilla.Conn }

func (c *Client) dialExecSocket(ctx context.Context, url string) (execSocket, error) {
	transport, holder, err := websocket.RoundTripperFor(c.Config)
	if err != nil {
		return execSocket{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return execSocket{}, err
	}
	conn, err := websocket.Negotiate(transport, holder, request, channel.StreamProtocolV5Name)
	return execSocket{conn}, err
}

// run returns when the command has ended, and closes the socket.
func (s execSocket) run(ctx context.Context, streams remotecommand.StreamOptions) error {
	life, end := context.WithCancel(ctx)
	defer end()
	go s.keepAlive(life)
	if streams.Stdin != nil {
		go s.send(streams.Stdin)
	}
	received := make(chan error, 1)
	go func() { received <- s.receive(streams) }()
	select {
	case err := <-received:
		if ctx.Err() == nil || !errors.Is(err, ErrUnreachable) {
			return err
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (s execSocket) keepAlive(life context.Context) {
	defer context.AfterFunc(life, func() { _ = s.Close() })()
	defer s.Close()
	for tick := time.Tick(pingEvery); ; {
		select {
		case <-tick:
			_ = s.WriteControl(gorilla.PingMessage, nil, time.Now().Add(pongWithin)) // The reader meets any failure.
		case <-life.Done():
			return
		}
	}
}

func (s execSocket) send(stdin io.Reader) {
	message := make([]byte, 32<<10)
	message[0] = channel.StreamStdIn
	for {
		n, err := stdin.Read(message[1:])
		if n > 0 && s.WriteMessage(gorilla.BinaryMessage, message[:1+n]) != nil {
			return
		}
		if err != nil {
			_ = s.WriteMessage(gorilla.BinaryMessage, []byte{channel.StreamClose, channel.StreamStdIn}) // The reader meets any failure.
			return
		}
	}
}

// receive passes the output on until the connection ends, and returns how the command did.
func (s execSocket) receive(streams remotecommand.StreamOptions) error {
	extend := func(string) error { return s.SetReadDeadline(time.Now().Add(pongWithin)) }
	s.SetPongHandler(extend)
	var status strings.Builder
	outputs := map[byte]io.Writer{channel.StreamStdOut: streams.Stdout, channel.StreamStdErr: streams.Stderr, channel.StreamErr: &status}
	for {
		_ = extend("") // The read fails too.
		_, message, err := s.ReadMessage()
		if err != nil {
			return execOutcome(status.String(), err)
		}
		if len(message) < 2 || outputs[message[0]] == nil {
			continue
		}
		if _, err := outputs[message[0]].Write(message[1:]); err != nil {
			delete(outputs, message[0]) // Its reader has left, and the command must not block on that.
		}
	}
}

func execOutcome(text string, closed error) error {
	var status metav1.Status
	if json.Unmarshal([]byte(text), &status) != nil {
		return fmt.Errorf("%w: it ended before the command's exit code arrived: %w", ErrUnreachable, closed)
	}
	if status.Status == metav1.StatusSuccess {
		return nil
	}
	if status.Reason == channel.NonZeroExitCodeReason && status.Details != nil {
		for _, cause := range status.Details.Causes {
			if code, err := strconv.Atoi(cause.Message); err == nil && cause.Type == channel.ExitCodeCauseType {
				return exec.CodeExitError{Err: fmt.Errorf("command terminated with exit code %d", code), Code: code}
			}
		}
	}
	// The API server accepts the socket before it calls the kubelet, so its failures on the way arrive here too.
	refused := strings.Contains(status.Message, "unable to upgrade connection")
	if kubeletOutOfReach(status.Message) || refused && !namesThePod(status.Message) {
		return fmt.Errorf("%w: %s", ErrUnreachable, status.Message)
	}
	return errors.New(status.Message)
}
