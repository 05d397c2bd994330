// Package gorun knows the `go test` run that this process is a part of.
package gorun

import (
	"os"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

// Package is the import path of the package under test.
func Package() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Path != "" {
		return strings.TrimSuffix(info.Path, ".test")
	}
	return os.Args[0]
}

// Rerun is the command that runs one test or subtest again. With no name, it runs the package.
func Rerun(test string, flags ...string) []string {
	words := []string{"go", "test", Package(), "-count=1"}
	if test != "" {
		levels := strings.Split(test, "/")
		for i, level := range levels {
			levels[i] = "^" + regexp.QuoteMeta(level) + "$"
		}
		words = append(words, "-run", strings.Join(levels, "/"))
	}
	return append(words, flags...)
}

// Remaining is how long tests may run. At its own deadline `go test` exits with no cleanup, so the last
// quarter of the time, or 5 minutes if that is less, is kept for teardown and the reports.
func Remaining(t *testing.T) (time.Duration, bool) {
	deadline, limited := t.Deadline()
	left := time.Until(deadline)
	return left - min(left/4, 5*time.Minute), limited
}
