package attach

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/mounts"
	"github.com/treacle-test/treacle/internal/ptrace"
)

// keeperName is argv[0] of the keeper. Its arguments are the journal's path, and --id with its owner.
const keeperName = "treacle-attach"

// The descriptors that a keeper inherits. Only the first keeper gets the tree, and Repair's only the journal.
const (
	journalFD = 3 + iota
	realFD
	treeFD
)

// openingBudget is how long attaching waits for a moment at which no SQLite connection is half open.
const openingBudget = 2 * time.Second

// Any program that can attach can be its own keeper, with no call in its main.
func init() {
	if len(os.Args) == 4 && os.Args[0] == keeperName {
		keep(os.Args[1])
		os.Exit(0)
	}
}

type order string

const (
	orderAttach  order = "attach"
	orderRemove  order = "remove"  // once more, whatever can be
	orderRecover order = "recover" // as remove, after a keeper's death
	orderRepair  order = "repair"  // after the server's death
)

type answer struct {
	Files   []File   `json:"files,omitempty"` // uncovered, or draining
	Refusal *Refusal `json:"refusal,omitempty"`
	Error   string   `json:"error,omitempty"`
}

type keeper struct {
	journal journal
	site    site
	real    *os.File
	posix   map[uint64]bool // inodes that a freeze has shown to take POSIX locks, so that draining does not freeze again and again
}

// keep obeys the server until that dies, and then repairs the workload. A server that is done kills it.
func keep(path string) {
	signal.Ignore(unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE)
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // it would read "exe"
	k := &keeper{journal: journal{os.NewFile(journalFD, path)}, posix: map[uint64]bool{}}
	orders, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var o order
		orphaned := orders.Decode(&o) != nil
		if orphaned {
			o = orderRepair
		}
		files, err := k.obey(o)
		if orphaned {
			if err == nil {
				_ = k.journal.discard() // else Repair finds it
			}
			return
		}
		a := answer{Files: distinct(files)}
		if err != nil && !errors.As(err, &a.Refusal) {
			a.Error = err.Error()
		}
		_ = answers.Encode(a) // the next read notices a dead server
	}
}

func (k *keeper) obey(o order) (files []File, err error) {
	if k.site, err = k.journal.read(); err != nil {
		return nil, err
	}
	if k.real == nil && o != orderRepair {
		k.real = os.NewFile(realFD, k.site.Dir)
	}
	switch o {
	case orderAttach:
		tree := os.NewFile(treeFD, "the new mount")
		defer tree.Close()
		return k.attach(tree)
	case orderRemove:
		return k.remove(true)
	}
	lost := k.site.Locks
	files, err = k.remove(o == orderRecover)
	if o == orderRepair && err == nil { // for calls that were under way at the unmount
		files, err = k.remove(false)
	}
	for _, l := range lost {
		err = errors.Join(err, l.retake(k.site))
	}
	return files, err
}

func (k *keeper) record(locks []heldLock) error {
	if len(locks) == 0 {
		return nil
	}
	k.site.Locks = locks
	return k.journal.write(k.site)
}

// attach mounts the tree and moves the workload onto it. After a failure the workload has its own
// files back, and a removal takes away the mount with whatever was opened on it meanwhile.
func (k *keeper) attach(tree *os.File) (uncovered []File, err error) {
	id, err := identify(int(k.real.Fd()), "")
	if err != nil {
		return nil, err
	}
	from := side{site: k.site, mount: id.mount, path: pathOf(k.real)}
	users, err := from.users()
	if err != nil {
		return nil, err
	}
	for _, err := range []error{checkKernel(), checkTracers(users), checkUsers(users), checkSockets(k.site.PID, k.real, users)} {
		if err != nil {
			return nil, err
		}
	}
	c := newCrossing(from, tree, k.real)
	defer c.close()
	c.prepare(users)
	if err := c.step("prepared"); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(openingBudget); ; time.Sleep(20 * time.Millisecond) {
		var opening *File
		err := ptrace.Run(func(f *ptrace.Freezer) error {
			users, err := from.freeze(f, nil)
			if err != nil {
				return refuse("", "%v", err)
			}
			if err := checkUsers(users); err != nil {
				return err
			}
			if opening = c.opening(users); opening == nil {
				uncovered, err = k.mount(f, c, users)
			}
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case opening == nil:
			return append(uncovered, from.mappings(whyMapped)...), nil
		case time.Now().After(deadline):
			return nil, refuse("have it run a query", "%s (pid %d) has opened %s like a SQLite database and not used it yet, and its locks would be split",
				opening.Process, opening.PID, opening.Path)
		}
	}
}

func (k *keeper) mount(f *ptrace.Freezer, c *crossing, users []user) ([]File, error) {
	if err := c.step("frozen"); err != nil {
		return nil, err
	}
	if namespaceOf(k.site.PID) != k.site.Namespace {
		return nil, refuse("", "process %d has ended", k.site.PID)
	}
	if err := mounts.Graft(k.site.PID, c.onto, "/", c.from.path); err != nil {
		return nil, err
	}
	if err := c.step("mounted"); err != nil {
		return nil, err
	}
	users, err := c.from.freeze(f, users) // whoever opened a real file just before the mount
	if err != nil {
		return nil, err
	}
	uncovered, err := c.plan(users)
	if err != nil {
		return nil, err
	}
	return uncovered, c.swap(f, users, k.record)
}

// remove takes the mount away and moves the workload off it, as far as it can now. It returns what is left.
func (k *keeper) remove(served bool) ([]File, error) {
	cover, err := k.site.cover()
	if err != nil {
		return nil, err
	}
	if cover != nil && cover.beneath != "" {
		return []File{{Path: ".", Why: fmt.Sprintf("the mount stays until %s, which was mounted on it, is unmounted", cover.beneath)}}, nil
	}
	if cover != nil && !served { // every moment that it stays is an error for the workload
		if err := cover.unmount(); err != nil {
			return nil, err
		}
		cover = nil
	}
	from := side{site: k.site, mount: k.site.Mount, path: "/"}
	if cover != nil {
		from.path = cover.path
	}
	users, err := from.users()
	if err != nil {
		return nil, err
	}
	var left []File
	if cover != nil || len(users) > 0 {
		if left, err = k.leave(from, users, cover, served); err != nil {
			return nil, err
		}
	}
	from.path = "/"
	return append(left, from.mappings(whyMapped)...), nil
}

func (k *keeper) leave(from side, users []user, cover *cover, served bool) (left []File, err error) {
	if k.real == nil {
		if k.real, err = k.site.reopen(); err != nil {
			return nil, err
		}
	}
	real, err := identify(int(k.real.Fd()), "")
	if err != nil {
		return nil, err
	}
	c := newCrossing(from, k.real, k.real)
	c.posix = k.posix
	defer c.close()
	if movable, left := c.prepare(users); !movable && cover == nil {
		return left, nil
	}
	if err := c.step("prepared"); err != nil {
		return nil, err
	}
	err = ptrace.Run(func(f *ptrace.Freezer) error {
		users, err := from.freeze(f, nil)
		if err != nil {
			return err
		}
		if err := c.step("frozen"); err != nil {
			return err
		}
		if served {
			c.backing = readBacking(k.site.Server, real.mount)
		}
		if cover != nil {
			if opening := c.opening(users); opening != nil {
				left = []File{*opening}
				return nil
			}
			if err := cover.unmount(); err != nil {
				return err
			}
		}
		if err := c.step("unmounted"); err != nil {
			return err
		}
		if left, err = c.plan(users); err != nil {
			return err
		}
		return c.swap(f, users, k.record)
	})
	return left, err
}
