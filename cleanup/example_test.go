package cleanup_test

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/cleanup"
)

// After a scale-down, only the claims of ordinal 0 may stay.
func ExampleClaims_AwaitOrphans() {
	var client kubernetes.Interface // any; a fixture's Claims method gives one for its namespace
	claims := cleanup.Claims{Client: client, Namespace: "staging"}
	if err := claims.AwaitOrphans(context.Background(), "db", cleanup.Retention{Ordinals: []int{0}}, time.Minute); err != nil {
		fmt.Println(err)
	}
}
