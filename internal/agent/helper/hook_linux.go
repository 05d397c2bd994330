package helper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/protocol"
)

// hookBudget ends the hook before runc does, so that the pod's events get a reason.
const hookBudget = (hookSeconds - 5) * time.Second

// The hook sends a request, gets a plan, carries it out, and sends its outcome.
type (
	hookRequest struct {
		protocol.Start
		PID     int
		Sources map[string]string // by destination
	}
	hookPlan struct {
		Refusal   string
		HelperPID int
		Grafts    []graft
	}
	graft struct {
		Dir, SubPath, Destination string
	}
	hookOutcome struct {
		Error string
	}
)

// died reports whether the container was killed while it waited, as by a power cut. Nothing can wrap it then, and
// nothing needs to. Ask while the hook still runs: once that has failed, the runtime kills the container itself.
func (r hookRequest) died() bool {
	// A process loses its namespaces as it exits, but keeps its pid until the runtime has collected it.
	ns, err := mounts.Namespace(r.PID)
	if err == nil {
		ns.Close()
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH)
}

// Hook is the OCI createRuntime hook. An error keeps the container from starting.
func Hook(stdin io.Reader) error {
	var state specs.State
	if err := json.NewDecoder(stdin).Decode(&state); err != nil {
		return fmt.Errorf("reading the container's state: %w", err)
	}
	cri := func(name string) string { return state.Annotations["io.kubernetes.cri."+name] }
	namespace := cri("sandbox-namespace")
	if namespace == "" || cri("container-type") == "sandbox" {
		return nil
	}
	owner, err := os.ReadFile(ownerFile(namespace))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	config, err := os.ReadFile(filepath.Join(state.Bundle, "config.json"))
	if err != nil {
		return err
	}
	var spec specs.Spec
	if err := json.Unmarshal(config, &spec); err != nil {
		return fmt.Errorf("the container's config.json: %w", err)
	}
	request := hookRequest{PID: state.Pid, Sources: map[string]string{}, Start: protocol.Start{
		ContainerID: state.ID, Namespace: namespace, Pod: cri("sandbox-name"), PodUID: cri("sandbox-uid"),
		Container: cri("container-name"), Env: spec.Process.Env,
	}}
	for _, m := range spec.Mounts {
		request.Sources[filepath.Join("/", m.Destination)] = m.Source
	}
	rootfs := spec.Root.Path
	if !filepath.IsAbs(rootfs) {
		rootfs = filepath.Join(state.Bundle, rootfs)
	}
	switch err := handOver(string(owner), request, rootfs); {
	case err == nil:
		return nil
	case request.died():
		return errors.New("this container was killed before it could start")
	default:
		return fmt.Errorf("namespace %s is under test, and this container would run without its faults: %w", namespace, err)
	}
}

func handOver(owner string, request hookRequest, rootfs string) error {
	conn, err := net.DialTimeout("unix", socketPath(owner), hookBudget)
	if err != nil {
		return fmt.Errorf("the helper of %s is gone: %w", owner, err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(hookBudget))
	var plan hookPlan
	if err := json.NewEncoder(conn).Encode(request); err != nil {
		return err
	}
	if err := json.NewDecoder(conn).Decode(&plan); err != nil {
		return fmt.Errorf("the helper of %s did not answer: %w", owner, err)
	}
	if plan.Refusal != "" {
		return errors.New(plan.Refusal)
	}
	var outcome hookOutcome
	for _, g := range plan.Grafts {
		if err = g.apply(plan.HelperPID, request.PID, rootfs); err != nil {
			break
		}
	}
	if err != nil && !request.died() {
		outcome.Error = err.Error()
	}
	return errors.Join(err, json.NewEncoder(conn).Encode(outcome))
}

func (g graft) apply(helper, container int, rootfs string) error {
	var tree *os.File
	err := mounts.InProcess(helper, func() error {
		dir, err := mounts.OpenPath(g.Dir)
		if err != nil {
			return err
		}
		defer dir.Close()
		tree, err = mounts.Clone(dir, g.SubPath)
		return err
	})
	if err != nil {
		return err
	}
	defer tree.Close()
	return mounts.Graft(container, tree, rootfs, g.Destination)
}
