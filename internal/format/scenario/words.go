package scenario

import (
	"cmp"
	"fmt"

	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/selection"
)

// Lines says what the scenario will do. It must have been read without error.
func (s *Scenario) Lines() (lines []string) {
	add := func(set bool, format string, args ...any) {
		if set {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	add(len(s.LoadImages) > 0, "load into the nodes the images %s", step.Join(s.LoadImages))
	add(len(s.Setup) > 0, "deploy once for the run: %s", step.Join(s.Setup))
	add(len(s.Adopt) > 0, "adopt the namespaces %s, and delete whatever appears in them", step.Join(s.Adopt))
	add(len(s.Deploy) > 0, "deploy %s", step.Join(s.Deploy))
	add(len(s.Images) > 0, "replace images: %s", selection.Pairs(s.Images))
	add(len(s.Wrap.Except) > 0, "leave unwrapped the volumes %s", step.Join(s.Wrap.Except))
	add(len(s.Wrap.EmptyDirs) > 0, "also wrap the emptyDir volumes %s", step.Join(s.Wrap.EmptyDirs))
	add(len(s.Wrap.HostPaths) > 0, "also wrap hostPath volumes under %s", step.Join(s.Wrap.HostPaths))
	add(s.PowerModel != nil, "let a power loss follow this model: %v", s.PowerModel)
	for _, l := range s.Loads {
		add(true, "start the load %s on %v", l.Options.Name, l.Traffic)
	}
	steps := step.Lines(s.Steps)
	if sweep := s.Sweep; sweep != nil {
		add(true, "for %s in %s (shown for the first):", sweep.Variable, step.Join(sweep.Values))
		steps = step.Indent(steps)
	}
	lines = append(lines, steps...)
	add(s.Sweep != nil && len(s.Sweep.MayBreak) > 0, "tolerate missed expectations at %s", step.Join(cmp.Or(s.Sweep, &Sweep{}).MayBreak))
	add(s.Cleanup.Recover != 0, "wait up to %v for the pods that were ready to be ready again", s.Cleanup.Recover)
	add(s.Cleanup.Within != 0, "delete everything within %v, and look for residue", s.Cleanup.Within)
	add(s.Cleanup.Within == 0 && !s.Imported(), "delete everything, and look for residue")
	return lines
}
