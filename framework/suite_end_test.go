package framework

import (
	"errors"
	"testing"

	"github.com/treacle-test/treacle/report"
)

func TestOnlyAnErrorFailsTheSuite(t *testing.T) {
	for want, failure := range map[report.Verdict]error{report.Passed: nil, report.Failed: Failure(errors.New("no operator"))} {
		c := &Cluster{settings: defaults()}
		c.settings.out = t.TempDir()
		c.Fail(failure)
		run, err := c.finish(t.Context(), c.ownRecord())
		if err != nil || (len(run.Tests) > 0) != (failure != nil) || run.Verdict() != want {
			t.Errorf("after Fail(%v) the run is %v, %v", failure, run, err)
		}
	}
}
