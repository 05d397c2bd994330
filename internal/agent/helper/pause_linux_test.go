package helper

import (
	"bufio"
	"os/exec"
	"testing"

	"github.com/treacle-test/treacle/internal/testing/testenv"
)

func TestRuntimeIsToldFromTheWorkload(t *testing.T) {
	for _, c := range []struct {
		name, program string
		want          bool
	}{
		{"runc:[2:INIT]", "runc", true},
		{"crun", "/usr/bin/crun", true},
		{"memfd:crun_clon", "/usr/bin/crun", true},
		{"3", "/usr/bin/crun", true},
		{"3", "/usr/bin/postgres", false},
		{"cruncher", "cruncher", false},
	} {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "sh"), "-c", `printf %s "$0" >/proc/self/comm; echo; read -r _`, c.name)
		cmd.Args[0] = c.program
		in, _ := cmd.StdinPipe()
		out, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		if _, err := bufio.NewReader(out).ReadByte(); err != nil {
			t.Fatal(err)
		}
		if got := isRuntime(cmd.Process.Pid); got != c.want {
			t.Errorf("isRuntime(%s, started as %s) = %t", c.name, c.program, got)
		}
		in.Close()
		_ = cmd.Wait() // read fails at the end of its input
	}
}
