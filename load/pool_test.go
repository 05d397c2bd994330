package load

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowDialer takes a second to connect, and no time to write.
type slowDialer struct{ dials atomic.Int64 }

func (d *slowDialer) Connect(context.Context, Member) (Client, error) {
	d.dials.Add(1)
	time.Sleep(time.Second)
	return d, nil
}
func (*slowDialer) Write(context.Context, string, string) error { return nil }
func (*slowDialer) Close() error                                { return nil }

func TestABacklogDoesNotOpenAConnectionForEachRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := &slowDialer{}
		p := &pool{driver: driver, endpoint: &Endpoint{}, limit: 64}
		p.setMembers([]string{"a"})
		var requests sync.WaitGroup
		for range 50 {
			requests.Go(func() {
				if err := p.use(t.Context(), func(Client) error { return nil }); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
		if dials := driver.dials.Load(); dials > 25 {
			t.Errorf("50 requests made %d connections", dials)
		}
	})
}
