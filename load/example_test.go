package load_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/treacle-test/treacle/load"
)

func ExampleRun_Observe() {
	var run *load.Run // from a fixture's StartLoad, or from Start
	figures, err := run.Observe(context.Background(), 10*time.Second)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d errors, p99 %s\n", figures.Errors, figures.Latency.P99)
}
