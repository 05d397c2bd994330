package faults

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

// Covers reports whether Path selects a file, named from the volume's root, which is itself ".".
// An absolute Path covers nothing until [Fault.Within] has translated it.
func (f Fault) Covers(file string) bool {
	pattern := strings.TrimSpace(f.Path)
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

// Within translates an absolute Path for a volume whose directory subPath ("" for its root) is
// mounted at mountPoint. It reports false if Path can match nothing there. A relative Path is
// returned as it is. Symlinks are not resolved.
func (f Fault) Within(mountPoint, subPath string) (Fault, bool) {
	pattern := strings.TrimSpace(f.Path)
	if !path.IsAbs(pattern) {
		return f, true
	}
	rests := remainders(segments(pattern), segments(mountPoint))
	slices.Sort(rests)
	rests = slices.Compact(rests)
	if len(rests) == 0 {
		return f, false
	}
	rest := rests[0]
	if rest != "" && len(rests) > 1 {
		rest = "{" + strings.Join(rests, ",") + "}"
	}
	f.Path = "./" + strings.TrimPrefix(path.Join("/", EscapePath(subPath), rest), "/")
	return f, true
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

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, `]`, `\]`, `{`, `\{`, `}`, `\}`)

// EscapePath quotes a literal path for use in a [Fault]'s Path.
func EscapePath(literal string) string { return globEscaper.Replace(literal) }

func checkPath(pattern string) error {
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
