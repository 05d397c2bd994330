// Package insist has the assertions of Treacle's own tests that need no cluster. Each one ends the test if it is not met.
package insist

import (
	"errors"
	"testing"
	"time"
)

// OK requires that there is no error.
func OK(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// Is requires an error that is or wraps want.
func Is(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got error %v, want %v", what, got, want)
	}
}

// Equal requires equal values.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// Eventually requires that a condition is met within a minute.
func Eventually(t testing.TB, what string, met func() bool) {
	t.Helper()
	Within(t, time.Minute, what, met)
}

// Within requires that a condition is met within a limit.
func Within(t testing.TB, limit time.Duration, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !met(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", limit, what)
		}
	}
}
