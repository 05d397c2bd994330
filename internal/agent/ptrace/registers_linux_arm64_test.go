package ptrace

import (
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// A vigil sets some registers once, and then compares them for ever with what they should hold.
type vigil struct{ set, compare []uint32 }

// vigils cover what a jump or a system call would destroy. Only some processors have SVE; that of `make guest-arm64` does.
func vigils() map[string]vigil {
	all := map[string]vigil{
		"x17":  {[]uint32{0xd2800551}, []uint32{0xf100aa3f}},                         // mov x17, 42; cmp x17, 42
		"NEON": {[]uint32{0xd2800541, 0x9e670020}, []uint32{0x9e660002, 0xf100a85f}}, // mov x1, 42; fmov d0, x1; fmov x2, d0; cmp x2, 42
	}
	if cpu.ARM64.HasSVE {
		all["SVE"] = vigil{
			[]uint32{0x2518e3e0, 0x2538c020, 0x04bf5022}, // ptrue p0.b; dup z0.b, 1; rdvl x2, 1
			[]uint32{0x04012001, 0x9e660021, 0xeb02003f}, // uaddv d1, p0, z0.b; fmov x1, d1; cmp x1, x2
		}
	}
	return all
}

// start runs the vigil as a program, which dies of an illegal instruction at the first difference.
func (v vigil) start(t *testing.T) int {
	const base, headers = 0x400000, 64 + 56
	again := 0x54000000 | uint32(-len(v.compare))&0x7ffff<<5 // b.eq to the comparison
	code := slices.Concat(v.set, v.compare, []uint32{again, 0})
	size := uint64(headers + 4*len(code))
	program, _ := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Type: 2, Machine: 183, Version: 1, Entry: base + headers, Phoff: 64, Ehsize: 64, Phentsize: 56, Phnum: 1},
		elf.Prog64{Type: 1, Vaddr: base, Filesz: size, Memsz: size, Flags: 5, Align: 1 << 16},
	})
	program, _ = binary.Append(program, binary.LittleEndian, code)
	path := filepath.Join(t.TempDir(), "vigil")
	if err := os.WriteFile(path, program, 0o755); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(path)
	launch(t, cmd)
	keepsRunning(t, cmd.Process.Pid)
	return cmd.Process.Pid
}

// keepsRunning waits until a process has spent two more ticks in its own code.
func keepsRunning(t *testing.T, pid int) {
	t.Helper()
	ticks := func() int {
		if ended(pid) {
			t.Fatal("a register has changed")
		}
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		n, _ := strconv.Atoi(strings.Fields(string(stat))[13])
		return n
	}
	start := ticks()
	insist.Within(t, 30*time.Second, "it to run", func() bool { return ticks() > start+1 })
}

func TestRegistersSurviveACall(t *testing.T) {
	for name, v := range vigils() {
		t.Run(name, func(t *testing.T) {
			pid := v.start(t)
			for range testenv.Rounds(5, 100) {
				if _, err := getpid(pid); err != nil {
					t.Fatal(err)
				}
				keepsRunning(t, pid)
			}
		})
	}
}

func TestRegistersSurviveTheTracer(t *testing.T) {
	for name, v := range vigils() {
		t.Run(name, func(t *testing.T) {
			pid := v.start(t)
			for range testenv.Rounds(5, 100) {
				tracer := play(t, "borrower", strconv.Itoa(pid))
				_ = tracer.Process.Kill()
				_ = tracer.Wait()
				keepsRunning(t, pid)
			}
		})
	}
}
