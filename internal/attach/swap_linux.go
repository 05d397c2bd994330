package attach

import (
	"errors"
	"fmt"
	"slices"

	"github.com/treacle-test/treacle/internal/ptrace"
)

// atStep is called between the steps of attaching and removing. Tests fail or kill the keeper there.
var atStep = func(string) error { return nil }

// swap carries out the plan, and undoes it on failure. record is told of the locks before they move.
func (c *crossing) swap(f *ptrace.Freezer, users []user, record func([]heldLock) error) error {
	var moving []*openFile
	var locks []heldLock
	for _, file := range c.files {
		if file.twin < 0 {
			continue
		}
		// A file that is one descriptor's alone need not come back onto the mount if the removal fails.
		if !c.leaving() || len(file.all) > 1 {
			if err := file.hold(); errors.Is(err, ptrace.ErrGone) {
				continue
			} else if err != nil {
				return err
			}
		}
		moving = append(moving, file)
		if len(file.locks) > 0 {
			locks = append(locks, heldLock{PID: file.pid, FD: file.fd, Inode: file.inode, Locks: file.locks})
		}
	}
	if err := record(locks); err != nil {
		return err
	}
	var undo []func() error
	err := c.forward(f, users, moving, &undo)
	if err != nil {
		for _, step := range slices.Backward(undo) {
			if failed := step(); failed != nil {
				err = fmt.Errorf("%w; and rolling back: %w", err, failed)
			}
		}
	}
	return err
}

func (c *crossing) forward(f *ptrace.Freezer, users []user, moving []*openFile, undo *[]func() error) error {
	forth, back := map[int][]ptrace.Swap{}, map[int][]ptrace.Swap{}
	for _, file := range moving {
		if err := handOver(file.locks, file.old, file.twin); err != nil {
			return fmt.Errorf("%s: %w", file.path, err)
		}
		*undo = append(*undo, func() error { return handOver(file.locks, file.twin, file.old) })
		for _, d := range file.all {
			forth[d.pid] = append(forth[d.pid], ptrace.Swap{FD: d.fd, CloseOnExec: d.closeOnExec, With: file.twin})
			back[d.pid] = append(back[d.pid], ptrace.Swap{FD: d.fd, CloseOnExec: d.closeOnExec, With: file.old})
		}
	}
	if err := c.step("locks"); err != nil {
		return err
	}
	for _, u := range users {
		err := c.replace(f, u, forth[u.pid], func() error { return c.step("borrowed") })
		*undo = append(*undo, func() error {
			held := slices.DeleteFunc(back[u.pid], func(s ptrace.Swap) bool { return s.With < 0 })
			return c.replace(f, u, held, func() error { return nil })
		})
		if err == nil {
			err = c.step("process")
		}
		if err != nil {
			return err
		}
	}
	return c.step("swapped")
}

// replace swaps one process's descriptors, and calls after while it still has the process's thread.
func (c *crossing) replace(f *ptrace.Freezer, u user, swaps []ptrace.Swap, after func() error) error {
	if len(swaps) == 0 {
		return nil
	}
	err := f.Borrow(u.pid, func(caller *ptrace.Caller) error {
		if err := caller.Replace(swaps, u.spare); err != nil {
			return err
		}
		return after()
	})
	if err == nil || errors.Is(err, ptrace.ErrGone) {
		return nil
	}
	return fmt.Errorf("swapping the files of %s: %w", u, err)
}

func (c *crossing) step(name string) error {
	if c.leaving() {
		return atStep("remove/" + name)
	}
	return atStep("attach/" + name)
}
