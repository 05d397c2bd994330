// Package instant provisions the claims that name no class, on a kind cluster that Treacle created.
//
// Its volumes are directories of a node, as local-path-provisioner's are, and lie in the same place. That provisioner
// starts a pod to make or remove each one, which takes seconds. This one runs in the test process and uses the engine's exec.
package instant

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/internal/wait"
)

const (
	provisioner = "treacle.test/instant"
	// Directory holds the volumes on each node.
	Directory = "/var/local-path-provisioner"
	// callBudget bounds the work on one claim or volume, which is then tried again.
	callBudget = time.Minute
)

// Provisioner serves one cluster. Of the processes that use the cluster, only the one that holds the lock is at work.
type Provisioner struct {
	Client kubernetes.Interface
	// Command prepares a command on a node.
	Command      func(ctx context.Context, node, name string, args ...string) *exec.Cmd
	ControlPlane string
	Directory    string
	Lock         string // a file of this machine

	stop func()
}

// Start serves the cluster until [Provisioner.Stop]. ctx bounds only the start. If another process is at work, this one
// takes over when that one ends.
func (p *Provisioner) Start(ctx context.Context) error {
	lock := flock.New(p.Lock)
	first, err := lock.TryLock()
	if err != nil {
		return err
	}
	leave := func() {}
	if first {
		if leave, err = p.serve(ctx); err != nil {
			return errors.Join(err, lock.Close())
		}
	}
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var waiting sync.WaitGroup
	waiting.Go(func() {
		for serving := first; !serving && wait.Pause(life); {
			if held, _ := lock.TryLock(); !held {
				continue
			}
			if end, err := p.serve(life); err == nil { // The API server may be down for the moment.
				leave = end
				serving = true
			}
		}
	})
	p.stop = func() {
		cancel()
		waiting.Wait()
		leave()
		lock.Close()
	}
	return nil
}

// Stop leaves the cluster to another process or, if there is none, to kind's own provisioner.
func (p *Provisioner) Stop() { p.stop() }

// serve returns once new claims get this provisioner's class.
func (p *Provisioner) serve(ctx context.Context) (stop func(), err error) {
	work := newQueue(ctx)
	stops := []func(){work.stop}
	end := func() {
		for _, stop := range stops {
			stop()
		}
	}
	for _, follow := range []func(context.Context, *queue) (func(), error){p.followClaims, p.followVolumes, p.followClasses, p.guard} {
		stop, err := follow(ctx, work)
		if err != nil {
			end()
			return nil, err
		}
		stops = append(stops, stop)
	}
	if err := p.chooseDefault(ctx); err != nil {
		end()
		return nil, err
	}
	return end, nil
}
