// Command treacle-node is Treacle's helper on a Kubernetes node. The harness builds, installs and runs
// it; its command line is not for people, and changes between versions.
package main

import (
	"fmt"
	"os"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "treacle-node:", err)
		os.Exit(1)
	}
}
