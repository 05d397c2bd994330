package load

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// testPool has one member, and is closed when the test ends.
func testPool(t *testing.T, d Driver, e Endpoint, limit int) *pool {
	p := &pool{driver: d, endpoint: &e, limit: limit, timeout: 5 * time.Second, life: t.Context()}
	p.setMembers([]string{"a"})
	t.Cleanup(p.close)
	return p
}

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
		p := testPool(t, driver, Endpoint{}, 64)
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

// laggard is a store that, once slow, takes 400ms over a write and a second over a login.
type laggard struct{ slow atomic.Bool }

func (d *laggard) lag(by time.Duration) {
	if d.slow.Load() {
		time.Sleep(by)
	}
}

func (d *laggard) Connect(context.Context, Member) (Client, error) {
	d.lag(time.Second)
	return d, nil
}

func (d *laggard) Write(context.Context, string, string) error {
	d.lag(400 * ms)
	return nil
}
func (*laggard) Close() error { return nil }

func TestASlowStoresLatencyHasNoLoginsInIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver := &laggard{}
		run, err := Start(t.Context(), driver, Endpoint{Members: func(context.Context) ([]string, error) { return []string{"a"}, nil }}, Options{Check: CheckNone})
		if err != nil {
			t.Fatal(err)
		}
		driver.slow.Store(true)
		if f, err := run.Observe(t.Context(), 4*time.Second); err != nil || f.Errors != 0 || f.Latency.Max != 400*ms {
			t.Errorf("got %+v, %v", f, err)
		}
		if _, err := run.Finish(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestHTTPGetsNoSpareConnections(t *testing.T) {
	for _, driver := range []HTTP{{}, {Read: "/{key}"}} {
		dials := 0
		dial := func(context.Context, string, int) (net.Conn, error) {
			dials++
			ours, theirs := net.Pipe()
			t.Cleanup(func() { theirs.Close() })
			return ours, nil
		}
		testPool(t, driver, Endpoint{Dial: dial}, 8).fill(t.Context(), 8)
		if dials != 1 {
			t.Errorf("%+v opened %d connections", driver, dials)
		}
	}
}
