// Package words writes times, counts and untrusted text for the reports.
package words

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// unprintable reports whether r could move a cursor, reorder a line or break an XML document.
func unprintable(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == 0xfffe || r == 0xffff
}

// Line spells out control characters and invalid bytes as Go would, newlines included.
func Line(s string) string { return spellOut(s, "") }

// Lines is Line for text whose newlines and tabs are its layout.
func Lines(s string) string { return spellOut(s, "\n\t") }

func spellOut(s, keep string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unprintable) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 || unprintable(r) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[:size]), `"`))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

var (
	bareWord   = regexp.MustCompile(`^[\w@%+:,./-][\w@%+=:,./-]*$`)
	assignment = regexp.MustCompile(`^[A-Za-z_]\w*=`)
)

// Shell quotes words for a shell, on one line. Leading NAME=value words stay assignments.
func Shell(words []string) string {
	quoted := make([]string, len(words))
	leading := true
	for i, word := range words {
		name := assignment.FindString(word)
		if leading = leading && name != ""; !leading {
			name = ""
		}
		quoted[i] = name + shellWord(word[len(name):])
	}
	return strings.Join(quoted, " ")
}

func shellWord(word string) string {
	if bareWord.MatchString(word) {
		return word
	}
	if Line(word) == word {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var b strings.Builder
	for _, c := range []byte(word) {
		if c < ' ' || c > '~' || strings.IndexByte(`'\!`, c) >= 0 {
			fmt.Fprintf(&b, `\%03o`, c)
		} else {
			b.WriteByte(c)
		}
	}
	return "$'" + b.String() + "'"
}

// Brief rounds a duration to three figures, or to whole seconds from a minute up.
func Brief(d time.Duration) string {
	unit := time.Duration(1)
	for d.Abs()/unit >= 1000 {
		unit *= 10
	}
	if d.Abs() >= time.Minute {
		unit = time.Second
	}
	s := d.Round(unit).String()
	if strings.HasSuffix(s, "m0s") {
		return strings.TrimSuffix(s, "0s")
	}
	return s
}

// Plural counts a noun that takes an s.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Sentence gives one of Treacle's own phrases a capital and a full stop.
func Sentence(phrase string) string { return strings.ToUpper(phrase[:1]) + phrase[1:] + "." }

// JoinSet joins the parts that are not empty.
func JoinSet(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

// Prefixed is empty when s is.
func Prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}

// Clip cuts s to size bytes, and marks the cut.
func Clip(s string, size int) string {
	if len(s) <= size {
		return s
	}
	return strings.ToValidUTF8(s[:size], "") + "…"
}

// Number rounds to a whole number from 10, to one decimal from 1, and below that to two figures.
func Number(f float64) string {
	switch {
	case math.Abs(f) >= 10:
		return strconv.FormatFloat(f, 'f', 0, 64)
	case math.Abs(f) >= 1:
		return strings.TrimSuffix(strconv.FormatFloat(f, 'f', 1, 64), ".0")
	}
	return strconv.FormatFloat(f, 'g', 2, 64)
}

// Columns aligns rows of equal length: the first column to the left, and the others to the right.
func Columns(rows [][]string) []string {
	lines := make([]string, len(rows))
	for column := range rows[0] {
		width := 0
		for _, row := range rows {
			width = max(width, utf8.RuneCountInString(row[column]))
		}
		for i, row := range rows {
			if column == 0 {
				lines[i] = fmt.Sprintf("%-*s", width, row[column])
			} else {
				lines[i] += fmt.Sprintf("  %*s", width, row[column])
			}
		}
	}
	return lines
}
