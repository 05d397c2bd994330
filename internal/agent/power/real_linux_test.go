package power_test

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// disk is a real filesystem on a loop device of the test's own.
type disk struct {
	t                 *testing.T
	kind, image, root string
	device            string
	uses              int
}

func output(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(testenv.Program(t, program), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func newDisk(t *testing.T, kind string) *disk {
	d := &disk{t: t, kind: kind, image: filepath.Join(t.TempDir(), "image"), root: t.TempDir()}
	insist.OK(t, os.WriteFile(d.image, nil, 0o600))
	insist.OK(t, os.Truncate(d.image, 320<<20)) // XFS takes no less than 300 MB
	output(t, "mkfs."+kind, append(map[string][]string{"ext4": {"-b", "4096", "-E", "lazy_itable_init=0"}}[kind], "-q", d.image)...)
	d.device = output(t, "losetup", "--find", "--show", d.image)
	// A device that is detached while it is open goes with its last user, so not even a killed test leaves it behind.
	keep, err := os.Open(d.device)
	insist.OK(t, err)
	t.Cleanup(func() { keep.Close() })
	d.mount()
	t.Cleanup(d.unmount)
	info, err := unix.IoctlLoopGetStatus64(int(keep.Fd()))
	insist.OK(t, err)
	info.Flags |= unix.LO_FLAGS_AUTOCLEAR
	insist.OK(t, unix.IoctlLoopSetStatus64(int(keep.Fd()), info))
	return d
}

// mount puts off ext4's periodic commit, which would only keep more.
func (d *disk) mount() {
	insist.OK(d.t, unix.Mount(d.device, d.root, d.kind, 0, map[string]string{"ext4": "commit=600"}[d.kind]))
}

func (d *disk) unmount() { insist.OK(d.t, unix.Unmount(d.root, 0)) }

// prepare returns a new directory in which a script's work is durable.
func (d *disk) prepare(script string) string {
	d.uses++
	dir := filepath.Join(d.root, fmt.Sprint(d.uses))
	insist.OK(d.t, os.Mkdir(dir, 0o755))
	run(d.t, dir, script+"; syncfs .")
	return dir
}

// cut stops the filesystem with no flush of its data or its journal, and mounts it again.
func (d *disk) cut() {
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, which XFS shares
	root, err := os.Open(d.root)
	insist.OK(d.t, err)
	var st unix.Stat_t
	insist.OK(d.t, unix.Fstat(int(root.Fd()), &st))
	backing, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/loop/backing_file", unix.Major(st.Dev), unix.Minor(st.Dev)))
	insist.OK(d.t, err)
	insist.Equal(d.t, "the file behind the filesystem to stop", strings.TrimSpace(string(backing)), d.image)
	insist.OK(d.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
	insist.OK(d.t, root.Close())
	d.unmount()
	d.mount()
}

const (
	old     = "create f 8192a"
	intact  = "f=8192a"
	nothing = "nothing"
)

// shortCases say what a cut leaves, after old and then a script. ext4 and xfs are set where those differ from
// the model. The manual's table of differences lists them.
var shortCases = []struct{ script, model, ext4, xfs string }{
	{script: "write f 10b", model: intact},
	{script: "write f 10b; fsync f; write f 5c", model: "f=10b,8182a"},
	{script: "append f 10b", model: intact},
	{script: "append f 10b; fdatasync f; append f 10c", model: "f=8192a,10b"},
	{script: "store f 10b", model: intact},
	{script: "msync f 10b", model: "f=10b,8182a"},
	{script: "dsync f 10b", model: "f=10b,8182a"},
	{script: "allocate f 9000_", model: intact},
	{script: "allocate f 9000_; fsync f", model: "f=8192a,808_"},
	{script: "punch f 4096_", model: intact},
	{script: "truncate f 0_", model: intact},
	{script: "truncate f 10_; fsync f", model: "f=10a"},
	{script: "create g 10b", model: intact},
	{script: "create g 10b; fsync g", model: intact + " g=10b"},
	{script: "create g 10b; fsync .", model: intact + " g"},
	{script: "mkdir d; create d/g 10b; fsync d/g", model: "d/ d/g=10b " + intact},
	{script: "unlink f", model: intact},
	{script: "unlink f; fsync .", model: nothing},
	{script: "link f g; symlink h", model: intact},
	{script: "rename f g", model: intact},
	{script: "rename f g; fsync g", model: "g=8192a"},
	{script: "create g 10b; fsync g; rename g f", model: intact + " g=10b"},
	{script: "create g 10b; fsync g; rename g f; fsync .", model: "f=10b"},

	{script: "create g 10b; rename g f; fsync .", model: "f", ext4: "f=10b or f=10_"},
	{script: "rename f g; fdatasync g", model: "g=8192a", ext4: intact},
	{script: "create g; write f 10b; fsync f", model: "f=10b,8182a", ext4: "f=10b,8182a g or f=10b,8182a", xfs: "f=10b,8182a g or f=10b,8182a"},
	{script: "append f 4000000a; fsync f; write f 10b@3000000; dsync f 10c", model: "f=10c,2999990a,10b,1008182a", ext4: "f=10c,4008182a", xfs: "f=10c,4008182a"},
	{script: "direct f 4096b", model: intact, ext4: "f=4096b,4096a", xfs: "f=4096b,4096a"},
	{script: "write f 10b; sync_file_range f", model: intact, ext4: "f=10b,8182a", xfs: "f=10b,8182a"},
	{script: "write f 10b; syncfs .", model: intact, ext4: "f=10b,8182a", xfs: "f=10b,8182a"},
	{script: "chmod f", model: "f*=8192a", ext4: intact, xfs: intact},
}

func TestShortCases(t *testing.T) {
	for _, cache := range cacheModes {
		t.Run(string(cache), func(t *testing.T) {
			t.Parallel()
			s := startServer(t)
			for _, c := range shortCases {
				v := s.wrap(t, Setup{Cache: cache}, old)
				v.run(c.script)
				v.rollBack(0)
				insist.Equal(t, c.script, cmp.Or(readTree(t, v.Real).String(), nothing), c.model)
			}
		})
	}
}

// These do not run in parallel with others, whose mount namespaces would keep the filesystems mounted.
func onRealFilesystems(t *testing.T, test func(t *testing.T, d *disk)) {
	for _, kind := range []string{"ext4", "xfs"} {
		t.Run(kind, func(t *testing.T) { test(t, newDisk(t, kind)) })
	}
}

func TestShortCasesOnRealFilesystems(t *testing.T) {
	onRealFilesystems(t, func(t *testing.T, d *disk) {
		var early []string
		for _, c := range shortCases {
			dir := d.prepare(old)
			run(t, dir, c.script)
			all := readTree(t, dir).String()
			d.cut()
			got := cmp.Or(readTree(t, dir).String(), nothing)
			switch want := cmp.Or(map[string]string{"ext4": c.ext4, "xfs": c.xfs}[d.kind], c.model); {
			case slices.Contains(strings.Split(want, " or "), got):
			case got == all: // any process on the machine may call sync
				early = append(early, c.script)
			default:
				t.Errorf("%s: got %s, want %s", c.script, got, want)
			}
		}
		if t.Log("written early:", early); len(early) > 3 {
			t.Errorf("nothing was lost after any of %q", early)
		}
	})
}

// A real filesystem may keep more than the model. If it ever kept less, the model would hide a loss.
func TestRandomScriptsOnRealFilesystems(t *testing.T) {
	onRealFilesystems(t, func(t *testing.T, d *disk) {
		for seed := range testenv.Rounds(6, 200) {
			dir := d.prepare(start)
			ref := &reference{}
			script := play(t, seed, nameVerbs+dataVerbs+sizeVerbs+"fsync fsync fsync", ref, func(s step) error { return s.apply(dir) })
			d.cut()
			got := readTree(t, dir)
			least := ref.stored()
			if !ref.commitUntil(func() bool {
				disk := ref.disk()
				for name, n := range disk {
					if synced := n.storedAt >= n.usedAt; synced && string(got[name]) != string(n.stored) {
						return false
					}
				}
				return slices.Equal(got.paths(), slices.Sorted(maps.Keys(disk)))
			}) {
				t.Errorf("seed %d: after\n%s\nthe cut left\n%v\nand the model keeps\n%v", seed, script, got, least)
			}
		}
	})
}
