package instant

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/treacle-test/treacle/internal/wait"
)

// workers is enough that a node which does not answer leaves some for the others.
const workers = 16

// queue runs jobs, and repeats each until it succeeds. Two jobs of one name never run at once.
type queue struct {
	names   workqueue.TypedRateLimitingInterface[string]
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu   sync.Mutex
	jobs map[string]*job
}

type job struct{ run func(context.Context) error }

func newQueue(ctx context.Context) *queue {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 2*time.Second)
	q := &queue{names: workqueue.NewTypedRateLimitingQueue(backoff), cancel: cancel, jobs: map[string]*job{}}
	for range workers {
		q.running.Go(func() {
			for q.next(ctx) {
			}
		})
	}
	return q
}

func (q *queue) add(name string, run func(context.Context) error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.jobs[name] = &job{run}
	q.names.Add(name)
}

func (q *queue) next(ctx context.Context) bool {
	name, stopped := q.names.Get()
	if stopped {
		return false
	}
	defer q.names.Done(name)
	q.mu.Lock()
	j := q.jobs[name]
	q.mu.Unlock()
	if j == nil {
		return true
	}
	ctx, cancel := wait.Within(ctx, callBudget)
	defer cancel()
	if j.run(ctx) != nil {
		q.names.AddRateLimited(name)
		return true
	}
	q.names.Forget(name)
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.jobs[name] == j {
		delete(q.jobs, name)
	}
	return true
}

func (q *queue) stop() {
	q.cancel()
	q.names.ShutDown()
	q.running.Wait()
}
