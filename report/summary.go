package report

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/treacle-test/treacle/report/internal/words"
)

// GitHub drops a job summary over 1 MiB, so each part of ours is bounded.
const (
	maxSummaryPart    = 200 << 10
	maxSummaryExplain = 4 << 10
	maxSummaryName    = 500
	maxSummaryCaveats = 10
)

var verdictMarks = map[Verdict]string{Passed: "✅", Skipped: "➖", Failed: "❌", Refused: "🚫", Dirty: "🧹", Broken: "💥"}

func renderSummary(r Run) ([]byte, error) {
	var b strings.Builder
	verdict := r.Verdict()
	if verdict == Passed && len(r.Tests) == 0 {
		verdict = Skipped // nothing was proved, so nothing is green
	}
	fmt.Fprintf(&b, "## %s Treacle: %s\n", verdictMarks[verdict], r)
	var unfinished, unreadable, changes, problems, rows, windows []string
	for _, u := range r.Unfinished {
		unfinished = append(unfinished, "- "+markdown(words.Sentence(u.String()))+"\n")
	}
	if len(unfinished) > 0 && r.Trend == nil {
		unfinished = append(unfinished, "- `treacle report DIR --out DIR` adds the tests that have ended since this was written.\n")
	}
	if r.Trend != nil {
		for _, c := range r.Trend.Changes {
			changes = append(changes, fmt.Sprintf("| %s | %s | %s |\n", markdown(string(c.Kind)), markdown(words.JoinSet(": ", c.Suite, c.Name)), markdown(c.Detail)))
		}
	}
	for _, u := range r.allUnreadable() {
		unreadable = append(unreadable, "- Could not read "+markdown(u.String())+"\n")
	}
	for _, t := range r.worstFirst() {
		mark, name := verdictMarks[t.Verdict()], markdown(words.JoinSet(": ", t.Suite, t.Name))
		if t.Verdict().bad() {
			problems = append(problems, fmt.Sprintf("### %s %s\n\n%s\n", mark, name, fenced(t.Explain(""))))
		}
		windows = append(windows, windowTables(t, name)...)
		rows = append(rows, fmt.Sprintf("| %s %s | %s | %s | %d | %s | %s |\n",
			mark, t.Verdict(), name+caveatsInCell(t), words.Brief(t.Took), t.hits(), briefIfAny(t.recovery()), briefIfAny(t.teardownTime())))
	}
	writeSection(&b, "", append(unfinished, unreadable...))
	writeSection(&b, "| Change | Test | |\n|---|---|---|\n", changes)
	writeSection(&b, "", problems)
	writeSection(&b, "| Verdict | Test | Took | Fault hits | Recovery | Teardown |\n|---|---|--:|--:|--:|--:|\n", rows)
	writeSection(&b, "", windows)
	return []byte(b.String()), nil
}

// windowTables gives a table for each load that has windows. name is the test's, as Markdown.
func windowTables(t Test, name string) (tables []string) {
	for _, l := range t.Loads {
		if len(l.Windows) == 0 {
			continue
		}
		grid, rest := tabulate(t, l).grid()
		table := fmt.Sprintf("#### %s: load %s\n\n", name, markdown(l.Name))
		for i, cells := range grid {
			for _, cell := range cells {
				table += "| " + markdown(cell) + " "
			}
			if table += "|\n"; i == 0 {
				table += "|---|" + strings.Repeat("--:|", len(cells)-1) + "\n"
			}
		}
		tables = append(tables, table+words.Prefixed("\n", rest)+"\n")
	}
	return tables
}

// caveatsInCell gives each caveat a line of its own under the test's name.
func caveatsInCell(t Test) string {
	var b strings.Builder
	caveats := t.caveats()
	for i, c := range caveats {
		if i == maxSummaryCaveats {
			fmt.Fprintf(&b, "<br>%d more are in report.html.", len(caveats)-i)
			break
		}
		fmt.Fprintf(&b, "<br>**%s:** %s", c.Label, markdown(c.Text))
	}
	return b.String()
}

func writeSection(b *strings.Builder, heading string, items []string) {
	if len(items) == 0 {
		return
	}
	if !strings.HasSuffix(b.String(), "\n\n") {
		b.WriteString("\n")
	}
	b.WriteString(heading)
	limit := b.Len() + maxSummaryPart
	for i, item := range items {
		if b.Len()+len(item) > limit {
			fmt.Fprintf(b, "\n%d more are in report.html.\n", len(items)-i)
			return
		}
		b.WriteString(item)
	}
}

func briefIfAny(d time.Duration) string {
	if d == 0 {
		return "–"
	}
	return words.Brief(d)
}

var (
	markdownSyntax = regexp.MustCompile("[\\\\`*_\\[\\]<>#!|~&$@]")
	autolinks      = strings.NewReplacer("://", `\://`, "www.", `www\.`)
	backticks      = regexp.MustCompile("`+")
)

// markdown keeps s as text within a line or a table's cell.
func markdown(s string) string {
	s = markdownSyntax.ReplaceAllString(words.Clip(words.Line(s), maxSummaryName), `\$0`)
	return autolinks.Replace(s)
}

// fenced makes a code block that s cannot close.
func fenced(s string) string {
	s = words.Clip(s, maxSummaryExplain)
	fence := "```"
	for _, run := range backticks.FindAllString(s, -1) {
		if len(run) >= len(fence) {
			fence = run + "`"
		}
	}
	return fence + "text\n" + s + "\n" + fence + "\n"
}
