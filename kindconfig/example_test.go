package kindconfig_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/treacle-test/treacle/kindconfig"
)

func ExampleStart() {
	ctx := context.Background()
	cluster, err := kindconfig.Start(ctx, kindconfig.Workers(2), kindconfig.LoadImages("my-operator:dev"), kindconfig.Progress(os.Stderr))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("kubectl --kubeconfig", cluster.Kubeconfig(), "get nodes")
	if err := cluster.Close(ctx, false); err != nil {
		log.Fatal(err)
	}
}
