// Package version says which Treacle this is.
package version

import "runtime/debug"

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
	return "devel"
}
