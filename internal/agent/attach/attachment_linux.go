package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/agent/mounts"
	"github.com/treacle-test/treacle/internal/agent/rules"
)

// How long Remove waits for the filesystem's last user before it says draining: one that it can name, and any other.
const (
	drainBudget   = 2 * time.Second
	unknownBudget = 10 * time.Second
)

// closingBudget is how long a removal holds back new SQLite connections while it waits for the open ones to close.
const closingBudget = time.Second

// Attachment is a directory that this process serves to a running workload.
type Attachment struct {
	dir       string
	rules     *rules.Set
	server    *faultfs.Server
	real      *os.File
	journal   journal
	keeper    *child
	uncovered []File
	unmounted bool        // used only by run
	patient   atomic.Bool // Remove has been called since the last sweep began

	leave   func()
	leaving chan struct{}
	broken  chan struct{}
	done    chan struct{}

	mu      sync.Mutex
	err     error     // why it is broken
	swept   time.Time // when the first sweep ended
	left    []File    // after the last sweep
	failure error     // of the last sweep
}

// Start attaches dir, as process pid sees it, for every process in that mount namespace. A [*Refusal]
// changed nothing, and any other failure has been rolled back. If the rollback is still draining, the
// attachment is returned with the error, and this process must live until [Attachment.Done].
func Start(ctx context.Context, pid int, dir string, set *rules.Set, o Options) (*Attachment, error) {
	o.Journals = cmp.Or(o.Journals, DefaultJournals)
	a := &Attachment{dir: dir, rules: set, leaving: make(chan struct{}), broken: make(chan struct{}), done: make(chan struct{})}
	a.leave = sync.OnceFunc(func() { close(a.leaving) })
	if err := a.prepare(pid, o); err != nil {
		return nil, err
	}
	// An attach that has begun is finished and then removed: that is gentler than killing the keeper.
	attached, err := a.keeper.ask(context.WithoutCancel(ctx), order{Task: taskAttach}, nil)
	if err = cmp.Or(err, ctx.Err()); err == nil {
		a.uncovered = attached.Files
		a.server.Suspend(false)
		go a.run()
		return a, nil
	}
	a.rules = rules.NewSet() // the caller's never applied here, and are not ours to clear
	go a.run()
	_ = a.Remove(context.WithoutCancel(ctx)) // what matters is whether it ended
	if refusal := new(Refusal); !errors.As(err, &refusal) {
		err = fmt.Errorf("attaching %s of process %d: %w", dir, pid, err)
	}
	select {
	case <-a.done:
		return nil, err
	default:
		return a, errors.Join(err, a.unfinished())
	}
}

// prepare does all that the workload cannot notice: the checks, a mount that is nowhere yet, the journal and the keeper.
func (a *Attachment) prepare(pid int, o Options) (err error) {
	if a.real, err = survey(pid, a.dir, o); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			a.real.Close()
		}
	}()
	tree, err := a.serve(o)
	if err != nil {
		return err
	}
	defer tree.Close()
	real, err := identify(int(a.real.Fd()), "")
	if err != nil {
		return err
	}
	ours, err := identify(int(tree.Fd()), "")
	if err != nil {
		return err
	}
	if a.journal, err = newJournal(o.Journals); err != nil {
		return err
	}
	err = a.journal.write(site{
		Boot: bootID(), Owner: o.Owner, PID: pid, Namespace: namespaceOf(pid), Dir: a.dir,
		Inode: real.inode, Mount: ours.mount, Device: ours.device, Server: os.Getpid(),
	})
	if err == nil {
		a.keeper, err = startKeeper(a.journal, a.real, tree)
	}
	if err != nil {
		return errors.Join(err, a.journal.discard())
	}
	return nil
}

// serve starts the filesystem and returns a detached mount of it. The mount that it is cloned from is
// made in a namespace that ends with this call.
func (a *Attachment) serve(o Options) (tree *os.File, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked
		if err = unix.Unshare(unix.CLONE_NEWNS); err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
		}
		if err != nil {
			err = refuse("run as root, outside any sandbox", "making a mount namespace takes CAP_SYS_ADMIN (%v)", err)
			return
		}
		tree, err = a.mount(o)
	}()
	<-done
	return tree, err
}

