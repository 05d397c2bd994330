//go:build linux

package faultfs_test

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// BenchmarkCrowd puts a crowd of threads to sleep twice, so that the second time meets a server that has been busy.
func BenchmarkCrowd(b *testing.B) {
	const (
		callers = 10_000
		delay   = 5 * time.Second
	)
	debug.SetMaxThreads(3 * callers) // for good, since Go keeps its idle threads
	for _, cache := range cacheModes {
		b.Run(string(cache), func(b *testing.B) {
			v := wrap(b, Mounting{Cache: cache})
			var writes []func() error
			for i := range callers { // the kernel would queue the writers of one file
				writes = append(writes, writer(v.open(fmt.Sprint("slow", i), 0), block))
			}
			unselected := writer(v.open("other", 0), block)
			var delayed, others []time.Duration
			var longest time.Duration
			for range 2 {
				v.inject(faults.Fault{Path: "slow*", Delay: delay})
				wait := startTogether(b, writes)
				start := time.Now()
				insist.Within(b, patience, "every caller to sleep", func() bool { return v.stats("").Hits == callers })
				if time.Since(start) > delay/2 {
					b.Errorf("the callers took %v to fall asleep, which leaves too little of %v to measure", time.Since(start), delay)
				}
				for time.Since(start) < delay*3/4 {
					others = append(others, timed(b, unselected))
				}
				delayed = append(delayed, wait()...)
				longest = max(longest, v.remove("").Delay.Max)
			}
			slices.Sort(delayed)
			// The callers' own clocks also count their waits for this process's scheduler, so the last 1% is left to the server's.
			worst := max(delay-delayed[0], delayed[len(delayed)*99/100]-delay, longest-delay)
			fmt.Printf("     %s mode: median unselected write %v, median delayed write %v\n", cache, median(others), median(delayed))
			testenv.AtMost(b, fmt.Sprintf("slowest unselected write with 10,000 callers asleep, %s mode", cache), micros(slices.Max(others))/1000, 50, "ms")
			testenv.AtMost(b, fmt.Sprintf("error of their %v delay, %s mode", delay, cache), 100*worst.Seconds()/delay.Seconds(), 5, "%")
			testenv.AtMost(b, fmt.Sprintf("server's peak memory, %s mode", cache), v.serverFigure("status", "VmHWM")/1024, 200, "MiB")
		})
	}
}

// startTogether makes each call on a thread of its own. It returns a wait for the time that each took.
func startTogether(b *testing.B, calls []func() error) (wait func() []time.Duration) {
	took := make([]time.Duration, len(calls))
	errs := make([]error, len(calls))
	var group sync.WaitGroup
	for i, call := range calls {
		group.Go(func() {
			start := time.Now()
			errs[i] = call()
			took[i] = time.Since(start)
		})
	}
	return func() []time.Duration {
		group.Wait()
		insist.OK(b, errors.Join(errs...))
		return took
	}
}
