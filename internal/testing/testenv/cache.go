package testenv

import (
	"os"

	"github.com/treacle-test/treacle/faults"
)

// CacheModes returns the modes in which a test of the filesystem runs. That is both, except that a run on a kernel
// with no direct mode asks for the other with TREACLE_TEST_CACHE=page.
func CacheModes() []faults.Cache {
	if only := os.Getenv("TREACLE_TEST_CACHE"); only != "" {
		return []faults.Cache{faults.Cache(only)}
	}
	return []faults.Cache{faults.Direct, faults.Page}
}
