package spec

import (
	"github.com/onsi/gomega/gcustom"
	"github.com/onsi/gomega/types"

	"github.com/treacle-test/treacle/cleanup"
)

// BeClean matches a [cleanup.Result] that has no problem, and otherwise lists what was found.
func BeClean() types.GomegaMatcher {
	return gcustom.MakeMatcher(func(r cleanup.Result) (bool, error) { return r.Clean(), nil }).
		WithTemplate("Expected the teardown {{.To}} be clean\n{{.Actual}}")
}
