// Package verdict lets an error say which verdict it earns.
package verdict

import (
	"errors"
	"fmt"

	"github.com/treacle-test/treacle/report"
)

type judged struct {
	error
	verdict report.Verdict
}

func (j judged) Unwrap() error { return j.error }

// With gives err a verdict, unless it is nil or has one.
func With(v report.Verdict, err error) error {
	if _, has := errors.AsType[judged](err); has || err == nil {
		return err
	}
	return judged{err, v}
}

// Refuse returns an error for bad input.
func Refuse(format string, args ...any) error {
	return judged{fmt.Errorf(format, args...), report.Refused}
}

// Fail returns an error for a workload that missed an expectation.
func Fail(format string, args ...any) error {
	return judged{fmt.Errorf(format, args...), report.Failed}
}

// Of returns an error's verdict. One that nobody has judged is the harness's own failure.
func Of(err error) report.Verdict {
	if err == nil {
		return report.Passed
	}
	if j, ok := errors.AsType[judged](err); ok {
		return j.verdict
	}
	return report.Broken
}

// Recast gives err a verdict, whichever it had. A nil error stays nil.
func Recast(v report.Verdict, err error) error {
	if err == nil {
		return nil
	}
	return judged{err, v}
}
