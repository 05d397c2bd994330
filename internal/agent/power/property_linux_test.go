package power_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

const (
	// Each verb is there as often as it should be drawn.
	nameVerbs = "create create mkdir symlink link rename rename rename exchange unlink rmdir "
	dataVerbs = "write write write append append store allocate "
	sizeVerbs = "truncate truncate punch "
	syncVerbs = "fsync fdatasync dsync msync "

	// start is what a random script finds on the disk.
	start = "mkdir d; mkdir e; create f 9000f; create g 100g; create d/f 5000h; link f d/g"
)

var randomPaths = strings.Fields(". f f f g g h d e d/f d/f d/g d/e e/f d/e/f")

// play applies random steps, and has a reference follow those that succeed. It returns them as a script.
func play(t *testing.T, seed int, verbs string, ref *reference, apply func(step) error) string {
	ref.root = newInode("/")
	for _, s := range parse(t, start+"; fsync f; fsync g; fsync d/f; fsync d") {
		ref.apply(s)
	}
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	size := func() int {
		return []int{random.IntN(200), random.IntN(3 * page), random.IntN(4) * page}[random.IntN(3)]
	}
	var script []string
	for length := 5 + random.IntN(35); len(script) < length; {
		s := step{verb: pick(strings.Fields(verbs)), path: pick(randomPaths)}
		if slices.Contains([]string{"link", "rename", "exchange"}, s.verb) {
			s.to = pick(randomPaths)
		} else if strings.Contains(dataVerbs+sizeVerbs+"create dsync msync ", " "+s.verb+" ") {
			s.offset = size()
			s.length = max(1, size())
			s.fill = byte('A' + len(script))
		}
		if s.verb == "truncate" {
			s.length = s.offset
		}
		if apply(s) == nil {
			ref.apply(s)
			script = append(script, s.String())
		}
	}
	return strings.Join(script, "; ")
}

func (v *volume) apply(s step) error {
	if s.verb != "failed-fsync" {
		return s.apply(v.dir)
	}
	if err := v.failFsync(s.path); !errors.Is(err, unix.EIO) {
		return fmt.Errorf("the fsync gave %w", err)
	}
	return nil
}

// judge returns why what a cut left is not allowed, and otherwise whether it kept more than it had to.
func judge(ref *reference, model faults.PowerModel, got tree) (keptMore bool, err error) {
	if model.Names == faults.NamesKept {
		ref.commit(len(ref.journal))
	}
	least := ref.stored().String()
	allowed := func() bool {
		disk := ref.disk()
		for name, n := range disk {
			if data, found := got[name]; !found || !isBetween(model, n.stored, data, ref.newest(n)) {
				return false
			}
		}
		return len(disk) == len(got)
	}
	if !allowed() && (model.Names != faults.NamesPrefix || !ref.commitUntil(allowed)) {
		return false, fmt.Errorf("the cut left\n%v\nand the reference has\n%v", got, least)
	}
	return got.String() != least, nil
}

// isBetween reports whether a model lets a file that had old on the disk and newest in the cache end up as got.
func isBetween(model faults.PowerModel, old, got, newest []byte) bool {
	model = model.WithDefaults()
	if model.Data == faults.DataLost {
		return string(got) == string(old)
	}
	if len(got) < len(old) || len(got) > len(newest) {
		return false
	}
	sector := int(model.Sector)
	for at := 0; at < len(got); {
		end := min(len(got), (at/sector+1)*sector)
		other := newest
		if at < len(old) {
			end = min(end, len(old))
			other = old
		} else if model.Data == faults.DataHoles {
			other = make([]byte, end)
		}
		if part := string(got[at:end]); part != string(newest[at:end]) && part != string(other[at:end]) {
			return false
		}
		at = end
	}
	return true
}

func TestRandomScriptsAgainstTheReference(t *testing.T) {
	const all = nameVerbs + dataVerbs + sizeVerbs + syncVerbs
	for name, c := range map[string]struct {
		model faults.PowerModel
		verbs string
		draws bool
	}{
		"default":       {verbs: all},
		"no sync":       {verbs: nameVerbs + dataVerbs + sizeVerbs},
		"posix":         {model: faults.PowerModel{Posix: true}, verbs: all},
		"names kept":    {model: faults.PowerModel{Names: faults.NamesKept}, verbs: all},
		"names prefix":  {model: faults.PowerModel{Names: faults.NamesPrefix}, verbs: all, draws: true},
		"torn":          {model: faults.PowerModel{Data: faults.DataTorn}, verbs: all, draws: true},
		"holes":         {model: faults.PowerModel{Data: faults.DataHoles, Sector: 512, Names: faults.NamesPrefix, Posix: true}, verbs: all, draws: true},
		"failed fsyncs": {verbs: nameVerbs + dataVerbs + syncVerbs + "failed-fsync failed-fsync failed-fsync"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startServer(t)
			var drew bool
			for seed := range testenv.Rounds(12, 400) {
				v := s.wrap(t, Setup{Cache: cacheModes[(seed+1)%len(cacheModes)], Model: c.model}, start)
				ref := &reference{posix: c.model.Posix}
				script := play(t, seed, c.verbs, ref, v.apply)
				v.call("Unmount", true, nil)
				before := readTree(t, v.Real).String()
				loss := v.rollBack(int64(seed))
				got := readTree(t, v.Real)
				keptMore, err := judge(ref, c.model, got)
				if err != nil {
					t.Fatalf("seed %d, %s mode: after\n%s\n%v", seed, v.Cache, script, err)
				}
				if got.String() != before && loss.Files+loss.Names == 0 {
					t.Errorf("seed %d: the cut changed the directory, and reported no loss", seed)
				}
				insist.Equal(t, "descriptors left", v.held(), 0)
				drew = drew || keptMore
			}
			insist.Equal(t, "some cut kept more than it had to", drew, c.draws)
		})
	}
}

func TestTheReferenceRejectsWrongCuts(t *testing.T) {
	torn := faults.PowerModel{Data: faults.DataTorn}
	for _, c := range []struct {
		model faults.PowerModel
		left  string
		right bool
	}{
		{left: "create f 8192a", right: true},
		{left: ""},
		{left: "create f 8192a; create g"},
		{left: "create f 8192b"},
		{model: torn, left: "create f 8192a; write f 4096b", right: true},
		{model: torn, left: "create f 8192a; write f 512b"},
		{model: torn, left: "create f 4096b"},
		{model: faults.PowerModel{Names: faults.NamesPrefix}, left: "create f 8192a; create g", right: true},
		{model: faults.PowerModel{Names: faults.NamesPrefix}, left: "create f 8192a; create h"},
	} {
		ref := &reference{root: newInode("/")}
		for _, s := range parse(t, "create f 8192a; fsync f; write f 8192b; create g; create h") {
			ref.apply(s)
		}
		dir := t.TempDir()
		run(t, dir, c.left)
		_, err := judge(ref, c.model, readTree(t, dir))
		insist.Equal(t, fmt.Sprintf("%q is allowed with %v", c.left, c.model), err == nil, c.right)
	}
}
