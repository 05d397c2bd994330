package load

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/treacle-test/treacle/internal/wait/clock"
)

// survey finds the servers that are listed as replicas and are not part of the store, such as a Sentinel that
// shares its labels or another shard of its StatefulSet. It runs before any fault, so that a member which a
// fault has emptied or stopped is never taken for one of them.
func (r *Run) survey(ctx context.Context) {
	names, _ := r.listMembers(ctx) // Without a list, every server counts as a member.
	r.outsiders = r.outsidersAmong(ctx, names)
}

// stillOutside gives the outsiders a second chance, since one may only have been slow to start.
func (r *Run) stillOutside(ctx context.Context) map[string]string {
	return r.outsidersAmong(ctx, slices.Collect(maps.Keys(r.outsiders)))
}

// outsidersAmong maps the servers that are not part of the store to the reason for thinking so.
func (r *Run) outsidersAmong(ctx context.Context, names []string) map[string]string {
	outsiders := map[string]string{}
	var mu sync.Mutex
	var looks sync.WaitGroup
	for _, name := range names {
		looks.Go(func() {
			if why := r.whyOutside(ctx, name); why != "" {
				mu.Lock()
				defer mu.Unlock()
				outsiders[name] = why
			}
		})
	}
	looks.Wait()
	return outsiders
}

// whyOutside is empty for a member. A server that is too slow to tell counts as one.
func (r *Run) whyOutside(parent context.Context, name string) string {
	if r.pool.hasReached(name) {
		return ""
	}
	ctx, cancel := context.WithTimeout(parent, lookBudget)
	defer cancel()
	look := looker{run: r, member: name}
	defer look.close()
	answered := false
	for pause := retryWait; ; pause *= 2 {
		var stored map[string]string
		err := look.connect(ctx)
		if err == nil {
			stored, err = look.reader.Read(ctx, []string{r.firstKey})
		}
		if _, speaks := r.pool.driver.(ReplicaDriver); speaks && look.reader != nil && err != nil {
			return "" // It let the driver log in, and may still be loading its data.
		}
		if err != nil && !expired(ctx) {
			return "it answered neither before nor after the load (" + r.pool.endpoint.Credentials.describe(err) + ")"
		}
		if err == nil && look.holds(stored[r.firstKey], r.value(r.firstKey)) {
			return ""
		}
		answered = answered || err == nil
		if err != nil || clock.Sleep(ctx, pause) != nil {
			break
		}
	}
	if answered && !r.pool.sendsTo(name) && r.takesWrites(parent, name) {
		return "it takes writes of its own and did not get the load's first, so it seems to be another store"
	}
	return ""
}

func (r *Run) takesWrites(ctx context.Context, name string) bool {
	ctx, cancel := context.WithTimeout(ctx, lookBudget)
	defer cancel()
	c, err := r.pool.driver.Connect(ctx, r.pool.endpoint.member(name))
	if err == nil {
		_ = c.Close() // Nothing was sent on it.
	}
	return err == nil
}

// listMembers names the replicas that are part of the store.
func (r *Run) listMembers(ctx context.Context) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookBudget)
	defer cancel()
	replicas, err := r.pool.endpoint.replicas(ctx)
	for _, replica := range replicas {
		if r.outsiders[replica.Name] == "" {
			names = append(names, replica.Name)
		}
	}
	return names, err
}
