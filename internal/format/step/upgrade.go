package step

import (
	"cmp"
	"context"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// Upgrade upgrades a release that the scenario deploys, and waits until it is ready. What it leaves out is as under
// deploy, and its values are merged over those there.
type Upgrade struct {
	Ref   string `yaml:"chart" zero:"it is empty" doc:"Another chart to upgrade to. It takes neither the repo nor the version of the one under deploy."`
	Chart `yaml:",inline"`

	// To is the release as it is to be. Whoever reads the scenario's charts sets it.
	To *framework.Source
}

// Validate checks the values' shape.
func (u *Upgrade) Validate() error { return u.validate() }

func (u *Upgrade) String() string {
	words := "upgrade the release"
	if u.Release != "" {
		words += " " + u.Release
	}
	if to := u.origin(); u.Ref != "" {
		words += " to the chart " + withoutPassword(u.Ref) + to
	} else if to != "" {
		words += " to the chart" + to
	}
	return words + u.settings()
}

// Over gives the chart that the step at a position makes of a deployed one, without the deployed one's values.
func (u *Upgrade) Over(deployed Deployable, at yamlfile.Position) Deployable {
	next := Deployable{Source: Source{At: at, Path: u.Ref}, Chart: new(u.Chart)}
	next.Chart.Release = deployed.Chart.Release
	if u.Ref == "" {
		next.Source = deployed.Source
		next.Chart.Repo = cmp.Or(u.Repo, deployed.Chart.Repo)
		next.Chart.Version = cmp.Or(u.Version, deployed.Chart.Version)
	}
	return next
}

func (u *Upgrade) run(ctx context.Context, r turn) error {
	r.note(u)
	_, err := r.f.DeployFrom(ctx, *u.To)
	return err
}
