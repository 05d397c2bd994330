package teardown

import "context"

// Empty deletes all that the tenant has deployed, and judges that as teardown would. The tenant keeps its namespaces, and can deploy again.
func (t *Teardown) Empty(ctx context.Context) error {
	t.deleteAll(ctx)
	t.Home.Forget()
	return t.Record.Result().Err()
}
