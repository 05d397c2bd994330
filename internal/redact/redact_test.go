package redact

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/report"
)

func TestText(t *testing.T) {
	const password = `p@ss "word"<1>`
	var secrets Set
	secrets.Add(password, "token-123\n", "abcdef", "defghi", "on", "",
		"-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASCBKcwggSjAgEAAoIB\n")
	for text, want := range map[string]string{
		"login with " + password + " failed":                               "login with [redacted] failed",
		"password: " + base64.StdEncoding.EncodeToString([]byte(password)): "password: [redacted]",
		"postgres://app:p%40ss%20%22word%22%3C1%3E@db":                     "postgres://app:[redacted]@db",
		`{"password":"p@ss \"word\"\u003c1\u003e"}`:                        `{"password":"[redacted]"}`,
		`got "p@ss \"word\"<1>"`:                                           `got "[redacted]"`,
		"Bearer token-123, token-123":                                      "Bearer [redacted], [redacted]",
		"xabcdefghix":                                                      "x[redacted]x",
		"12:00 AQEFAASCBKcwggSjAgEAAoIB":                                   "12:00 [redacted]",
		"carry on":                                                         "carry on",
	} {
		if got := secrets.Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestRecordIsScrubbedAndItsOriginalIsNot(t *testing.T) {
	const secret = "hunter2"
	var secrets Set
	secrets.Add(secret, "postgres", "dirty", "unchecked")
	record := report.Test{
		Name:     "postgres commits",
		Problems: []report.Problem{{Verdict: report.Dirty, Message: secret}},
		Timeline: []report.Event{{Text: secret}},
		Sweep:    &report.Sweep{Points: []report.SweepPoint{{Missed: []string{secret}}}},
		Findings: []report.Finding{{Kind: "unchecked", Evidence: []string{"psql -W " + secret}}},
	}
	clean := secrets.Test(record)
	for want, test := range map[int]report.Test{0: clean, 4: record} {
		data, err := json.Marshal(test)
		if got := strings.Count(string(data), secret); err != nil || got != want {
			t.Errorf("the secret is in %s %d times, want %d (%v)", data, got, want, err)
		}
	}
	if clean.Name != record.Name || clean.Verdict() != report.Dirty || clean.Findings[0].Kind != "unchecked" {
		t.Errorf("the record lost its identity or its meaning: %+v", clean)
	}
}

func TestValueThatWasCutShortIsHidden(t *testing.T) {
	const token = "0123456789abcdefghijklmnopqrstuvwxyz"
	var secrets Set
	secrets.Add(token)
	for text, want := range map[string]string{
		"got " + token[:30] + "...": "got [redacted]...",
		"got " + token[:30]:         "got [redacted]",
		"got 0123 bytes":            "got 0123 bytes",
	} {
		if got := secrets.Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
