// Package localrun runs one command with a local directory wrapped: the whole of `treacle exec`.
//
// There are four processes, all of one executable, and each is the parent of the next. The front is the
// one that the user started: it stays outside, passes on signals and reports. The warden has a new mount
// namespace, and only waits to clear up. The keeper serves the mount there and adopts orphans. The
// launcher enters the mount, which its server must never do, and becomes the command. If the front or
// the keeper dies, any of the first three that is still alive ends what is left.
//
// A [Check] has only the front and a binder.
package localrun

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/glob"
)

// Exit codes of the run's own, as env and timeout have them.
const (
	Failed     = 125 // Treacle failed, or a fault hit nothing
	cannotRun  = 126
	notFound   = 127
	signalBase = 128
)

// The argv[0] of each later process.
const (
	wardenName   = "exec-warden"
	keeperName   = "exec-keeper"
	launcherName = "exec-launcher"
	binderName   = "exec-binder"
)

// plan is what to run.
type plan struct {
	Dir     string
	Command []string `json:"-"` // goes to the keeper as arguments, which need not be UTF-8
	Faults  []faults.Fault
	Cache   faults.Cache
	Seed    int64
	// StatsFile, if set, receives the [Result] as JSON.
	StatsFile string
	// Power, if set, has the run end in a power cut.
	Power *faults.PowerModel
	// These are as in a [Trial].
	Store, WorkDir, StartAfter string
}

// surroundings are what a trial's command gets in place of this process's own.
type surroundings struct {
	env            []string
	stdin          io.Reader
	stdout, stderr io.Writer
}

// Result is what happened.
type Result struct {
	Dir   string       `json:"dir"`
	Cache faults.Cache `json:"cache"`
	Seed  int64        `json:"seed"`
	// ExitCode is the command's own, or 128 plus the signal that killed it.
	ExitCode int `json:"exitCode"`
	// Leftovers counts the processes that outlived the command, and were ended.
	Leftovers int `json:"leftovers"`
	// Matched and Hits are the sums over Faults.
	Matched int64         `json:"matched"`
	Hits    int64         `json:"hits"`
	Faults  []FaultResult `json:"faults"`
	// NeverStarted says that the command did not print the text which starts the faults.
	NeverStarted bool       `json:"neverStarted,omitempty"`
	PowerLoss    *PowerLoss `json:"powerLoss,omitempty"`
	faultfs.Findings
}

// PowerLoss is a run's power cut.
type PowerLoss struct {
	Model faults.PowerModel `json:"model"`
	// At is the call before which it came, or nil if that was when the command ended.
	At *faults.Call `json:"at,omitempty"`
	faults.Loss
}

// FaultResult is what one fault did.
type FaultResult struct {
	Name    string `json:"name,omitempty"`
	Spec    string `json:"spec"`
	MayMiss bool   `json:"mayMiss,omitempty"`
	faults.Stats
}

func (p plan) run(log io.Writer) (exitCode int, err error) {
	if p, err = p.resolved(); err != nil {
		return Failed, err
	}
	if p.StatsFile != "" {
		if err := checkWritable(p.StatsFile); err != nil {
			return Failed, fmt.Errorf("--stats: %w", err)
		}
	}
	result, err := front(p)
	if err != nil {
		return max(Failed, result.ExitCode), err
	}
	if p.StatsFile != "" {
		text, err := json.MarshalIndent(result, "", "  ")
		if err = errors.Join(err, os.WriteFile(p.StatsFile, append(text, '\n'), 0o666)); err != nil {
			return Failed, fmt.Errorf("--stats: %w", err)
		}
	}
	if missed := result.summarise(log); missed || len(result.Failures) > 0 {
		return max(Failed, result.ExitCode), nil
	}
	return result.ExitCode, nil
}

// checkWritable fails before a long run, not after it. It leaves no new file for the command to find.
func checkWritable(path string) error {
	_, before := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	if before != nil {
		defer os.Remove(path)
	}
	return file.Close()
}

// resolved returns the plan with its real directory, and its faults' paths relative to that.
func (p plan) resolved() (plan, error) {
	if p.Dir == "" {
		return p, errors.New("no directory to wrap; name one with --dir")
	}
	if len(p.Command) == 0 {
		return p, errors.New("no command to run; put one after --")
	}
	typed, err := filepath.Abs(p.Dir)
	if err != nil {
		return p, err
	}
	if info, err := os.Stat(p.Dir); err != nil {
		return p, fmt.Errorf("--dir: %w", err)
	} else if !info.IsDir() {
		return p, fmt.Errorf("--dir: %s is not a directory; wrap its parent, and select it with --path", p.Dir)
	}
	if p.Dir, err = filepath.EvalSymlinks(typed); err != nil {
		return p, fmt.Errorf("--dir: %w", err)
	}
	if top := strings.Split(p.Dir, "/")[1]; top == "" || top == "proc" || top == "sys" || p.Dir == "/dev" {
		return p, fmt.Errorf("--dir: %s cannot be wrapped; name the directory that holds the data", p.Dir)
	}
	if p.Power != nil {
		if err := p.Power.Validate(); err != nil {
			return p, err
		}
	}
	relative := slices.Clone(p.Faults)
	for i, f := range p.Faults {
		var inside bool
		if relative[i].Path, inside = glob.Within(f.Path, p.Dir, ""); !inside {
			relative[i].Path, inside = glob.Within(f.Path, typed, "")
		}
		if !inside {
			return p, fmt.Errorf("path: %q is outside %s; write it from that directory, with no leading slash", f.Path, p.Dir)
		}
	}
	p.Faults = relative
	return p, nil
}

// summarise reports whether a fault that had to fire did not.
func (r Result) summarise(log io.Writer) (missed bool) {
	if r.Leftovers > 0 {
		fmt.Fprintf(log, "treacle: processes that the command left running were ended: %d\n", r.Leftovers)
	}
	if r.NeverStarted {
		fmt.Fprintln(log, "treacle: the command never printed the text of --start-after, so no fault began")
	}
	for _, f := range r.Faults {
		name := cmp.Or(f.Name, f.Spec)
		if f.Hits == 0 && !f.MayMiss {
			missed = true
			fmt.Fprintf(log, "treacle: %s: no hits (%s cache): %s\ncheck --ops and --path, or allow this with --may-miss\n", name, r.Cache, f.WhyNoHits())
			continue
		}
		var added string
		if f.Delay.Max > 0 {
			added = fmt.Sprintf(", added p50 %v, p99 %v", f.Delay.P50.Round(1000), f.Delay.P99.Round(1000))
		}
		fmt.Fprintf(log, "treacle: %s: hit %d of %d matching calls%s (%s cache, --seed %d)\n", name, f.Hits, f.Matched, added, r.Cache, r.Seed)
	}
	if r.PowerLoss != nil {
		r.PowerLoss.summarise(log, r.Seed)
	}
	for _, sentence := range r.Unreached {
		fmt.Fprintf(log, "treacle: not reached: %s\n", sentence)
	}
	for _, sentence := range r.Failures {
		fmt.Fprintf(log, "treacle: broken: %s\n", sentence)
	}
	return missed
}

func (p PowerLoss) summarise(log io.Writer, seed int64) {
	when := "when the command ended"
	if p.At != nil {
		when = "just before " + p.At.String()
	}
	fmt.Fprintf(log, "treacle: the power was cut %s, which took %v (%v, --seed %d)\n", when, p.Loss, p.Model, seed)
	for _, line := range p.Lines() {
		fmt.Fprintf(log, "  %s\n", line)
	}
}
