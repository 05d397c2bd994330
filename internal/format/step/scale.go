package step

import (
	"context"
	"fmt"
	"time"

	"github.com/treacle-test/treacle/internal/wait"
)

// Scale scales a StatefulSet, a Deployment or a custom resource.
type Scale struct {
	StatefulSet string        `yaml:"statefulSet" doc:"The name of a StatefulSet."`
	Object      *Object       `yaml:"object" doc:"A Deployment, or a custom resource that has a scale subresource, as KIND/NAME."`
	Replicas    uint16        `yaml:"replicas" required:"true"`
	Within      time.Duration `yaml:"within" zero:"scaling needs some time" doc:"The budget: 2m."`
}

// Validate checks that one thing is scaled.
func (s *Scale) Validate() error {
	return exactlyOne("scale", map[string]bool{"statefulSet": s.StatefulSet != "", "object": s.Object != nil})
}

func (s *Scale) String() string {
	if s.Object != nil {
		return fmt.Sprintf("scale %v to %d within %v", s.Object, s.Replicas, budget(s.Within))
	}
	return fmt.Sprintf("scale StatefulSet %s to %d within %v", s.StatefulSet, s.Replicas, budget(s.Within))
}

func (s *Scale) run(ctx context.Context, r turn) error {
	ctx, cancel := wait.Within(ctx, budget(s.Within))
	defer cancel()
	return r.f.Scale(ctx, Pods{StatefulSet: s.StatefulSet, OwnedBy: s.Object}.target(r.Runner), int(s.Replicas))
}
