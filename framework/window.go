package framework

import (
	"context"
	"time"

	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait/clock"
)

// Observe lets time pass, and judges what the loads, the pods and the faults did in it. A miss is a failure that
// names each figure, and is an [expect.MissError]. The report shows the window's figures beside those of the last
// window named [expect.Baseline].
func (f *Fixture) Observe(ctx context.Context, d time.Duration, want expect.Window) error {
	if d <= 0 {
		return verdict.Refuse("nothing can be observed in %v", d)
	}
	return f.During(ctx, want, func(ctx context.Context) error { return clock.Sleep(ctx, d) })
}

// During is [Fixture.Observe] for the time that do takes. If do fails, nothing is judged.
func (f *Fixture) During(ctx context.Context, want expect.Window, do func(context.Context) error) error {
	return f.watcher.During(f.Context(ctx), f.Selector(""), want, do)
}

// WaitServed waits until each running load has had a second with no error, or two requests if that is longer.
// It is refused if no load is running.
func (f *Fixture) WaitServed(ctx context.Context, within time.Duration) error {
	return f.watcher.AwaitServed(f.Context(ctx), within)
}
