package cleanup

import (
	"errors"
	"fmt"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/treacle-test/treacle/report"
)

// Rule picks findings that do not count against a test. The report still lists them, with the reason.
// Each field but Reason is a glob on the finding's field of that name; all that are set must match.
type Rule struct {
	Reason string `yaml:"reason" required:"true" doc:"Why these findings do not count."`
	Kind   string `yaml:"kind" doc:"A glob on the finding's kind, such as directory."`
	Name   string `yaml:"name" doc:"A glob on the name of the object or process."`
	Owner  string `yaml:"owner" doc:"A glob on the tool that left it, such as toda."`
	Pod    string `yaml:"pod" doc:"A glob on the pod's name."`
	Path   string `yaml:"path" doc:"A glob on the path."`
}

func (r Rule) pairs(f report.Finding) [][2]string {
	return [][2]string{{r.Kind, f.Kind}, {r.Name, f.Name}, {r.Owner, f.Owner}, {r.Pod, f.Pod}, {r.Path, f.Path}}
}

// Validate refuses a rule with no reason, a bad glob, or nothing to match, which would hide everything.
func (r Rule) Validate() error {
	if r.Reason == "" {
		return errors.New("an ignore rule needs a reason")
	}
	if r == (Rule{Reason: r.Reason}) {
		return fmt.Errorf("the ignore rule %q would hide every finding; give it a kind, name, owner, pod or path", r.Reason)
	}
	for _, pair := range r.pairs(report.Finding{}) {
		if !doublestar.ValidatePattern(pair[0]) {
			return fmt.Errorf("the ignore rule %q has the bad glob %q", r.Reason, pair[0])
		}
	}
	return nil
}

// Matches reports whether the rule picks a finding.
func (r Rule) Matches(f report.Finding) bool {
	for _, pair := range r.pairs(f) {
		if pair[0] != "" && !doublestar.MatchUnvalidated(pair[0], pair[1]) {
			return false
		}
	}
	return true
}
