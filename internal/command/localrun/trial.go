package localrun

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/treacle-test/treacle/faults"
)

// Trial is one run of a command that ends in a power cut. Any number may run at once, each on a directory of its own.
type Trial struct {
	// Dir is the directory to wrap.
	Dir string
	// Store, if set, is the directory that really holds the files. The command finds them at Dir, which is not touched.
	Store   string
	Command []string
	// Env and WorkDir are this process's own, if unset.
	Env     []string
	WorkDir string
	Stdin   []byte
	Cache   faults.Cache

	Model faults.PowerModel
	Seed  int64
	// At selects the call before which the power is cut. If it is nil or never hits, the cut comes when the command ends.
	At *faults.Fault
	// Faults are any others to apply.
	Faults []faults.Fault
	// StartAfter, if set, hides calls from all of those until the command has printed this text.
	StartAfter string
	// KeepPower runs the command with no cut at all.
	KeepPower bool
}

// TrialResult is what happened in a [Trial].
type TrialResult struct {
	// Cut is the call before which the power was cut, or nil if the command ended first.
	Cut *faults.Call
	// Matched counts the calls that At selected.
	Matched int64
	// Started is false if the command never printed StartAfter.
	Started bool
	Loss    faults.Loss
	// ExitCode is the command's own, or 128 plus the signal that killed it, as a cut at a call does.
	ExitCode       int
	Stdout, Stderr []byte
}

// Run runs the trial. An error means that Treacle failed, that the command could not be run, or that ctx ended,
// which kills the command's tree and cuts the power. The result then holds what is known.
func (t Trial) Run(ctx context.Context) (TrialResult, error) { return t.run(ctx, wardenName) }

// Check is a command that examines what a [Trial] has left in Store. It finds those files at Dir, by a bind mount,
// so it runs at the disk's own speed.
type Check struct {
	Dir, Store string
	Command    []string
	Stdin      []byte
}

// Run runs the check, and then ends any process that it has left. Its errors are those of [Trial.Run].
func (c Check) Run(ctx context.Context) (TrialResult, error) {
	return Trial{Dir: c.Dir, Store: c.Store, Command: c.Command, Stdin: c.Stdin, KeepPower: true}.run(ctx, binderName)
}

func (t Trial) run(ctx context.Context, stage string) (TrialResult, error) {
	p, err := t.plan()
	if err != nil {
		return TrialResult{}, err
	}
	if err := context.Cause(ctx); err != nil {
		return TrialResult{}, err
	}
	var stdout, stderr capture
	r, err := runApart(ctx, stage, p, surroundings{env: t.Env, stdin: bytes.NewReader(t.Stdin), stdout: &stdout, stderr: &stderr})
	result := TrialResult{Started: !r.NeverStarted, ExitCode: r.ExitCode, Stdout: stdout.text, Stderr: stderr.text}
	if t.At != nil && !t.KeepPower && len(r.Faults) > 0 {
		result.Matched = r.Faults[0].Matched
	}
	if r.PowerLoss != nil {
		result.Cut = r.PowerLoss.At
		result.Loss = r.PowerLoss.Loss
	}
	switch {
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case err == nil && len(r.Failures) > 0:
		return result, errors.New(strings.Join(r.Failures, "\n"))
	case err == nil && (stdout.overflowed || stderr.overflowed):
		return result, fmt.Errorf("%s printed more than %v; have it print less", t.Command[0], faults.Size(maxCapture))
	}
	return result, err
}

func (t Trial) plan() (p plan, err error) {
	p = plan{Dir: t.Dir, Command: t.Command, Cache: t.Cache, Seed: t.Seed, StartAfter: t.StartAfter, Faults: t.Faults}
	if !t.KeepPower {
		p.Power = &t.Model
	}
	if t.At != nil && !t.KeepPower {
		at := *t.At
		at.PowerLoss = true
		p.Faults = append([]faults.Fault{at}, t.Faults...)
	}
	if t.Store != "" {
		if p.Store, err = filepath.Abs(t.Store); err != nil {
			return p, err
		}
	}
	if p.WorkDir, err = filepath.Abs(cmp.Or(t.WorkDir, ".")); err != nil {
		return p, err
	}
	if real, err := filepath.EvalSymlinks(p.WorkDir); err == nil { // it may exist only in Store
		p.WorkDir = real
	}
	return p.resolved()
}

const maxCapture = 64 * faults.MiB

// capture keeps the start of a command's output.
type capture struct {
	text       []byte
	overflowed bool
}

func (c *capture) Write(printed []byte) (int, error) {
	room := maxCapture - len(c.text)
	c.overflowed = c.overflowed || len(printed) > room
	c.text = append(c.text, printed[:min(room, len(printed))]...)
	return len(printed), nil
}
