package step

import (
	"fmt"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

func TestAMultipleNeedsABaselineThatHasEnded(t *testing.T) {
	steps := strings.NewReplacer("BASE", "{observe: {name: baseline, for: 1s}}", "THRICE", "{observe: {for: 1s, expect: {p99: {atMost: 3x}}}}")
	for text, accepted := range map[string]bool{
		"[BASE, THRICE]": true,
		"[THRICE, BASE]": false,
		"[observe: {name: before, for: 1s}, THRICE]": false,
		"[parallel: [BASE, THRICE]]":                 false,
		"[parallel: [[BASE, THRICE]]]":               true,
		"[parallel: [BASE], THRICE]":                 true,
		"[BASE, parallel: [THRICE]]":                 true,
	} {
		f, err := yamlfile.Parse("f", []byte(steps.Replace(text)))
		if err != nil {
			t.Fatal(err)
		}
		Read(f.Documents[0], Surroundings{Loads: []string{"db"}})
		if err := f.Err(); accepted && err != nil || !accepted && !strings.Contains(fmt.Sprint(err), "no earlier step observes one") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
