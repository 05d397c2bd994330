package spec

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/gorun"
)

// Fixture gives each spec of the enclosing container a fresh fixture. Teardown runs after the spec's own
// cleanups, and fails the spec unless it is clean. Call it before the container's BeforeEach nodes.
func (s *Suite) Fixture(options ...framework.Option) *Fixture {
	f := &Fixture{suite: s}
	ginkgo.BeforeEach(func(ctx context.Context) { f.open(ctx, options) })
	return f
}

// OrderedFixture gives the specs of an Ordered container one fixture. After each spec its faults are
// removed and judged, and it is checked for residue; after the last it is torn down. Call it before the
// container's BeforeAll.
func (s *Suite) OrderedFixture(options ...framework.Option) *Fixture {
	f := &Fixture{suite: s}
	ginkgo.BeforeAll(func(ctx context.Context) { f.open(ctx, options) })
	ginkgo.BeforeEach(func() {
		core := f.Framework()
		if f.checked {
			f.checked, f.noted, f.judged = false, false, 0
			f.must(core.Next(ginkgo.CurrentSpecReport().FullText(), s.rerun()...))
		}
		ginkgo.DeferCleanup(func(ctx context.Context) {
			f.noteFailure()
			f.checked = true
			f.judge(core.Check(ctx))
		}, cleanupTime)
	})
	return f
}

func (s *Suite) rerun() []string {
	spec := ginkgo.CurrentSpecReport()
	focus := regexp.QuoteMeta(spec.FullText()) + "$"
	if spec.IsInOrderedContainer { // it may need the specs before it
		focus = regexp.QuoteMeta(spec.ContainerHierarchyTexts[0])
	}
	return gorun.Rerun(s.test, "-ginkgo.focus", focus, fmt.Sprint("-ginkgo.seed=", ginkgo.GinkgoRandomSeed()))
}

func (f *Fixture) open(ctx context.Context, options []framework.Option) {
	*f = Fixture{suite: f.suite}
	options = slices.Concat([]framework.Option{framework.Progress(ginkgo.GinkgoWriter), framework.Rerun(f.suite.rerun()...)}, options)
	core, err := f.suite.Cluster().NewFixture(ctx, ginkgo.CurrentSpecReport().FullText(), options...)
	if err != nil {
		ginkgo.Fail(err.Error())
	}
	f.core = core
	ginkgo.DeferCleanup(func(ctx context.Context) {
		// A failure after an explicit, unclean teardown is the spec's assertion about that.
		if !f.unclean {
			f.noteFailure()
		}
		result := core.Teardown(ctx)
		err := core.Close(ctx)
		f.core = nil
		if !f.unclean || !ginkgo.CurrentSpecReport().Failed() {
			f.judge(result)
			if err != nil && result.Clean() {
				ginkgo.Fail(err.Error())
			}
		}
	}, cleanupTime)
}

// judge fails the spec for a result that it has not been failed for yet.
func (f *Fixture) judge(result cleanup.Result) {
	if len(result.Problems) > f.judged {
		f.judged, f.noted = len(result.Problems), true
		ginkgo.Fail(result.String())
	}
}

// noteFailure puts the spec's own failure in the record, unless it is there.
func (f *Fixture) noteFailure() {
	spec := ginkgo.CurrentSpecReport()
	if spec.State == types.SpecStateSkipped {
		f.core.Note("skipped: " + spec.Failure.Message)
	}
	if f.noted || !spec.Failed() {
		return
	}
	f.noted = true
	err := fmt.Errorf("%s\nat %s", strings.TrimSpace(spec.Failure.Message+"\n"+spec.Failure.ForwardedPanic), spec.Failure.Location)
	if !spec.State.Is(types.SpecStateInterrupted | types.SpecStateAborted) {
		err = framework.Failure(err)
	}
	f.core.Fail(err)
}
