package attach

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/testing/insist"
)

func Test32BitProcessIsRefused(t *testing.T) {
	const base, headers = 0x8048000, 52 + 32
	code := []byte{0xb8, 29, 0, 0, 0, 0xcd, 0x80, 0xeb, 0xf7} // pause, for ever
	program, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header32
		elf.Prog32
	}{
		elf.Header32{Ident: [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1}, Type: 2, Machine: 3, Version: 1, Entry: base + headers, Phoff: 52, Ehsize: 52, Phentsize: 32, Phnum: 1},
		elf.Prog32{Type: 1, Vaddr: base, Filesz: headers + 9, Memsz: headers + 9, Flags: 5, Align: 4096},
	})
	insist.OK(t, err)
	r := newRig(t)
	path := filepath.Join(r.base, "i386")
	insist.OK(t, os.WriteFile(path, append(program, code...), 0o755))
	pid := r.start(exec.Command(path))
	insist.Eventually(t, "it to pause", func() bool { return strings.HasPrefix(field(readProc(pid, "status"), "State"), "S") })
	if got := r.refusal(pid, r.dir); !strings.Contains(got, "32-bit") {
		t.Error(got)
	}
	r.verifyRunning(pid)
}
