package scenarios

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/internal/suggest"
)

const builtinPrefix = "builtin:"

//go:embed catalogue
var catalogue embed.FS

// A shelf is the part of the catalogue that holds one kind of file.
type shelf struct{ dir, noun string }

var (
	scenarioShelf   = shelf{"catalogue", "scenario"}
	workloadShelf   = shelf{"catalogue/workloads", "workload"}
	experimentShelf = shelf{"catalogue/experiments", "experiment"}
)

func (s shelf) names() []string {
	names, _ := fs.Glob(catalogue, s.dir+"/*.yaml") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(path.Base(name), ".yaml")
	}
	return names
}

func (s shelf) read(name string) ([]byte, error) {
	if data, err := catalogue.ReadFile(s.dir + "/" + name + ".yaml"); err == nil && !strings.Contains(name, "/") {
		return data, nil
	}
	names := s.names()
	hint := suggest.Hint(name, names)
	if hint == "" {
		hint = "; there are " + strings.Join(names, ", ")
	}
	return nil, fmt.Errorf("there is no built-in %s %q%s", s.noun, name, hint)
}

// Builtins lists the catalogue's scenarios as [Load] takes them, such as "builtin:etcd-slow-leader".
func Builtins() []string {
	names := scenarioShelf.names()
	for i := range names {
		names[i] = builtinPrefix + names[i]
	}
	return names
}

var builtinUse = regexp.MustCompile(builtinPrefix + `([a-z0-9-]+)`)

// Copy writes a built-in scenario into dir, for editing, with the manifests that it uses below it.
// It returns the scenario's path. If that would change a file that exists, it writes nothing.
func Copy(builtin, dir string) (string, error) {
	name := strings.TrimPrefix(builtin, builtinPrefix)
	text, err := scenarioShelf.read(name)
	if err != nil {
		return "", err
	}
	files := map[string][]byte{}
	text = builtinUse.ReplaceAllFunc(text, func(use []byte) []byte {
		used := string(use[len(builtinPrefix):])
		for _, s := range []shelf{workloadShelf, experimentShelf} {
			if data, err := s.read(used); err == nil {
				relative := path.Join(path.Base(s.dir), used+".yaml")
				files[filepath.Join(dir, relative)] = data
				return []byte(relative)
			}
		}
		return use
	})
	copied := filepath.Join(dir, name+".yaml")
	files[copied] = text
	paths := slices.Sorted(maps.Keys(files))
	for _, file := range paths {
		if old, err := os.ReadFile(file); !errors.Is(err, fs.ErrNotExist) && !slices.Equal(old, files[file]) {
			return "", fmt.Errorf("%s exists and differs from the built-in; move it, or copy into another directory", file)
		}
	}
	for _, file := range paths {
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			return "", err
		}
		if err := os.WriteFile(file, files[file], 0o644); err != nil {
			return "", err
		}
	}
	return copied, nil
}
