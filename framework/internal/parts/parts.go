// Package parts holds together the parts that one fixture is made of. Each part owns its state and its lock.
package parts

import (
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework/internal/disturbance"
	"github.com/treacle-test/treacle/framework/internal/fleet"
	"github.com/treacle-test/treacle/framework/internal/health"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/framework/internal/trail"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/site"
)

// Parts are what every kind of disturbance, and teardown, work with. A suite has them too, and starts no helper.
type Parts struct {
	Site         *site.Site
	Home         *tenancy.Tenancy
	Fleet        *fleet.Fleet
	Record       *record.Record
	Trail        *trail.Trail
	Health       *health.Health
	Disturbances *disturbance.Set
	Work         *parallel.Background
}

// New wires the parts together. It asks nothing of the cluster.
func New(s *site.Site, r *record.Record, cache faults.Cache, config tenancy.Config) Parts {
	p := Parts{Site: s, Record: r, Disturbances: &disturbance.Set{}, Work: parallel.NewBackground()}
	p.Trail = trail.New(s, p.Work)
	config.Images = s.LoadedImages
	p.Home = tenancy.New(s.Kube, r, p.Trail, p.Work, config)
	p.Fleet = fleet.New(p.Home.ID, cache, s, r, p.Work)
	p.Health = health.New(p.Home, r)
	return p
}
