package parallel

// A Change wakes all who wait for some state to change. Unlike a sync.Cond, it can be waited for in a select.
// Its methods need the lock that guards that state. The zero value is ready, and costs nothing while nobody waits.
type Change struct{ next chan struct{} }

// Next returns a channel that the next call of Announce closes.
func (c *Change) Next() <-chan struct{} {
	if c.next == nil {
		c.next = make(chan struct{})
	}
	return c.next
}

// Announce wakes those who wait now.
func (c *Change) Announce() {
	if c.next != nil {
		close(c.next)
		c.next = nil
	}
}
