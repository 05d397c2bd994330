// Package version says which Treacle this is.
package version

import (
	"runtime"
	"runtime/debug"
	"strings"
)

// Module is Treacle's module path.
const Module = "github.com/treacle-test/treacle"

// release is set by the linker for a packaged build.
var release string

// Downloaded returns the module's version, if this build took the module from the module cache.
func Downloaded() (string, bool) {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == Module && m.Sum != "" {
				return m.Version, true
			}
		}
	}
	return "", false
}

// String is the version, or "devel" for a build from a checkout.
func String() string {
	if release != "" {
		return release
	}
	if v, ok := Downloaded(); ok {
		return v
	}
	// A test binary lists no modules, but the path of this file in the module cache has the version.
	_, file, _, _ := runtime.Caller(0)
	if _, rest, ok := strings.Cut(file, Module+"@"); ok {
		v, _, _ := strings.Cut(rest, "/")
		return v
	}
	return "devel"
}
