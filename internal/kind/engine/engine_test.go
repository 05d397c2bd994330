package engine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFindPassesOverAClientWithNoDaemon(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv(providerVariable, "")
	for name, script := range map[string]string{"docker": `[ "$1" = --version ] && echo Docker version 28.0.4 && exit; echo no daemon >&2; exit 1`, "podman": "exit 0"} {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	if e, err := Find(t.Context()); e != Podman {
		t.Errorf("got %q, %v", e, err)
	}
	t.Setenv(providerVariable, "docker")
	if _, err := Find(t.Context()); err == nil || !strings.Contains(err.Error(), "no daemon") {
		t.Errorf("got %v, want Docker's complaint", err)
	}
}

func TestPodmanIsNotTakenForDockerUnderThatName(t *testing.T) {
	for calledItself, want := range map[string]Engine{"podman version 5.4.2": Podman, "docker version 5.4.2": Podman, "Docker version 28.0.4, build b8034c0": Docker} {
		bin := t.TempDir()
		t.Setenv("PATH", bin)
		t.Setenv(providerVariable, "")
		for _, name := range []string{"docker", "podman"} {
			if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\necho "+calledItself), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		if e, err := Find(t.Context()); e != want {
			t.Errorf("with %s: got %q, %v", calledItself, e, err)
		}
		t.Setenv(providerVariable, "docker")
		if _, err := Find(t.Context()); (err == nil) != (want == Docker) {
			t.Errorf("asking for Docker with %s: %v", calledItself, err)
		}
	}
}

func TestDockersAnswersAreUnderstood(t *testing.T) {
	host, err := parseHost(`{"KernelVersion": "6.8.0", "CgroupVersion": "2", "SecurityOptions": ["name=seccomp", "name=rootless"]}`)
	if want := (Host{Kernel: "6.8.0", Cgroup: "2", Rootless: true}); err != nil || host != want {
		t.Errorf("got %+v, %v", host, err)
	}
	nodes, err := parseNodes(`[{"Name": "/c-worker", "State": {"Status": "paused"}, "Mounts": [{"Destination": "/var"}],
		"Config": {"Labels": {"io.x-k8s.kind.cluster": "c", "io.x-k8s.kind.role": "worker"}}}]`)
	want := []Node{{Name: "c-worker", Cluster: "c", Role: "worker", Status: "paused", Mounts: []string{"/var"}}}
	if diff := cmp.Diff(want, nodes); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
