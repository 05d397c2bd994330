// Package suggest finds the real name that a misspelt one was meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the work spent on input that is no name at all.
const longest = 64

// Hint returns `; did you mean "name"?` for the name nearest to word, or "" if none is near.
func Hint(word string, names []string) string {
	if len(word) > longest {
		return ""
	}
	best, least := "", len(word)/2+2
	for _, name := range names {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
