package gorun

import (
	"slices"
	"testing"
	"time"
)

func TestReserve(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{
		30 * time.Second: 15 * time.Second,
		3 * time.Minute:  time.Minute,
		10 * time.Minute: 150 * time.Second,
		time.Hour:        5 * time.Minute,
	} {
		if got := reserve(limit); got != want {
			t.Errorf("of %s, %s are kept, want %s", limit, got, want)
		}
	}
}

func startedWithKind(t *testing.T, name string) {
	before := borrowed
	t.Cleanup(func() { borrowed = before })
	borrowed = name
}

func TestRerunNamesThePackageAndOnlyTheTest(t *testing.T) {
	startedWithKind(t, "")
	words := Rerun("TestA/b_(c|d)")
	if want := []string{"go", "test", "github.com/treacle-test/treacle/internal/gorun"}; !slices.Equal(words[:3], want) {
		t.Errorf("the command starts with %q, want %q", words[:3], want)
	}
	if got, want := words[len(words)-1], `^TestA$/^b_\(c\|d\)$`; got != want {
		t.Errorf("the pattern is %s, want %s", got, want)
	}
}

func TestRerunBorrowsTheSameCluster(t *testing.T) {
	startedWithKind(t, "dev")
	t.Setenv("TREACLE_KIND", "set-by-a-test")
	if words := Rerun(""); !slices.Equal(words[:2], []string{"TREACLE_KIND=dev", "go"}) {
		t.Errorf("the command is %q", words)
	}
}