func (a *Attachment) mount(o Options) (*os.File, error) {
	stage := o.Journals // any directory would do
	fd, err := unix.FcntlInt(a.real.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	a.server, err = faultfs.Mount(stage, os.NewFile(uintptr(fd), a.dir), faultfs.Options{
		Rules: a.rules, Cache: faults.Direct, Shared: true, Attached: true, Source: "treacle:" + o.Owner, SubPath: o.SubPath,
	})
	if errors.Is(err, faultfs.ErrNoPassthrough) {
		return nil, refuse("", "attaching needs %v", faultfs.ErrNoPassthrough)
	} else if err != nil {
		return nil, refuse("", "%v", err)
	}
	a.server.Suspend(true)                                      // no fault may catch the swap
	defer func() { _ = unix.Unmount(stage, unix.MNT_DETACH) }() // or the namespace's end does it
	top, err := mounts.OpenPath(stage)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return mounts.Clone(top, "")
}

// run waits for a reason to leave, and then sweeps until the filesystem's last user has gone.
func (a *Attachment) run() {
	defer close(a.done)
	defer a.release()
	select {
	case <-a.server.Done():
		return
	case <-a.leaving:
	case <-a.keeper.exited:
	}
	a.server.Suspend(true)
	a.rules.Clear() // a thread that sleeps in a fault cannot be frozen
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		left, err := a.sweep()
		a.mu.Lock()
		a.left = left
		a.failure = err
		a.swept = cmp.Or(a.swept, time.Now())
		a.mu.Unlock()
		select {
		case <-a.server.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (a *Attachment) sweep() ([]File, error) {
	o := order{Task: taskRemove}
	select {
	case <-a.keeper.exited:
		a.fail(a.keeper.lost())
		next, err := startKeeper(a.journal, a.real)
		if err != nil {
			return nil, err
		}
		a.keeper = next
		o.Task = taskRecover
	default:
	}
	if a.patient.Swap(false) {
		o.Patience = closingBudget
	}
	swept, err := a.askBehindDoor(o)
	if errors.Is(err, errKeeperLost) || err != nil && o.Task == taskRecover {
		a.fail(err)
	}
	return swept.Files, err
}

// askBehindDoor keeps new SQLite connections off the mount while the keeper tries to take it away.
func (a *Attachment) askBehindDoor(o order) (answer, error) {
	door := a.server.Door()
	if a.unmounted {
		return a.keeper.ask(context.Background(), o, door.Seal)
	}
	o.Openers = door.Hold(mayBeDatabase)
	swept, err := a.keeper.ask(context.Background(), o, door.Seal)
	if a.unmounted = swept.Unmounted; a.unmounted {
		door.Divert()
	} else {
		door.Release()
	}
	return swept, err
}

func (a *Attachment) fail(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err == nil {
		a.err = fmt.Errorf("the attachment of %s broke, and its faults are off: %w", a.dir, err)
		close(a.broken)
	}
}

func (a *Attachment) release() {
	select {
	case <-a.keeper.exited: // its death let go of the filesystem, and may have cost the workload a lock
		_, _ = a.sweep() // which records the failure
	default:
	}
	a.keeper.stop()
	a.real.Close()
	if err := a.journal.discard(); err != nil {
		a.fail(err)
	}
}

// Uncovered lists what the workload had open or mapped that no fault can reach.
func (a *Attachment) Uncovered() []File { return a.uncovered }

// Connection is the mount's number in fusectl.
func (a *Attachment) Connection() uint32 { return a.server.Connection() }

// Done is closed when nothing is left: after a removal, or once the workload's namespace has ended.
func (a *Attachment) Done() <-chan struct{} { return a.done }

// Broken is closed when the keeper has died. The attachment then removes itself.
func (a *Attachment) Broken() <-chan struct{} { return a.broken }

// Err says why the attachment is broken, or is nil.
func (a *Attachment) Err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.err
}

// Remove clears the rules and gives the workload its real files back. It returns nil only when the kernel
// has let go of the filesystem, so that nothing can be left. After [*Draining] or another failure the
// removal goes on in the background, and Remove may be called again.
func (a *Attachment) Remove(ctx context.Context) error {
	a.patient.Store(true)
	a.leave()
	start := time.Now()
	for {
		select {
		case <-a.done:
			return a.Err()
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("waiting for the removal from %s: %w", a.dir, ctx.Err()), a.Err())
		case <-time.After(drainBudget):
		}
		a.mu.Lock()
		named := len(a.left) > 0
		// The first sweep may have thousands of files to move, and has a budget of its own.
		overdue := !a.swept.IsZero() && min(time.Since(a.swept), time.Since(start)) >= unknownBudget
		a.mu.Unlock()
		if named || overdue {
			return errors.Join(a.unfinished(), a.Err())
		}
	}
}

func (a *Attachment) unfinished() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.failure != nil:
		return fmt.Errorf("removing the mount from %s: %w", a.dir, a.failure)
	case len(a.left) > 0:
		return &Draining{Dir: a.dir, Files: a.left}
	}
	return &Draining{Dir: a.dir, Files: []File{{Path: ".", Why: "held by a socket bound in it, or by a mount namespace or process that left with a copy"}}}
}
