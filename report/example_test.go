package report_test

import (
	"fmt"
	"log"

	"github.com/treacle-test/treacle/report"
)

func ExampleRead() {
	run, err := report.Read("testdata/format-1.json")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(run)
	for _, test := range run.Tests[:2] {
		fmt.Printf("%s: %s\n", test.Verdict(), test.Title())
	}
	// Output:
	// 4 tests: 1 dirty, 1 failed, 2 passed
	// dirty: etcd keeps committing
	// failed: PostgreSQL loses no commit when its disk fills
}
