package cleanup_test

import (
	"strings"
	"testing"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/report"
)

func TestRuleNeedsEveryFieldToMatch(t *testing.T) {
	finding := report.Finding{Kind: "directory", Owner: "toda", Pod: "db-0", Path: "/var/lib/__chaosfs__db__"}
	for rule, want := range map[cleanup.Rule]bool{
		{Path: "/var/**"}:                 true,
		{Kind: "directory", Pod: "db-*"}:  true,
		{Kind: "directory", Pod: "web-*"}: false,
		{Path: "/var/*"}:                  false,
	} {
		if got := rule.Matches(finding); got != want {
			t.Errorf("%+v matches: %t", rule, got)
		}
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	for says, rule := range map[string]cleanup.Rule{
		"needs a reason":     {Kind: "pod"},
		"hide every finding": {Reason: "noisy"},
		`bad glob "["`:       {Reason: "noisy", Path: "["},
	} {
		if err := rule.Validate(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%+v: got %v, want %q", rule, err, says)
		}
	}
}
