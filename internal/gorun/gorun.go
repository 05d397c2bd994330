// Package gorun knows the `go test` run that this process is a part of.
package gorun

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/treacle-test/treacle/report"
)

const defaultTimeout = 10 * time.Minute

var (
	started = time.Now()
	// These are read before a test can change them.
	home, _  = os.Getwd()
	borrowed = strings.TrimSpace(os.Getenv("TREACLE_KIND"))
)

// Package is the import path of the package under test, or its directory if `go test` was given files.
func Package() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Path != "" && info.Path != "command-line-arguments.test" {
		return strings.TrimSuffix(info.Path, ".test")
	}
	return home
}

// Rerun is the command that runs one test or subtest again, with this run's cluster, build tags and timeout.
// With no name, it runs the package.
func Rerun(test string, flags ...string) []string {
	words := []string{"go", "test", Package(), "-count=1"}
	if borrowed != "" {
		words = slices.Insert(words, 0, "TREACLE_KIND="+borrowed)
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-tags" {
				words = append(words, "-tags="+setting.Value)
			}
		}
	}
	if limit := timeout(); limit != defaultTimeout {
		words = append(words, "-timeout="+limit.String())
	}
	if test != "" {
		levels := strings.Split(test, "/")
		for i, level := range levels {
			levels[i] = "^" + regexp.QuoteMeta(level) + "$"
		}
		words = append(words, "-run", strings.Join(levels, "/"))
	}
	return append(words, flags...)
}

func timeout() time.Duration {
	return flag.Lookup("test.timeout").Value.(flag.Getter).Get().(time.Duration)
}

// Cutoff is when tests must stop, because at its own deadline `go test` exits with no cleanup.
// The flags must have been parsed.
func Cutoff() (at time.Time, limited bool) {
	limit := timeout()
	return started.Add(limit - reserve(limit)), limit > 0
}

// reserve is the part of a timeout that is kept for teardown and the reports.
func reserve(limit time.Duration) time.Duration {
	return min(max(limit/4, time.Minute), 5*time.Minute, limit/2)
}

// OutOfTime says why the tests were stopped at the [Cutoff].
func OutOfTime() error {
	limit := timeout()
	return fmt.Errorf("the run is out of time: go test allows %s, and the last %s are kept for teardown and the reports; raise -timeout", limit, reserve(limit))
}

// SurviveClosedOutput keeps the process alive when the reader of its output has gone. The Ctrl-C that
// starts a teardown also ends a `tee` that the output is piped to.
func SurviveClosedOutput() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// Timed gives a run the time of the whole process, which includes starting the cluster.
func Timed(run report.Run) report.Run {
	run.Took = time.Since(started)
	return run
}
