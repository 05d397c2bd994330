package checks_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/scenario"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	_ "github.com/treacle-test/treacle/load/etcd"
	_ "github.com/treacle-test/treacle/load/postgres"
	_ "github.com/treacle-test/treacle/load/redis"
)

// eachMatch calls check with the last group of every match in the manual.
func eachMatch(t *testing.T, pattern string, check func(page, text string) error) {
	t.Helper()
	pages, _ := filepath.Glob(root + "/docs/*.md")
	examples, _ := filepath.Glob(root + "/examples/*/README.md")
	matches := 0
	for _, page := range slices.Concat(pages, examples, []string{root + "/README.md"}) {
		data, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		text := string(data)
		for _, at := range regexp.MustCompile(pattern).FindAllStringSubmatchIndex(text, -1) {
			matches++
			if err := check(page, text[at[2]:at[3]]); err != nil {
				t.Errorf("%s:%d: %v", page, 1+strings.Count(text[:at[0]], "\n"), err)
			}
		}
	}
	if matches == 0 {
		t.Errorf("nothing in the manual matches %s", pattern)
	}
}

// surroundings is what a fragment of Go may take for granted.
const surroundings = `package manual
import (
	"context"; "os"; "os/exec"; "regexp"; "testing"; "time"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"
	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/crashtest"
	"github.com/treacle-test/treacle/expect"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/e2e"
	"github.com/treacle-test/treacle/framework/gotest"
	"github.com/treacle-test/treacle/framework/spec"
	"github.com/treacle-test/treacle/kindconfig"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/load/redis"
	"github.com/treacle-test/treacle/scenarios"
)
`

var importLines = regexp.MustCompile(`(?m)^import .*\n`)

// compile takes a whole file, declarations, or statements of a spec.
func (c compiler) compile(code string) error {
	if !strings.HasPrefix(code, "package ") {
		imports := strings.Join(importLines.FindAllString(code, -1), "")
		code = importLines.ReplaceAllString(code, "")
		if !regexp.MustCompile(`(?m)^(func|var) `).MatchString(code) {
			code = "func _(ctx SpecContext, t *testing.T, f *spec.Fixture, db framework.Target) {{\n" + code + "}}"
		}
		if !strings.Contains(code, "var suite ") {
			code += "\nvar suite *spec.Suite"
		}
		code = surroundings + imports + code
	} else if strings.Contains(code, " suite.") && !strings.Contains(code, "var suite ") { // Another file of its package has it.
		clause, rest, _ := strings.Cut(code, "\n")
		code = clause + "\nimport other \"github.com/treacle-test/treacle/framework/spec\"\n" + rest + "var suite *other.Suite"
	}
	_, errs := c.check("manual", code)
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool { return strings.HasSuffix(err.Error(), "is not used") })...)
}

func TestGoInTheManualCompiles(t *testing.T) {
	c := newCompiler(t)
	eachMatch(t, "(?s)```go\n(.*?)```", func(_, code string) error { return c.compile(code) })
	if c.compile("f.Inject(ctx, db, faults.Fault{Latency: 1})\n") == nil {
		t.Error("code with an unknown field passes")
	}
}

// lint takes a list of faults, a scenario or some of its fields, a workload, or a Chaos Mesh or ChaosBlade manifest.
func lint(text string) error {
	file, err := yamlfile.Parse("yaml", []byte(text))
	if err != nil {
		return err
	}
	top := file.Documents[0]
	if top.Kind == yamlfile.List {
		return yamlfile.Unmarshal("yaml", []byte(text), new([]faults.Fault))
	}
	if strings.HasPrefix(text, "apiVersion: apps/") {
		return framework.YAML("yaml", text).Validate()
	}
	if top.Get("kind") == nil {
		for _, field := range [][2]string{
			{"apiVersion", scenario.APIVersion}, {"kind", "Scenario"}, {"deploy", "[builtin:etcd]"},
			{"load", "{etcd: {statefulSet: etcd}}"}, {"steps", "[{observe: {for: 1s}}]"},
		} {
			if top.Get(field[0]) == nil {
				text += fmt.Sprintf("%s: %s\n", field[0], field[1])
			}
		}
		if file, err = yamlfile.Parse("yaml", []byte(text)); err != nil {
			return err
		}
	}
	_, err = scenario.Read(file, scenario.Options{Open: func(named step.Source) (*yamlfile.File, error) {
		return yamlfile.Parse(named.Path, []byte(`{apiVersion: chaos-mesh.org/v1alpha1, kind: IOChaos, metadata: {name: any},
  spec: {action: latency, delay: 1ms, mode: all, volumePath: /data, selector: {labelSelectors: {app: db}}}}`))
	}})
	return err
}

func TestYAMLInTheManualIsAccepted(t *testing.T) {
	eachMatch(t, "(?s)```yaml\n(.*?)```", func(_, text string) error { return lint(text) })
	if lint("steps: [{observe: {four: 1s}}]\n") == nil {
		t.Error("a scenario with an unknown field passes")
	}
}

var (
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// follow requires that a link's file exists, and has the heading that the link names.
func follow(page, link string) error {
	path, anchor, _ := strings.Cut(link, "#")
	if path != "" {
		page = filepath.Join(filepath.Dir(page), path)
	}
	if anchor == "" {
		_, err := os.Stat(page)
		return err
	}
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	for _, match := range heading.FindAllStringSubmatch(string(text), -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading for #%s", page, anchor)
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	eachMatch(t, `\]\(([^):]*[^):\d.][^):]*)\)`, follow) // A number is no link, but the argument of a generic function.
	for _, link := range []string{"docs/none.md", "docs/faults.md#none", "#none"} {
		if follow(root+"/README.md", link) == nil {
			t.Errorf("the link %s passes", link)
		}
	}
}
