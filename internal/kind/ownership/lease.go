// Package ownership records which kind clusters Treacle made, and whether anyone still uses them.
//
// Each cluster has a directory here, and each of its nodes a mount whose path names that directory.
// The mount is born and dies with the node, so a cluster that someone else later makes under the same
// name is never taken for ours. Every user of the cluster holds a shared lock in the directory. The
// kernel drops it however the user dies, and unlike a pid it means the same in every namespace.
package ownership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/treacle-test/treacle/internal/kind/engine"
)

const (
	markPrefix = "/kind/treacle-"
	lockPoll   = 50 * time.Millisecond
)

var markPattern = regexp.MustCompile(`^` + markPrefix + `([a-z2-7]{8})$`)

// Registry is the state of one user's clusters on one engine.
type Registry struct {
	engine engine.Engine
	dir    string
}

// Open returns the registry under TREACLE_STATE, which each sealed engine sets, or else the user's cache.
func Open(e engine.Engine) (*Registry, error) {
	dir := os.Getenv("TREACLE_STATE")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no directory for the state of clusters (%w): set TREACLE_STATE", err)
		}
		dir = filepath.Join(cache, "treacle", "clusters")
	}
	dir, err := filepath.Abs(filepath.Join(dir, string(e)))
	if err != nil {
		return nil, err
	}
	return &Registry{engine: e, dir: dir}, os.MkdirAll(dir, 0o700)
}

// LockName waits until no other run is creating, joining or deleting a cluster of this name.
func (r *Registry) LockName(ctx context.Context, name string) (unlock func(), err error) {
	path := filepath.Join(r.dir, name+".name")
	for {
		lock := flock.New(path)
		if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			return nil, fmt.Errorf("waiting for another run to finish creating or deleting cluster %s: %w", name, err)
		}
		held, err := lock.Stat()
		if err != nil {
			return nil, errors.Join(err, lock.Close())
		}
		// Each holder removes the file, or one would stay for every unique name. A lock on a removed file is void.
		if current, err := os.Stat(path); err == nil && os.SameFile(held, current) {
			return func() {
				os.Remove(path)
				lock.Close()
			}, nil
		}
		lock.Close()
	}
}

// Lease is one run's use of a cluster that Treacle made.
type Lease struct {
	dir  string
	lock *flock.Flock
}

// Fate is what is to become of a cluster.
type Fate string

const (
	// Kept clusters outlive their users.
	Kept Fate = "kept"
	// Released clusters were closed by their maker, and go with their last user.
	Released Fate = "released"
)

func (r *Registry) lease(id string) *Lease {
	dir := filepath.Join(r.dir, id)
	return &Lease{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
}

// NewID returns eight random characters that may be part of a host name.
func NewID() string { return strings.ToLower(rand.Text()[:8]) }

// Create takes the first lease on a cluster that is about to be made.
func (r *Registry) Create() (*Lease, error) {
	// Lock under a name that Prune passes over, so that it never sees a new directory unlocked.
	id := NewID()
	draft, err := os.MkdirTemp(r.dir, ".new-")
	if err != nil {
		return nil, err
	}
	l := &Lease{dir: filepath.Join(r.dir, id), lock: flock.New(filepath.Join(draft, "lock"))}
	if err := l.lock.RLock(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(draft))
	}
	if err := os.Rename(draft, l.dir); err != nil {
		return nil, errors.Join(err, l.lock.Close(), os.RemoveAll(draft))
	}
	return l, nil
}

// Join takes a lease on an existing cluster, under its name's lock. It returns nil for a foreign cluster.
func (r *Registry) Join(nodes []engine.Node) (*Lease, error) {
	l := r.find(nodes)
	if l == nil {
		return nil, nil
	}
	return l, l.lock.RLock()
}

// find returns an unlocked lease, or nil unless this user made the nodes on this machine.
func (r *Registry) find(nodes []engine.Node) *Lease {
	for _, node := range nodes {
		for _, mount := range node.Mounts {
			if mark := markPattern.FindStringSubmatch(mount); mark != nil {
				l := r.lease(mark[1])
				if _, err := os.Stat(l.dir); err == nil {
					return l
				}
			}
		}
	}
	return nil
}

// Mark is the path at which each node must mount something to belong to the lease.
func (l *Lease) Mark() string { return markPrefix + filepath.Base(l.dir) }

// Owns reports whether a cluster's nodes bear the lease's mark. kind's load balancer cannot bear one.
func (l *Lease) Owns(nodes []engine.Node) bool {
	return slices.ContainsFunc(nodes, func(n engine.Node) bool { return slices.Contains(n.Mounts, l.Mark()) })
}

// Kubeconfig is where the cluster's kubeconfig lies for as long as the cluster lives.
func (l *Lease) Kubeconfig() string { return filepath.Join(l.dir, "kubeconfig") }

// ProvisionerLock is the file whose lock says which of the cluster's users provisions its volumes.
func (l *Lease) ProvisionerLock() string { return filepath.Join(l.dir, "provisioner") }

// Set records the cluster's fate.
func (l *Lease) Set(f Fate) error { return os.WriteFile(filepath.Join(l.dir, string(f)), nil, 0o600) }

// Is reports whether the cluster has this fate.
func (l *Lease) Is(f Fate) bool {
	_, err := os.Stat(filepath.Join(l.dir, string(f)))
	return err == nil
}

// Drop ends the lease.
func (l *Lease) Drop() error { return l.lock.Close() }

// Last ends the lease, and reports whether that left the cluster unused. Hold the name's lock to act on it.
func (l *Lease) Last() (bool, error) {
	if err := l.Drop(); err != nil {
		return false, err
	}
	probe := flock.New(filepath.Join(l.dir, "lock"))
	defer probe.Close()
	return probe.TryLock()
}

// Forget ends the lease and erases the record of a cluster that is gone.
func (l *Lease) Forget() error { return errors.Join(l.Drop(), os.RemoveAll(l.dir)) }
