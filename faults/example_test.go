package faults_test

import (
	"fmt"

	"github.com/treacle-test/treacle/faults"
)

func ExampleFault_Covers() {
	logs := faults.Fault{Path: "*.log"}
	fmt.Println(logs.Covers("segments/0001.log"), logs.Covers("segments/0001.index"))
	// Output: true false
}
