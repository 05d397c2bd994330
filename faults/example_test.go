package faults_test

import (
	"fmt"
	"time"

	"github.com/treacle-test/treacle/faults"
)

func ExampleFault() {
	fmt.Println(faults.Fault{Delay: 20 * time.Millisecond, Ops: faults.Write | faults.Fsync, Path: "wal/*"})
	// Output: delay 20ms on write, fsync under "wal/*"
}

func ExampleFault_Covers() {
	logs := faults.Fault{Path: "*.log"}
	fmt.Println(logs.Covers("segments/0001.log"), logs.Covers("segments/0001.index"))
	// Output: true false
}
