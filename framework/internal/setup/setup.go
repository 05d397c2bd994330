// Package setup is what a suite deploys for all of its tests. On request, it stays in the cluster for the next run.
package setup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/framework/internal/tenancy"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/site"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

// Setup is safe for concurrent use.
//
// A kept set-up is reused whole or not at all: the run must ask for the same deployments, in the same order, before
// its first test. Otherwise all of it is deleted, and what the run has asked for so far is deployed again.
type Setup struct {
	Site  *site.Site
	Suite string
	// Reuse takes up an unchanged set-up, and keeps this one.
	Reuse bool
	// Resumes is false in a process that has joined another's run, and so has no say over a kept set-up.
	Resumes bool
	// New makes the parts of the tenant that has this id, or of a new tenant if that is empty.
	New func(id string) *teardown.Teardown

	mu       sync.Mutex
	tenant   *teardown.Teardown // nil until it is needed
	looked   bool               // for a kept set-up
	kept     []string           // the digests of its deployments that the run has not asked for yet
	reused   bool               // Something that the run has asked for was there already.
	settled  bool               // A test has begun, so nothing may be deleted any more.
	failed   bool
	deployed []deployment
	stamps   []tenancy.Stamp
}

type deployment struct {
	sources []manifest.Source
	digest  string
}

// Deploy deploys the sources, unless they have been kept, and returns the suite's tenancy.
func (s *Setup) Deploy(ctx context.Context, sources []manifest.Source) (*tenancy.Tenancy, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.deploy(ctx, deployment{sources: sources}); err != nil {
		s.failed = true
		return nil, err
	}
	return s.tenant.Home, nil
}

func (s *Setup) deploy(ctx context.Context, d deployment) (err error) {
	if err := s.resume(ctx); err != nil {
		return err
	}
	if s.tenant == nil {
		s.tenant = s.New("")
		if err := s.tenant.Home.Open(ctx); err != nil {
			return err
		}
	}
	if s.Reuse {
		if d.digest, err = s.digest(ctx, d.sources); err != nil {
			return verdict.With(report.Refused, err)
		}
	}
	switch {
	case len(s.kept) > 0 && s.kept[0] == d.digest:
		s.kept = s.kept[1:]
		s.reused = true
		s.deployed = append(s.deployed, d)
		s.tenant.Record.Event(report.EventDeploy, "reusing the set-up that an earlier run kept, which has not changed")
		_, err := s.tenant.Home.Read(ctx, d.sources) // for their secrets
		return err
	case len(s.kept) > 0 || s.reused && !s.settled:
		if err := s.startOver(ctx, "its manifests or the loaded images have changed"); err != nil {
			return err
		}
	}
	s.deployed = append(s.deployed, d)
	return s.apply(ctx, d)
}

// digest covers the loaded images too, since a pod that is running keeps the image that it started with.
func (s *Setup) digest(ctx context.Context, sources []manifest.Source) (string, error) {
	sum := sha256.New()
	fmt.Fprintln(sum, s.Site.LoadedImages()) // in order of name
	for _, source := range sources {
		digest, err := source.Digest(ctx)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(sum, digest)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

func (s *Setup) apply(ctx context.Context, d deployment) (err error) {
	if err = s.tenant.Home.Deploy(ctx, d.sources); err == nil && s.Reuse {
		s.stamps, err = s.tenant.Home.Stamps(ctx)
	}
	return err
}

// resume takes up a kept set-up, if there is one, and deletes its objects unless they may be reused.
func (s *Setup) resume(ctx context.Context) error {
	if s.looked || !s.Resumes {
		return nil
	}
	s.looked = true
	var change string
	err := wait.Bounded(ctx, kube.WriteBudget, func(ctx context.Context) error {
		id, err := tenancy.TakeKept(ctx, s.Site.Kube, s.Suite)
		if id == "" || err != nil {
			return err
		}
		s.tenant = s.New(id)
		var kept tenancy.Kept
		kept, change, err = s.tenant.Home.Resume(ctx)
		s.kept = kept.Digests
		s.stamps = kept.Objects
		return err
	})
	switch {
	case err != nil || s.tenant == nil:
		return err
	case !s.Reuse:
		return s.startOver(ctx, "this run has not asked to reuse it")
	case change != "":
		return s.startOver(ctx, change)
	}
	return nil
}

func (s *Setup) startOver(ctx context.Context, why string) error {
	start := time.Now()
	s.tenant.Record.Event(report.EventDelete, "deleting the set-up that an earlier run kept, because %s", why)
	s.kept = nil
	s.stamps = nil
	s.reused = false
	if err := s.tenant.Empty(ctx); err != nil {
		return fmt.Errorf("deleting the set-up that an earlier run kept: %w", err)
	}
	s.tenant.Record.Event(report.EventDelete, "deleted it in %s", record.Since(start))
	for _, d := range s.deployed {
		if err := s.apply(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// Settle is called before each test. By the first, the cluster must hold nothing that the run has not asked for.
func (s *Setup) Settle(ctx context.Context) (err error) {
	if !s.Reuse { // A run with no set-up of its own leaves a kept one alone.
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err = s.resume(ctx); err == nil && len(s.kept) > 0 {
		err = s.startOver(ctx, "this run does not deploy all of it")
	}
	s.settled = true
	s.failed = s.failed || err != nil
	return err
}

// Namespaces lists the suite's.
func (s *Setup) Namespaces() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenant == nil {
		return nil
	}
	return s.tenant.Home.Visible()
}

// Close keeps the set-up or tears it down, and returns its record. That is nil if there was no set-up.
func (s *Setup) Close(ctx context.Context, past *teardown.Past) *record.Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenant == nil {
		return nil
	}
	if !s.keep(ctx) {
		s.tenant.Run(ctx)
		s.tenant.Release(ctx, past)
	}
	return s.tenant.Record
}

func (s *Setup) keep(ctx context.Context) bool {
	var digests []string
	for _, d := range s.deployed {
		digests = append(digests, d.digest)
	}
	digests = slices.Concat(digests, s.kept) // A run that started no test has not changed the rest.
	if !s.Reuse || s.failed || len(digests) == 0 {
		return false
	}
	r := s.tenant.Record
	err := wait.Bounded(ctx, kube.WriteBudget, func(ctx context.Context) error { return s.tenant.Home.Keep(ctx, s.Suite, digests, s.stamps) })
	if err != nil {
		r.Event(report.EventWarning, "the set-up could not be kept, so it is deleted: %v", err)
		return false
	}
	s.tenant.Work.Stop()
	r.NotChecked("the suite's set-up stays installed for the next run, so its deletion was not checked")
	return true
}
