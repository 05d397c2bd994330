package doctor

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/wait"
)

// ReportCluster opens a cluster as a run would, and writes a line for each check. It fails if tests cannot run there.
// The helper's pods that it starts are gone when it returns.
func ReportCluster(ctx context.Context, provider site.Provider, w io.Writer) error {
	const unfit = "tests cannot run on this cluster"
	out := sheet{w: w}
	s, err := provider.Opener()(ctx, io.Discard, "")
	if err != nil {
		out.write("access", lack(err))
		return out.result(unfit)
	}
	checkSite(ctx, s, &out)
	return errors.Join(out.result(unfit), s.Leave(context.WithoutCancel(ctx), false))
}

// checkSite stops at the first lack that the later checks depend on.
func checkSite(ctx context.Context, s *site.Site, out *sheet) {
	if err := wait.Bounded(ctx, kube.ExplainBudget, s.Kube.AwaitEveryGroup); err != nil {
		out.write("API groups", lack(err))
		return
	}
	out.write("API groups", finding{fine, "all answer"})
	if s.Enter != nil {
		if err := s.Enter(ctx); err != nil {
			out.write("access", lack(err))
			return
		}
	}
	out.write("access", finding{fine, "this user has the permissions, and the helper's pod is admitted"})
	pools, err := s.Survey(ctx)
	if err != nil {
		out.write("nodes", lack(err))
	}
	for _, pool := range pools {
		out.write("nodes", checkPool(pool, pools))
	}
}

func lack(err error) finding { return finding{missing, strings.Join(strings.Fields(err.Error()), " ")} }

func checkPool(pool site.Pool, all []site.Pool) finding {
	switch {
	case pool.Attaches():
		return finding{fine, pool.String()}
	case pool.Untried == nil:
		return finding{limited, pool.String() + "; network faults, pauses, stresses and kills do not need that"}
	case slices.ContainsFunc(all, func(p site.Pool) bool { return p.Untried == nil }):
		return finding{limited, pool.String()}
	}
	return finding{missing, pool.String()}
}
