package report

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report/internal/words"
)

var (
	runFlag        = flag.String("report", "", "a real run's `directory`, for TestPageOfARun to check in place of a sample")
	screenshotFlag = flag.String("screenshot", "", "have TestPageOfARun save the page to this PNG `file`")
)

// seen is what testdata/probe.html reports.
type seen struct {
	FirstScreen, Text string
	Drawn             map[string]bool
	Dark              bool
	Overflow, Active  int
	BadLinks          []string
}

func chromium(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	args = append(args, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--hide-scrollbars", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	var stderr strings.Builder
	browser := exec.CommandContext(ctx, testenv.Program(t, "chromium"), args...)
	browser.Stderr = &stderr
	out, err := browser.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(out)
}

// look opens dir's page, and checks what must hold for every page.
func look(t *testing.T, dir string, width, height int, dark bool) seen {
	t.Helper()
	files := map[string]string{"/probe.html": "testdata/probe.html", "/report.html": filepath.Join(dir, "report.html")}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if file, ok := files[r.URL.Path]; ok {
			http.ServeFile(w, r, file)
			return
		}
		t.Errorf("the page asked for %s", r.URL)
	}))
	defer server.Close()
	scheme := map[bool]string{true: "0", false: "1"}[dark]
	dom := chromium(t, fmt.Sprintf("%s/probe.html?w=%d&h=%d", server.URL, width, height), "--dump-dom", "--blink-settings=preferredColorScheme="+scheme)
	var s seen
	match := regexp.MustCompile(`<output>(.+)</output>`).FindStringSubmatch(dom)
	if match == nil {
		t.Fatalf("the probe said nothing:\n%s", dom)
	}
	insist.OK(t, json.Unmarshal([]byte(html.UnescapeString(match[1])), &s))
	if s.Dark != dark || s.Overflow > 0 || s.Active > 0 || len(s.BadLinks) > 0 {
		t.Errorf("dark is %t (want %t); %d px too wide; %d active elements; bad links %q", s.Dark, dark, s.Overflow, s.Active, s.BadLinks)
	}
	return s
}

func TestPageOfARun(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "page")
	source := *runFlag
	if source == "" {
		source = writeRun(t, t.TempDir(), "run", "", sampleTests(epoch)...)
	}
	run, err := Merge(dir, source)
	insist.OK(t, err)
	s := look(t, dir, 1100, 700, false)
	for _, test := range run.Tests {
		if !strings.Contains(s.Text, test.Title()) {
			t.Errorf("%q is not on the page", test.Name)
		}
	}
	for _, part := range []string{"p50", "p99", "served", "fault", "used", "budget"} {
		if !s.Drawn[part] {
			t.Errorf("nothing of class %q is drawn", part)
		}
	}
	if *screenshotFlag != "" {
		chromium(t, "file://"+filepath.Join(dir, "report.html"), "--window-size=1040,1300", "--screenshot="+*screenshotFlag)
	}
}

func TestFirstScreenOfAPhoneSaysWhatFailedAndWhy(t *testing.T) {
	s := look(t, sampleHistory(t), 360, 700, true)
	for _, want := range []string{
		"2 of 4 tests did not pass, with 4 regressions", "etcd keeps committing", "over its budget of 30s", "/var/lib/__chaosfs__etcd__",
		"PostgreSQL loses no commit", "2 acknowledged writes were lost",
	} {
		if !strings.Contains(s.FirstScreen, want) {
			t.Errorf("%q is not on the first screen:\n%s", want, s.FirstScreen)
		}
	}
	for _, want := range []string{"Stopping container etcd", "Breaks at 500ms (held at 100ms)", "Redis rewrites its log"} {
		if !strings.Contains(s.Text, want) {
			t.Errorf("%q is not on the page", want)
		}
	}
	for _, part := range []string{"errors", "kill", "restart", "missed", "green", "missing"} {
		if !s.Drawn[part] {
			t.Errorf("nothing of class %q is drawn", part)
		}
	}
}

func TestPageKeepsHostileTextAsText(t *testing.T) {
	parent, out := t.TempDir(), t.TempDir()
	writeRun(t, parent, "before", "", testAt(hostile+"gone", -24*time.Hour))
	writeRun(t, parent, "after", hostile, hostileTest(epoch))
	_, err := Merge(out, parent, hostile)
	insist.OK(t, err)
	s := look(t, out, 360, 700, false)
	if want := words.Line(string([]rune(hostile))); !strings.Contains(s.Text, want) {
		t.Errorf("%s is not shown as it is in\n%s", want, s.Text)
	}
	if page := readText(t, out, "report.html"); words.Lines(page) != page {
		t.Error("the page holds control characters")
	}
}
