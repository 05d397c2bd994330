package report

// Verdict is how a test ended. A test can earn several; see [Test.Verdict].
type Verdict string

// The verdicts, from best to worst.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"  // the workload missed an expectation, or a fault hit nothing
	Refused Verdict = "refused" // bad input; no fault was installed
	Dirty   Verdict = "dirty"   // residue, or deletion over budget
	Broken  Verdict = "broken"  // the harness or its environment failed
)

var verdicts = []Verdict{Passed, Failed, Refused, Dirty, Broken}

// ExitCode is the verdict's exit code, 0 to 4. A worse verdict has a higher one.
func (v Verdict) ExitCode() int {
	switch v {
	case Passed:
		return 0
	case Failed:
		return 1
	case Refused:
		return 2
	case Dirty:
		return 3
	default:
		return 4
	}
}

// Problem is one reason why a test did not pass.
type Problem struct {
	Verdict Verdict `json:"verdict"`
	Message string  `json:"message"`
}

// Verdict is the worst verdict among the test's problems.
func (t Test) Verdict() Verdict {
	worst := Passed
	for _, p := range t.Problems {
		worst = worse(worst, p.Verdict)
	}
	return worst
}

func worse(a, b Verdict) Verdict {
	if b.ExitCode() > a.ExitCode() {
		return b
	}
	return a
}
