package checks_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
	"testing"
)

// compiler type-checks Go source against the module's packages and their dependencies, as they are now.
type compiler struct {
	files    *token.FileSet
	packages types.Importer
}

func newCompiler(t *testing.T) compiler {
	t.Helper()
	exports := map[string]string{}
	for _, line := range goList(t, "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./...", "testing") {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	files := token.NewFileSet()
	return compiler{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
}

// check returns a file's package and its errors, apart from names that are not used.
func (c compiler) check(path, source string) (*types.Package, []error) {
	file, err := parser.ParseFile(c.files, path, source, 0)
	if err != nil {
		return nil, []error{err}
	}
	var errs []error
	config := types.Config{Importer: c.packages, Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			errs = append(errs, err)
		}
	}}
	pkg, _ := config.Check(path, c.files, []*ast.File{file}, nil)
	return pkg, errs
}
