// Package withengine tests ci/with-engine. It needs root, and makes sealed engines whatever engine is outside.
package withengine

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

const checkout = "../../../.."

// run is a with-engine whose shell script talks to the test by lines.
type run struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

// start runs script under the with-engine of root, from a directory that is no Go module.
func start(t *testing.T, root, script string, env ...string) *run {
	g := NewWithT(t)
	path, err := filepath.Abs(filepath.Join(root, "ci", "with-engine"))
	g.Expect(err).NotTo(HaveOccurred())
	r := &run{cmd: exec.CommandContext(t.Context(), "bash", path, "bash", "-c", script, "script", "two words")}
	r.cmd.Dir = t.TempDir()
	r.cmd.Env = append(r.cmd.Environ(), "KIND_EXPERIMENTAL_PROVIDER=docker", "TREACLE_NODE_IMAGE=", "DOCKER_HOST=unix://"+r.cmd.Dir+"/none")
	r.cmd.Env = append(r.cmd.Env, env...)
	r.cmd.Stderr = os.Stderr
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	r.in, err = r.cmd.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	out, err := r.cmd.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	r.out = bufio.NewScanner(out)
	g.Expect(r.cmd.Start()).To(Succeed())
	return r
}

func (r *run) line() string {
	r.out.Scan()
	return r.out.Text()
}

// asInModuleCache copies what with-engine needs, read-only and with no file executable.
func asInModuleCache(t *testing.T) string {
	g := NewWithT(t)
	root := filepath.Join(t.TempDir(), "a module@v0")
	for _, dir := range []string{"ci", "internal/kind/engine", "internal/kind/nodeimage"} {
		g.Expect(os.CopyFS(filepath.Join(root, dir), os.DirFS(filepath.Join(checkout, dir)))).To(Succeed())
	}
	for _, file := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(checkout, file))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(os.WriteFile(filepath.Join(root, file), text, 0o444)).To(Succeed())
	}
	g.Expect(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o444)
	})).To(Succeed())
	return root
}

const storage = `podman info --format '{{.Store.GraphRoot}}'`

func TestTwoAtOnceAreSealedAndApart(t *testing.T) {
	g := NewWithT(t)
	// Both take the same container name and the same port.
	const script = `set -e
		echo "$PWD|$1|$(ls /sys/class/net)|$(ip route)"
		podman run --detach --name same --network kind --publish 127.0.0.1:7000:7000 --entrypoint sleep "$TREACLE_NODE_IMAGE" infinity >/dev/null
		` + storage + `
		read -r code
		podman ps --format '{{.Names}} {{.State}}' | cut -c-4
		exit "$code"`
	runs := []*run{start(t, checkout, script), start(t, asInModuleCache(t), script)}
	var stores []string
	for _, r := range runs {
		g.Expect(r.line()).To(Equal(r.cmd.Dir + "|two words|lo|"))
		stores = append(stores, r.line())
	}
	for i, r := range runs {
		g.Expect(stores[i]).To(BeADirectory())
		fmt.Fprintln(r.in, 40+i)
		g.Expect(r.line()).To(Equal("same"))
		g.Expect(r.cmd.Wait()).To(MatchError(fmt.Sprint("exit status ", 40+i)))
		g.Expect(stores[i]).NotTo(BeAnExistingFile())
	}
}

func TestEachSignalArrivesOnce(t *testing.T) {
	g := NewWithT(t)
	r := start(t, checkout, `trap 'echo INT' INT; trap 'echo HUP' HUP; trap 'echo TERM; exit 9' TERM; echo ready; while :; do sleep 0.1; done 2>/dev/null`)
	g.Expect(r.line()).To(Equal("ready"))
	pid := r.cmd.Process.Pid
	g.Expect(syscall.Kill(-pid, syscall.SIGINT)).To(Succeed()) // to the group, as a terminal sends it
	g.Expect(r.line()).To(Equal("INT"))
	g.Expect(syscall.Kill(pid, syscall.SIGHUP)).To(Succeed())
	g.Expect(r.line()).To(Equal("HUP"))
	g.Expect(syscall.Kill(pid, syscall.SIGTERM)).To(Succeed())
	g.Expect(r.line()).To(Equal("TERM"))
	g.Expect(r.cmd.Wait()).To(MatchError("exit status 9"))
}

func TestAKilledRunEndsAndIsSweptByTheNext(t *testing.T) {
	g := NewWithT(t)
	r := start(t, checkout, storage+"; sleep infinity")
	store := r.line()
	g.Expect(store).To(BeADirectory())
	g.Expect(r.cmd.Process.Kill()).To(Succeed())
	// The output ends when the last process inside does.
	ended := make(chan bool, 1)
	go func() { ended <- r.out.Scan() }()
	g.Eventually(ended, time.Minute).Should(Receive(BeFalse()))
	g.Expect(r.cmd.Wait()).To(MatchError("signal: killed"))

	g.Expect(start(t, checkout, "true").cmd.Wait()).To(Succeed())
	g.Expect(store).NotTo(BeAnExistingFile())
}

func TestAnEngineThatAnswersIsUsed(t *testing.T) {
	g := NewWithT(t)
	bin := t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(bin, "docker"), []byte("#!/bin/sh\necho Docker version 28\n"), 0o755)).To(Succeed())
	r := start(t, checkout, `echo "$$ $TREACLE_NODE_IMAGE"`, "PATH="+bin+":"+os.Getenv("PATH"))
	g.Expect(strings.TrimSpace(r.line())).To(Equal(fmt.Sprint(r.cmd.Process.Pid)))
	g.Expect(r.cmd.Wait()).To(Succeed())
}
