package attach

import (
	"encoding/json"
	"errors"
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// keeperName is argv[0] of the keeper. Its arguments are the journal's path, and --id with its owner.
const keeperName = "treacle-attach"

// The descriptors that a keeper inherits. Only the first keeper gets the tree, and Repair's only the journal.
const (
	journalFD = 3 + iota
	realFD
	treeFD
)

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
