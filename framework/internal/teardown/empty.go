package teardown

import "context"

// Empty deletes all that the tenant has deployed, and judges that as teardown would. The tenant keeps its namespaces, and can deploy again.
func (t *Teardown) Empty(ctx context.Context) error {
	t.deleteAll(ctx)
	if err := t.Record.Result().Err(); err != nil {
		return err // What is left stays the tenant's, for its teardown to force.
	}
	t.Home.Forget()
	return nil
}
