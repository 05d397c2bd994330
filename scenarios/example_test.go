package scenarios_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/gotest"
	_ "github.com/treacle-test/treacle/load/etcd"
	"github.com/treacle-test/treacle/scenarios"
)

func ExampleLoad() {
	scenario, err := scenarios.Load("builtin:etcd-slow-follower", scenarios.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(scenario.Name())
	// Output: etcd with a slow follower
}

// One subtest for each file of a directory.
func ExampleScenario_Run() {
	var t *testing.T                           // the test's
	suite := gotest.NewSuite(framework.Kind()) // the package's, run by its TestMain

	files, err := scenarios.LoadAll([]string{"testdata/scenarios"}, scenarios.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, scenario := range files {
		t.Run(scenario.Name(), func(t *testing.T) {
			f := suite.Fixture(t, scenario.FixtureOptions()...)
			f.Must(scenario.Run(t.Context(), f.Fixture))
		})
	}
}
