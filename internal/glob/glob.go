// Package glob gives a fault's path its meaning: which files it covers, and what is left of it inside a volume.
package glob

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	maxPath = 4096
	// Each pair of braces multiplies the work of a match, which is done on every call.
	maxBraces = 8
)

// Covers reports whether pattern selects a file, named from the volume's root, which is itself ".".
// An absolute pattern covers nothing until [Within] has translated it.
func Covers(pattern, file string) bool {
	pattern = strings.TrimSpace(pattern)
	switch clean := path.Clean(pattern); {
	case clean == ".":
		return true
	case strings.Contains(strings.TrimRight(pattern, "/"), "/"):
		pattern = clean
	default:
		pattern = "**/" + clean
	}
	for !doublestar.MatchUnvalidated(pattern, file) {
		end := strings.LastIndexByte(file, '/')
		if end < 0 {
			return false
		}
		file = file[:end]
	}
	return true
}

// Within translates an absolute pattern for a volume whose directory subPath ("" for its root) is
// mounted at mountPoint. It reports false if the pattern can match nothing there. A relative pattern is
// returned as it is. Symlinks are not resolved.
func Within(pattern, mountPoint, subPath string) (string, bool) {
	trimmed := strings.TrimSpace(pattern)
	if !path.IsAbs(trimmed) {
		return pattern, true
	}
	rests := remainders(segments(trimmed), segments(mountPoint))
	slices.Sort(rests)
	rests = slices.Compact(rests)
	if len(rests) == 0 {
		return pattern, false
	}
	rest := rests[0]
	if rest != "" && len(rests) > 1 {
		rest = "{" + strings.Join(rests, ",") + "}"
	}
	return "./" + strings.TrimPrefix(path.Join("/", Escape(subPath), rest), "/"), true
}

func segments(p string) []string {
	return strings.FieldsFunc(path.Clean("/"+p), func(r rune) bool { return r == '/' })
}

// remainders returns what can be left of a pattern once it has matched all of dir.
func remainders(pattern, dir []string) []string {
	if len(pattern) == 0 || len(dir) == 0 {
		return []string{strings.Join(pattern, "/")}
	}
	if pattern[0] == "**" {
		return append(remainders(pattern, dir[1:]), remainders(pattern[1:], dir)...)
	}
	// A mount point is often pasted in unescaped, whatever characters it has.
	if ok, _ := doublestar.Match(pattern[0], dir[0]); ok || pattern[0] == dir[0] {
		return remainders(pattern[1:], dir[1:])
	}
	return nil
}

var escaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// Escape quotes a literal path for use in a pattern.
func Escape(literal string) string { return escaper.Replace(literal) }

// Check refuses a pattern that is malformed, leaves the volume, or would be slow to match.
func Check(pattern string) error {
	pattern = strings.TrimSpace(pattern)
	switch {
	case len(pattern) > maxPath:
		return fmt.Errorf("it is %d bytes long, and the limit is %d", len(pattern), maxPath)
	case strings.Count(pattern, "{")-strings.Count(pattern, `\{`) > maxBraces, strings.Count(pattern, "**") > maxBraces:
		return fmt.Errorf("it has more than %d of { or **; split it into several faults", maxBraces)
	case strings.ContainsAny(pattern, "\x00\n"):
		return errors.New("it has a line break or a NUL; give one pattern, or several as {a,b}")
	case !doublestar.ValidatePattern(pattern):
		return fmt.Errorf(`%q is not a valid glob; close each [ and {, or put \ before it`, pattern)
	case strings.HasPrefix(path.Clean(pattern)+"/", "../"):
		return fmt.Errorf("%q leaves the volume; write it from the volume's root", pattern)
	}
	return nil
}
