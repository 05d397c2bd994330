package checks_test

import (
	"errors"
	"flag"
	"fmt"
	"go/types"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"

	"github.com/treacle-test/treacle/internal/version"
)

var update = flag.Bool("update-api", false, "add new names to the baseline; a break is still refused")

// The baseline is each public package's declarations as Go source, which a review can read.
const baselineDir = "testdata/api"

func TestAPIKeepsItsBaseline(t *testing.T) {
	c := newCompiler(t)
	stored, _ := filepath.Glob(filepath.Join(baselineDir, "*.txt"))
	for _, path := range public(t) {
		pkg, err := c.packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		file := filepath.Join(baselineDir, strings.ReplaceAll(strings.TrimPrefix(path, version.Module+"/"), "/", "-")+".txt")
		stored = slices.DeleteFunc(stored, func(name string) bool { return name == file })
		baseline, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Fatal(err)
		}
		now := declarations(pkg)
		if broken := breaks(c, string(baseline), pkg); len(baseline) > 0 && len(broken) > 0 {
			t.Errorf("%s breaks programs that were written for a release:\n%s", path, strings.Join(broken, "\n"))
		} else if *update {
			if err := os.WriteFile(file, []byte(now), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if now != string(baseline) {
			t.Errorf("%s has changed compatibly. If that is to be kept for good, run: go test ./ci/checks -update-api", path)
		}
	}
	if len(stored) > 0 {
		t.Errorf("released packages are gone: %v", stored)
	}
}

func TestBrokenAPIIsNoticed(t *testing.T) {
	c := newCompiler(t)
	pkg, err := c.packages.Import(version.Module + "/cleanup")
	if err != nil {
		t.Fatal(err)
	}
	older := strings.Replace(declarations(pkg), "Clean() bool", "Clean(strict bool) bool", 1) + "func Gone() { panic(0) }\n"
	if got := strings.Join(breaks(c, older, pkg), "\n"); !strings.Contains(got, "Gone: removed") || !strings.Contains(got, "Result.Clean: changed") {
		t.Errorf("the breaks found are:\n%s", got)
	}
}

func breaks(c compiler, baseline string, now *types.Package) (messages []string) {
	old, errs := c.check(now.Path(), baseline)
	if len(errs) > 0 {
		return []string{errors.Join(errs...).Error()}
	}
	for _, change := range apidiff.Changes(old, now).Changes {
		if !change.Compatible {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

// declarations writes a package's exported names as source that compiles.
func declarations(pkg *types.Package) string {
	imports := map[string]string{}
	qualify := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		name := other.Name()
		if strings.HasPrefix(name, "v1") { // Kubernetes has many of these
			name = filepath.Base(filepath.Dir(other.Path())) + name
		}
		imports[other.Path()] = name
		return name
	}
	var body strings.Builder
	text := func(t types.Type) string { return types.TypeString(t, qualify) }
	function := func(receiver string, f types.Object) {
		fmt.Fprintf(&body, "func %s%s%s { panic(0) }\n", receiver, f.Name(), strings.TrimPrefix(text(f.Type()), "func"))
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		switch object := object.(type) {
		case *types.Const:
			kind := " " + text(object.Type())
			if strings.HasPrefix(kind, " untyped") {
				kind = ""
			}
			fmt.Fprintf(&body, "const %s%s = %s\n", name, kind, object.Val().ExactString())
		case *types.Var:
			fmt.Fprintf(&body, "var %s %s\n", name, text(object.Type()))
		case *types.Func:
			function("", object)
		case *types.TypeName:
			named, defined := object.Type().(*types.Named)
			if !defined {
				fmt.Fprintf(&body, "type %s = %s\n", name, text(types.Unalias(object.Type())))
				continue
			}
			fmt.Fprintf(&body, "type %s %s\n", name, shape(named.Underlying(), text))
			for _, method := range slices.SortedFunc(named.Methods(), func(a, b *types.Func) int { return strings.Compare(a.Name(), b.Name()) }) {
				if method.Exported() {
					function("("+text(method.Signature().Recv().Type())+") ", method)
				}
			}
		}
	}
	// An option is a function of the package's private settings.
	private := ""
	if strings.Contains(body.String(), "func(*settings)") {
		private = "type settings struct{ _ []byte }\n"
	}
	header := "package " + pkg.Name() + "\n\n"
	for _, path := range slices.Sorted(maps.Keys(imports)) {
		header += fmt.Sprintf("import %s %q\n", imports[path], path)
	}
	return header + "\n" + private + body.String()
}

// shape writes a type without its private fields, of which only one thing shows: whether it can be compared.
func shape(t types.Type, text func(types.Type) string) string {
	fields, isStruct := t.(*types.Struct)
	if !isStruct {
		return text(t)
	}
	lines, comparable := "struct {\n", true
	for field := range fields.Fields() {
		switch {
		case !field.Exported():
			comparable = comparable && types.Comparable(field.Type())
		case field.Embedded():
			lines += "\t" + text(field.Type()) + "\n"
		default:
			lines += "\t" + field.Name() + " " + text(field.Type()) + "\n"
		}
	}
	if !comparable {
		lines += "\t_ []byte\n"
	}
	return lines + "}"
}
