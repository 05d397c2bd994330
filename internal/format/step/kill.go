package step

import (
	"context"
	"fmt"
	"time"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// Kill deletes pods.
type Kill struct {
	Target Pods          `yaml:"target" required:"true" doc:"The pods to kill."`
	Grace  time.Duration `yaml:"grace" doc:"Sends SIGTERM instead, and SIGKILL this much later."`

	force bool // With no grace, it deletes the pods by force, as Chaos Mesh does.
}

func (*Kill) check(q sequence, n *yamlfile.Node, _ bool) { q.target(n.Get("target")) }

func (k *Kill) pods() *Pods { return &k.Target }

func (k *Kill) String() string {
	if k.Grace != 0 {
		return fmt.Sprintf("kill %v, with %v of grace", k.Target, k.Grace)
	}
	return fmt.Sprintf("kill %v", k.Target)
}

func (k *Kill) run(ctx context.Context, r turn) error {
	pods, err := k.Target.choose(ctx, r.Runner)
	switch {
	case err != nil:
		return err
	case k.Grace != 0:
		return r.f.Terminate(ctx, r.f.Pods(pods...), k.Grace)
	case k.force:
		return r.f.ForceDelete(ctx, r.f.Pods(pods...))
	}
	return r.f.Kill(ctx, r.f.Pods(pods...))
}
