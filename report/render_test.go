package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/report/internal/words"
)

func TestJUnitAndSummary(t *testing.T) {
	dir := sampleHistory(t)
	testenv.Golden(t, "junit.xml", readText(t, dir, "junit.xml"))
	testenv.Golden(t, "summary.md", readText(t, dir, "summary.md"))
}

func TestJUnitKeepsHostileTextAsText(t *testing.T) {
	broken := Test{Suite: hostile, Name: "b", Problems: []Problem{{Broken, "no engine"}}}
	data, err := renderJUnit(Run{Tests: []Test{hostileTest(epoch), broken}})
	insist.OK(t, err)
	var doc junitRun
	insist.OK(t, xml.Unmarshal(data, &doc))
	if doc.Tests != 2 || doc.Failures != 1 || doc.Errors != 1 {
		t.Errorf("totals: %+v", doc.junitTotals)
	}
	if c := doc.Suites[0].Cases[0]; c.Name != words.Line(hostile) || c.Failure.Text != hostileTest(epoch).Explain("") {
		t.Errorf("the text did not survive: %+v", c)
	}
}

// The summary is checked through GitHub's own Markdown parser.
func TestSummaryKeepsHostileTextAsText(t *testing.T) {
	data, err := renderSummary(Run{
		Tests:      []Test{hostileTest(epoch), {Name: "*a* _b_ ~~c~~ www.example.com WWW.example.com"}},
		Unreadable: []Unreadable{{hostile, hostile}},
		Unfinished: []Unfinished{{Suite: hostile}},
		Trend:      &Trend{Changes: []Change{{hostile, hostile, hostile, hostile}}},
	})
	insist.OK(t, err)
	parser := exec.Command(testenv.Program(t, "cmark-gfm"), "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough")
	parser.Stdin = bytes.NewReader(data)
	out, err := parser.Output()
	insist.OK(t, err)
	doc, err := html.Parse(bytes.NewReader(out))
	insist.OK(t, err)
	elements, text := map[string]int{}, ""
	for node := range doc.Descendants() {
		if node.Type == html.ElementNode {
			elements[node.Data]++
		} else {
			text += node.Data
		}
	}
	const want = "map[body:1 br:4 code:1 h2:1 h3:1 h4:1 head:1 html:1 li:2 pre:1 strong:4 table:3 tbody:3 td:22 th:16 thead:3 tr:7 ul:1]"
	if fmt.Sprint(elements) != want {
		t.Errorf("got the elements %v, want %s, in\n%s", elements, want, out)
	}
	if !strings.Contains(text, "❌ "+words.Line(hostile)+": "+words.Line(hostile)) {
		t.Errorf("the name did not survive in\n%s", text)
	}
}

func TestSummaryFitsGitHubsLimit(t *testing.T) {
	var run Run
	for range 400 {
		run.Tests = append(run.Tests, Test{Name: strings.Repeat("*", 600), Problems: []Problem{{Failed, strings.Repeat("x", 5000)}}})
	}
	data, err := renderSummary(run)
	if err != nil || len(data) > 1<<20 || strings.Count(string(data), "more are in report.html") != 2 {
		t.Errorf("%d bytes, %v", len(data), err)
	}
}
