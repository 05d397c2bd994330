package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// A Text is one manifest before it is parsed. Name is what messages call it.
type Text struct {
	Name string
	Data []byte
}

// Disk is this machine's files. It takes paths as the operating system does, which os.DirFS does not.
var Disk fs.FS = disk{}

type disk struct{}

func (disk) Open(name string) (fs.File, error) { return os.Open(filepath.FromSlash(name)) }

// List gives a directory's .yaml, .yml and .json files, in order of name. Any other path stands for itself.
func List(fsys fs.FS, name string) ([]string, error) {
	if info, err := fs.Stat(fsys, name); err != nil || !info.IsDir() {
		return []string{name}, nil //nolint:nilerr // reading it will say what is wrong
	}
	entries, err := fs.ReadDir(fsys, name)
	var files []string
	for _, entry := range entries {
		if yamlfile.IsManifest(entry) {
			files = append(files, path.Join(name, entry.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .yaml, .yml or .json file", name)
	}
	return files, err
}

// Read returns the text of each file that [List] gives.
func Read(fsys fs.FS, name string) ([]Text, error) {
	files, err := List(fsys, name)
	var texts []Text
	for _, file := range files {
		data, readErr := readFile(fsys, file)
		if err = errors.Join(err, readErr); readErr == nil {
			texts = append(texts, Text{file, data})
		}
	}
	return texts, err
}

// readFile reads no more than the parser needs in order to refuse a file for its size.
func readFile(fsys fs.FS, name string) ([]byte, error) {
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, yamlfile.MaxBytes+1))
}

// Kustomization reports whether name is a kustomization's directory or its file, and returns the directory.
func Kustomization(fsys fs.FS, name string) (dir string, found bool) {
	for _, file := range []string{"kustomization.yaml", "kustomization.yml", "Kustomization"} {
		if path.Base(name) == file {
			return path.Dir(name), true
		}
		if _, err := fs.Stat(fsys, path.Join(name, file)); err == nil {
			return name, true
		}
	}
	return name, false
}

// Files reads and parses files and directories, and reports every error at once.
func Files(fsys fs.FS, names []string, vars map[string]string) ([]Object, error) {
	var all []Object
	var errs []error
	for _, name := range names {
		if dir, found := Kustomization(fsys, name); found {
			errs = append(errs, fmt.Errorf("%s is a kustomization; deploy kustomize.Dir(%q), from package framework/kustomize", name, dir))
			continue
		}
		if IsChart(fsys, name) {
			errs = append(errs, fmt.Errorf("%s is a Helm chart; deploy helm.Chart(%[1]q), from package framework/helm", name))
			continue
		}
		texts, err := Read(fsys, name)
		errs = append(errs, err)
		if len(texts) > 0 {
			found, err := Parse(name, texts, vars)
			all = append(all, found...)
			errs = append(errs, err)
		}
	}
	return all, errors.Join(errs...)
}
