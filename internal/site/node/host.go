package node

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/protocol/residue"
)

// installBudget covers copying the helper and restarting containerd, or undoing that.
const installBudget = 90 * time.Second

// installScript takes the users' lock before it copies the program ($1, of $2 bytes), so that a user
// who is leaving cannot remove it in between. The rest of the input is the lease.
var installScript = fmt.Sprintf(`set -e
exec %[1]d>>%[2]s; flock -s %[1]d
program=$1 size=$2; shift 2
mkdir -p "${program%%/*}"
head -c "$size" >"$program.$$"; chmod 755 "$program.$$"
[ "$(wc -c <"$program.$$")" -eq "$size" ]
ln "$program.$$" "$program" 2>/dev/null || true; rm "$program.$$"
exec "$program" install "$@"`, protocol.UsersLockFD, protocol.UsersLock)

// Host is a node that has the helper's program.
type Host struct {
	Node
	program string
	lease   *session
	inPod   bool
}

// Install puts the helper on a node, and with hook makes its runtime able to wrap. The last user of a
// node to close its Host, or to die, restores the node.
func Install(ctx context.Context, n Node, hook bool) (*Host, error) {
	machine, err := uname(ctx, n)
	if err != nil {
		return nil, err
	}
	program, err := Program(ctx, machine)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(program)
	h := &Host{Node: n, program: path.Join(protocol.ProgramDir, fmt.Sprintf("%x", sum[:6]), protocol.Program)}
	answer, err := h.startLease(ctx, "installing the helper", program,
		"sh", "-c", installScript, "sh", h.program, strconv.Itoa(len(program)), "--hook="+strconv.FormatBool(hook))
	if err == nil && answer != protocol.Ready {
		h.Abandon()
		err = fmt.Errorf("node %s: installing the helper: it answered %q", n.Name(), answer)
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Lease is [Install] for a node whose Exec brings the helper's program along, from an image. It also
// returns the version of that image.
func Lease(ctx context.Context, n Node) (*Host, string, error) {
	h := &Host{Node: n, program: protocol.Program, inPod: true}
	version, err := h.startLease(ctx, "starting the helper", nil, h.program, "lease")
	return h, version, err
}

// startLease starts the command that lasts as long as the Host, and returns the first line that it prints.
func (h *Host) startLease(ctx context.Context, what string, input []byte, argv ...string) (answer string, err error) {
	if h.lease, err = startSession(h, what, argv...); err != nil {
		return "", err
	}
	ctx, cancel := within(ctx, installBudget)
	defer cancel()
	stop := context.AfterFunc(ctx, h.Abandon)
	_, _ = h.lease.Write(input) // a failure shows as a missing answer
	answer, err = bufio.NewReader(h.lease).ReadString('\n')
	if !stop() {
		return "", failure(h, what, context.Cause(ctx), "")
	}
	if err != nil {
		defer h.Abandon()
		return "", h.lease.exitError(ctx)
	}
	return strings.TrimSpace(answer), nil
}

// uname returns the node's architecture by Go's name for it.
func uname(ctx context.Context, n Node) (string, error) {
	ctx, cancel := within(ctx, installBudget)
	defer cancel()
	out, err := Output(ctx, n, nil, "uname", "-m")
	if err != nil {
		return "", err
	}
	switch machine := strings.TrimSpace(string(out)); machine {
	case "x86_64":
		return "amd64", nil
	case "aarch64":
		return "arm64", nil
	default:
		return "", fmt.Errorf("node %s is %s; the helper runs on amd64 and arm64", n.Name(), machine)
	}
}

// Close gives up this use of the node, and waits until it is restored if that falls to us.
func (h *Host) Close(ctx context.Context) error {
	if h.inPod { // nothing was installed, and the pod's owner sees it go
		h.Abandon()
		return nil
	}
	ctx, cancel := within(ctx, installBudget)
	defer cancel()
	if err := h.lease.finish(ctx); err != nil {
		return fmt.Errorf("restoring node %s: %w", h.Name(), err)
	}
	return nil
}

// Lost reports whether the lease has ended, with its pod, its node or the connection to it.
func (h *Host) Lost() bool {
	select {
	case <-h.lease.exited:
		return true
	default:
		return false
	}
}

// Abandon lets go of a node that has been deleted.
func (h *Host) Abandon() { h.lease.Close() }

// Scan looks for traces, from a fresh process.
func (h *Host) Scan(ctx context.Context, request residue.Request) (residue.Result, error) {
	return ask(ctx, h, protocol.Scan, request)
}

// Repair removes traces that a scan has just found.
func (h *Host) Repair(ctx context.Context, traces []residue.Trace) ([]residue.Outcome, error) {
	return ask(ctx, h, protocol.Repair, traces)
}

// Resolve follows the symlinks of a path inside a container.
func (h *Host) Resolve(ctx context.Context, lookup protocol.Lookup) (string, error) {
	return ask(ctx, h, protocol.Resolve, lookup)
}

// Kill sends SIGKILL to every process of these containers.
func (h *Host) Kill(ctx context.Context, containers []string) error {
	_, err := ask(ctx, h, protocol.Kill, containers)
	return err
}

// Probe says why faults cannot be attached on the node, or returns "" if they can.
func (h *Host) Probe(ctx context.Context) (obstacle string, err error) {
	probed, err := ask(ctx, h, protocol.Probe, protocol.None{})
	return probed.Obstacle, err
}

// askBudget is the most that one question may take; a caller's context may allow less.
const askBudget = time.Minute

func ask[Q, A any](ctx context.Context, h *Host, verb protocol.Verb[Q, A], question Q) (answer A, err error) {
	ctx, cancel := within(ctx, askBudget)
	defer cancel()
	input, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	out, err := Output(ctx, h, bytes.NewReader(input), h.program, verb.Name)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(out, &answer); err != nil {
		return answer, failure(h, verb.Name, errors.Join(errors.New("the answer was cut short"), err), "")
	}
	return answer, nil
}
