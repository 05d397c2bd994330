package crashtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/treacle-test/treacle/internal/command/localrun"
	"github.com/treacle-test/treacle/internal/verdict"
)

// rig runs the command and the check. It is safe for concurrent use.
type rig struct {
	Search
	workshop *workshop
	start    string // the directory as it was when the search began
}

var errTimeout = errors.New("timeout")

// outcome is what came of trying a point.
type outcome struct {
	localrun.TrialResult
	reached bool // false if the command ended before the point
	failure *Failure
}

// control proves that the command and the check work when nothing crashes.
func (r rig) control(ctx context.Context) error {
	store, err := r.workshop.copy(ctx, r.start)
	if err != nil {
		return err
	}
	defer remove(store) //nolint:errcheck // the workshop tries again, and reports it
	ran, err := r.command(ctx, localrun.Trial{Store: store, KeepPower: true})
	if err != nil {
		return err
	}
	complaint, err := r.check(ctx, store, ran.Stdout)
	if complaint != nil {
		return verdict.Fail("the check fails with no crash, so it cannot judge one: %s", excerpt(complaint.Error()))
	}
	return err
}

// try cuts the power at one point, and checks what is left.
func (r rig) try(ctx context.Context, p Point) (o outcome, err error) {
	crashed, err := r.workshop.copy(ctx, r.start)
	if err != nil {
		return o, err
	}
	defer remove(crashed) //nolint:errcheck // the workshop tries again, and reports it
	o.TrialResult, err = r.command(ctx, localrun.Trial{Store: crashed, Model: r.Model, Seed: r.seed(p), At: r.fault(p), StartAfter: r.StartAfter})
	if err != nil {
		return o, err
	}
	if !o.Started {
		return o, verdict.Fail("the command never printed %q, so it has no crash point; correct --start-after", r.StartAfter)
	}
	if o.reached = o.Cut != nil || p == End; !o.reached {
		return o, nil
	}
	// A check recovers the store, which would spoil the evidence.
	checked, err := r.workshop.copy(ctx, crashed)
	if err != nil {
		return o, err
	}
	defer remove(checked) //nolint:errcheck // likewise
	complaint, err := r.check(ctx, checked, o.Stdout)
	if complaint == nil {
		return o, err
	}
	o.failure = &Failure{Point: p, Call: o.Cut, Loss: o.Loss, Stdout: o.Stdout, Err: complaint, Replay: r.replay(p)}
	if err := r.workshop.keep(context.WithoutCancel(ctx), o.failure, crashed, o.Stderr); err != nil {
		return o, fmt.Errorf("keep the crashed directory of point %v: %w", p, err)
	}
	return o, nil
}

// command runs the command, which must either be cut or succeed.
func (r rig) command(ctx context.Context, t localrun.Trial) (localrun.TrialResult, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, errTimeout)
	defer cancel()
	t.Dir = r.Dir
	t.Command = r.Command
	ran, err := t.Run(ctx)
	switch {
	case errors.Is(err, errTimeout):
		return ran, verdict.Refuse("%s did not end within %v; give a command that does some work and exits, or raise --timeout", r.Command[0], r.Timeout)
	case err != nil && slices.Contains([]int{126, 127}, ran.ExitCode): // it cannot be run, or found
		return ran, verdict.Refuse("%w", err)
	case err == nil && ran.Cut == nil && ran.ExitCode != 0:
		return ran, verdict.Refuse("%s must succeed when nothing crashes, but it %s", r.Command[0], excerpt(exit(ran).Error()))
	}
	return ran, err
}

// check returns the check's complaint, or else an error if the check gave no answer.
func (r rig) check(ctx context.Context, store string, printed []byte) (complaint, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout, errTimeout)
	defer cancel()
	if r.CheckFunc != nil {
		complaint, err = r.checkInGo(ctx, Crash{Dir: store, Stdout: bytes.Clone(printed)})
	} else {
		complaint, err = r.checkInShell(ctx, store, printed)
	}
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("did not end within %v", r.Timeout), nil
	}
	return complaint, err
}

func (r rig) checkInShell(ctx context.Context, store string, printed []byte) (complaint, err error) {
	ran, err := localrun.Check{Dir: r.Dir, Store: store, Command: []string{"sh", "-c", r.Check}, Stdin: printed}.Run(ctx)
	if err != nil || ran.ExitCode == 0 {
		return nil, err
	}
	return exit(ran), nil
}

// checkInGo gives up on a function that outlasts ctx, and takes a panic for a complaint: a store may do either on a damaged file.
func (r rig) checkInGo(ctx context.Context, crash Crash) (complaint, err error) {
	if err := r.workshop.relink(crash.Dir); err != nil {
		return nil, err
	}
	answer := make(chan error, 1)
	go func() {
		complaint := errors.New("ended its goroutine, as t.Fatal does; return an error instead")
		defer func() {
			if reason := recover(); reason != nil {
				complaint = fmt.Errorf("panic: %v\n%s", reason, debug.Stack())
			}
			answer <- complaint
		}()
		complaint = r.CheckFunc(ctx, crash)
	}()
	select {
	case complaint = <-answer:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return complaint, nil
}

func exit(ran localrun.TrialResult) error {
	if said := bytes.TrimSpace(slices.Concat(ran.Stdout, ran.Stderr)); len(said) > 0 {
		return fmt.Errorf("exited with %d: %s", ran.ExitCode, said)
	}
	return fmt.Errorf("exited with %d", ran.ExitCode)
}
