package suggest

import "testing"

func TestHint(t *testing.T) {
	names := []string{"read", "write", "fsync"}
	for word, want := range map[string]string{
		"pwrite":      `; did you mean "write"?`,
		"FSINC":       `; did you mean "fsync"?`,
		"teleporting": "",
	} {
		if got := Hint(word, names); got != want {
			t.Errorf("Hint(%q) = %q, want %q", word, got, want)
		}
	}
}
