// Package engine drives Docker or podman through its command-line client, as kind does.
package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Engine is the name of a container engine's client.
type Engine string

// The engines that Treacle supports.
const (
	Docker Engine = "docker"
	Podman Engine = "podman"
)

const (
	providerVariable = "KIND_EXPERIMENTAL_PROVIDER"
	answerBudget     = time.Minute
)

// Find returns the first engine that answers, or only the one that kind's own variable names.
// kind by itself settles for the first client on PATH, even if no daemon is behind it.
func Find(ctx context.Context) (Engine, error) {
	candidates := []Engine{Docker, Podman}
	switch chosen := Engine(os.Getenv(providerVariable)); chosen {
	case "":
	case Docker, Podman:
		candidates = []Engine{chosen}
	default:
		return "", fmt.Errorf("%s is %q: set it to docker or podman, or unset it", providerVariable, chosen)
	}
	var causes []string
	for _, e := range candidates {
		err := e.ping(ctx)
		if err == nil {
			return e, nil
		}
		if ctx.Err() != nil {
			return "", fmt.Errorf("looking for a container engine: %w", context.Cause(ctx))
		}
		causes = append(causes, err.Error())
	}
	return "", fmt.Errorf("no container engine answers (%s): start Docker or podman, or run this under ci/with-engine", strings.Join(causes, "; "))
}

func (e Engine) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerBudget, fmt.Errorf("no answer within %s", answerBudget))
	defer cancel()
	name, err := e.Output(ctx, "--version")
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%s is not installed", e)
	case err != nil:
		return err
	// podman can be installed as docker, and kind's calls for Docker do not work on it. It then gives its own name, or
	// the lower-case name of the link that it was called through.
	case e == Docker && !strings.HasPrefix(name, "Docker version"):
		return fmt.Errorf("docker is another engine's stand-in, which calls itself %q", name)
	}
	_, err = e.Output(ctx, "version")
	return err
}

// Command prepares a call of the client. It has a process group of its own, so that Ctrl-C
// reaches only the harness, which still needs the client to tear down.
func (e Engine) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(e), args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The engine's own children can hold the pipes open after the client is gone.
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Output calls the client and returns what it printed.
func (e Engine) Output(ctx context.Context, args ...string) (string, error) {
	return Output(ctx, e.Command(ctx, args...))
}

// Output runs cmd, which was made with ctx. An error carries the command and what it complained of.
func Output(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if said := strings.TrimSpace(stderr.String()); said != "" {
			err = fmt.Errorf("%w: %s", err, said)
		}
		return "", fmt.Errorf("%s: %w", strings.Join(cmd.Args, " "), err)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// ImageLabels returns the labels of an image in the engine's store. It fails if there is no such image.
func (e Engine) ImageLabels(ctx context.Context, ref string) (map[string]string, error) {
	out, err := e.Output(ctx, "image", "inspect", "--format", "{{json .Config}}", "--", ref)
	if err != nil {
		return nil, err
	}
	var config struct{ Labels map[string]string }
	if err := json.Unmarshal([]byte(out), &config); err != nil {
		return nil, fmt.Errorf("reading what %s says of image %s: %w", e, ref, err)
	}
	return config.Labels, nil
}
