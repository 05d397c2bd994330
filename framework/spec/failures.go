package spec

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// failures turns the running spec's failures into errors with verdicts. Ginkgo keeps only their messages.
type failures struct {
	outOfTime error // why the suite's timeout is what it is, if go test's deadline set it

	mu       sync.Mutex
	raised   map[string]error // Treacle's errors, by the message that they failed the spec with
	results  []string         // unclean results, which the record holds already
	recorded []string         // messages that a record holds
}

func (fs *failures) reset() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.raised, fs.results, fs.recorded = nil, nil, nil
}

// raise fails the spec with an error that keeps its verdict.
func (fs *failures) raise(err error) {
	ginkgo.GinkgoHelper()
	message := fmt.Sprintf("%s: %v", framework.Verdict(err), err)
	fs.mu.Lock()
	if fs.raised == nil {
		fs.raised = map[string]error{}
	}
	fs.raised[message] = err
	fs.mu.Unlock()
	ginkgo.Fail(message)
}

// expect notes that a failure which quotes this result is no problem of its own.
func (fs *failures) expect(result cleanup.Result) {
	if !result.Clean() {
		fs.expectText(result.String())
	}
}

func (fs *failures) expectText(text string) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.results = append(fs.results, text)
}

// failuresOf lists a spec's failures, without the first few additional ones: those of earlier attempts.
func failuresOf(spec types.SpecReport, earlier int) []types.AdditionalFailure {
	var all []types.AdditionalFailure
	if spec.Failed() {
		all = append(all, types.AdditionalFailure{State: spec.State, Failure: spec.Failure})
	}
	return append(all, spec.AdditionalFailures[min(earlier, len(spec.AdditionalFailures)):]...)
}

// take returns the failures as errors, for a record.
func (fs *failures) take(all []types.AdditionalFailure) []error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	var errs []error
	for _, one := range all {
		fs.recorded = append(fs.recorded, one.Failure.Message)
		if !quotes(one, fs.results...) {
			errs = append(errs, fs.judge(one.State, one.Failure))
		}
	}
	return errs
}

// unrecorded takes the failures that no record holds.
func (fs *failures) unrecorded(spec types.SpecReport) []error {
	fs.mu.Lock()
	all := slices.DeleteFunc(failuresOf(spec, 0), func(one types.AdditionalFailure) bool { return quotes(one, fs.recorded...) })
	fs.mu.Unlock()
	return fs.take(all)
}

func quotes(one types.AdditionalFailure, texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(one.Failure.Message, text) })
}

func (fs *failures) judge(state types.SpecState, failure types.Failure) error {
	if err := fs.raised[failure.Message]; err != nil {
		return fmt.Errorf("%w\nat %s", err, failure.Location)
	}
	earned, lines, where := report.Failed, []string{failure.Message, failure.ForwardedPanic}, failure.Location
	switch {
	case state.Is(types.SpecStateInterrupted | types.SpecStateAborted), failure.FailureNodeType.Is(types.NodeTypesForSuiteLevelNodes):
		earned = report.Broken
	case state == types.SpecStateTimedout && strings.HasPrefix(failure.Message, "A suite timeout"):
		earned = report.Broken
		if fs.outOfTime != nil {
			lines[0] = fs.outOfTime.Error()
		}
	}
	if then := failure.AdditionalFailure; then != nil { // what it was waiting for
		lines, where = append(lines, then.Failure.Message), then.Failure.Location
	}
	text := strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
	return verdict.Recast(earned, fmt.Errorf("%s\nat %s", strings.TrimSpace(text), where))
}
