package glob_test

import (
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/glob"
)

func TestCovers(t *testing.T) {
	files := []string{".", "wal", "wal/0.log", "wal/old/1.log", "db/wal/2", "a.log", "walrus"}
	for pattern, want := range map[string]string{
		"":            ". wal wal/0.log wal/old/1.log db/wal/2 a.log walrus",
		"./":          ". wal wal/0.log wal/old/1.log db/wal/2 a.log walrus",
		"wal":         "wal wal/0.log wal/old/1.log db/wal/2",
		" wal/ ":      "wal wal/0.log wal/old/1.log db/wal/2",
		"./wal":       "wal wal/0.log wal/old/1.log",
		"wal/*":       "wal/0.log wal/old/1.log",
		"wal//*.log":  "wal/0.log",
		"**/wal/*":    "wal/0.log wal/old/1.log db/wal/2",
		"*.log":       "wal/0.log wal/old/1.log a.log",
		"./*.log":     "a.log",
		"{db,walrus}": "db/wal/2 walrus",
		"/wal":        "",
	} {
		var got []string
		for _, file := range files {
			if glob.Covers(pattern, file) {
				got = append(got, file)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q covers %q, want %q", pattern, got, want)
		}
	}
}

func TestWithin(t *testing.T) {
	for _, c := range []struct{ pattern, mount, subPath, covers, spares string }{
		{"/data/wal", "/data/", "", "wal/0", "db/wal"},
		{"/data", "/data", "pg[1]", "pg[1]/x", "pg1/x"},
		{"/var", "/var/lib/db", "sub", "sub/x", "x"},
		{"/var/*/db/*.log", "/var/lib/db", "", "a.log", "d/a.log"},
		{"/**/db/wal/*", "/var/db", "", "wal/0", "snap/0"},
		{"/d[1]/wal", "/d[1]", "", "wal", "snap"},
		{"wal", "/data", "sub", "wal", "snap"},
	} {
		inside, ok := glob.Within(c.pattern, c.mount, c.subPath)
		if !ok || glob.Check(inside) != nil || !glob.Covers(inside, c.covers) || glob.Covers(inside, c.spares) {
			t.Errorf("%+v became %q, %v", c, inside, ok)
		}
	}
	if inside, ok := glob.Within("/database/x", "/data", ""); ok {
		t.Errorf("a path on another volume became %q", inside)
	}
}
