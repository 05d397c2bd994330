// Package redact keeps known secret values out of records and evidence.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/treacle-test/treacle/report"
)

const (
	mask = "[redacted]"
	// shortest is the length below which a value is in almost any text, so that hiding it would show it.
	shortest = 4
	// shortestLine is the same for one line of a longer value, such as a key or a configuration file.
	shortestLine = 16
	// shortestStart is the same for the start of a value that was cut short, as assertions and log limits do.
	shortestStart = 24
)

// Set is the secrets known so far. The zero value is empty, and it is safe for concurrent use.
type Set struct {
	mu    sync.RWMutex
	forms map[string]bool
}

// Add hides each value from now on: as it is, in base64, escaped for a URL, JSON or Go, and line by line.
// A value shorter than four bytes is not hidden. One that was cut short is, if 24 bytes of it are left.
func (s *Set) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forms == nil {
		s.forms = map[string]bool{}
	}
	for _, value := range values {
		trimmed := strings.TrimSpace(value)
		if len(trimmed) < shortest {
			continue
		}
		for _, form := range slices.Concat(formsOf(value), formsOf(trimmed)) {
			if form = strings.TrimSpace(form); len(form) >= shortest {
				s.forms[form] = true
			}
		}
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortestLine {
				s.forms[line] = true
			}
		}
	}
}

func formsOf(value string) []string {
	inJSON, _ := json.Marshal(value)
	inGo := strconv.Quote(value)
	return []string{
		value,
		base64.StdEncoding.EncodeToString([]byte(value)),
		base64.RawURLEncoding.EncodeToString([]byte(value)),
		url.QueryEscape(value),
		url.PathEscape(value),
		url.User(value).String(),
		string(inJSON[1 : len(inJSON)-1]),
		inGo[1 : len(inGo)-1],
	}
}

// Text replaces every secret in text. Secrets that overlap become one mask, so no part of either is left.
func (s *Set) Text(text string) string {
	hidden := s.find(text)
	if hidden == nil {
		return text
	}
	var b strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			b.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			b.WriteString(mask)
		}
	}
	return b.String()
}

// find marks the bytes of text that belong to a secret. It returns nil if none does.
func (s *Set) find(text string) (hidden []bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for form := range s.forms {
		for from := 0; ; from++ {
			at := strings.Index(text[from:], form[:min(len(form), shortestStart)])
			if at < 0 {
				break
			}
			if hidden == nil {
				hidden = make([]bool, len(text))
			}
			from += at
			for i := 0; i < len(form) && from+i < len(text) && text[from+i] == form[i]; i++ {
				hidden[from+i] = true
			}
		}
	}
	return hidden
}

// Test returns a copy of t with no secret in its text. What identifies the test is the author's own words,
// and is kept: its suite, name, rerun command and evidence directory. So are Treacle's fixed words.
func (s *Set) Test(t report.Test) report.Test {
	clean := t
	s.scrub(reflect.ValueOf(&clean).Elem())
	clean.Suite, clean.Name, clean.Rerun, clean.Evidence, clean.Versions = t.Suite, t.Name, t.Rerun, t.Evidence, t.Versions
	for i, f := range t.Findings {
		clean.Findings[i].Kind = f.Kind
	}
	return clean
}

// scrub walks by reflection, so that a field added to the record is covered. It copies what v shares.
func (s *Set) scrub(v reflect.Value) {
	if !v.CanSet() {
		return
	}
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[string]() {
			v.SetString(s.Text(v.String()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			s.scrub(v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			s.scrub(v.Index(i))
		}
	case reflect.Pointer:
		if !v.IsNil() {
			own := reflect.New(v.Type().Elem())
			own.Elem().Set(v.Elem())
			v.Set(own)
			s.scrub(own.Elem())
		}
	}
}
