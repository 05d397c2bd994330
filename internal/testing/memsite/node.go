package memsite

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net/rpc"
	"net/rpc/jsonrpc"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/version"
)

// memoryNode runs the commands of the helper's program, and no other.
type memoryNode struct {
	api  core.CoreV1Interface
	name string
}

func (n memoryNode) Name() string { return n.name }

func (n memoryNode) Exec(ctx context.Context, argv []string, stdin io.Reader, stdout, _ io.Writer) error {
	switch append(argv, "")[1] {
	case "lease":
		fmt.Fprintln(stdout, version.String())
		_, err := io.Copy(io.Discard, stdin)
		return err
	case "serve":
		return n.serve(ctx, stdin, stdout)
	case protocol.Scan.Name:
		return protocol.Scan.Answer(stdin, stdout, n.scan)
	case protocol.Probe.Name:
		return protocol.Probe.Answer(stdin, stdout, n.probe)
	case protocol.Repair.Name:
		return protocol.Repair.Answer(stdin, stdout, repair)
	}
	return fmt.Errorf("a node in memory cannot run %q", argv)
}

// stream is a helper's standard input and output. The end of the input ends the helper.
type stream struct {
	in io.Reader
	io.Writer
	end context.CancelFunc
}

func (s stream) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	if err != nil {
		s.end()
	}
	return n, err
}

func (stream) Close() error { return nil }

func (n memoryNode) serve(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	life, end := context.WithCancel(ctx)
	defer end()
	server := rpc.NewServer()
	if err := server.RegisterName(protocol.Service, newHelper(life, n.api)); err != nil {
		return err
	}
	server.ServeCodec(jsonrpc.NewServerCodec(stream{stdin, stdout, end}))
	return nil
}

func (n memoryNode) scan(ctx context.Context, request residue.Request) (residue.Result, error) {
	var result residue.Result
	pods, err := n.api.Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return result, err
	}
	for _, pod := range pods.Items {
		path := pod.Annotations[Residue]
		if path == "" || !request.Everything && !slices.Contains(request.Pods, string(pod.UID)) {
			continue
		}
		result.Traces = append(result.Traces, residue.Trace{
			Place: residue.Place{PodUID: string(pod.UID), Namespace: pod.Namespace, Pod: pod.Name, Container: pod.Spec.Containers[0].Name},
			Kind:  residue.Directory, Owner: residue.Toda, Path: path, Inode: uint64(crc32.ChecksumIEEE([]byte(pod.UID))),
		})
	}
	return result, nil
}

func (n memoryNode) probe(ctx context.Context, _ protocol.None) (protocol.Probed, error) {
	node, err := n.api.Nodes().Get(ctx, n.name, metav1.GetOptions{})
	if err != nil {
		return protocol.Probed{}, err
	}
	return protocol.Probed{Obstacle: node.Annotations[Obstacle]}, nil
}

// repair has nothing to do, since residue goes with its pod.
func repair(_ context.Context, traces []residue.Trace) ([]residue.Outcome, error) {
	var outcomes []residue.Outcome
	for _, trace := range traces {
		outcomes = append(outcomes, residue.Outcome{Trace: trace, Text: "it goes with its pod"})
	}
	return outcomes, nil
}
