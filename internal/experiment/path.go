package experiment

import (
	"path"
	"strings"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/yamlfile"
)

// paths turns an IOChaos's volumePath and path into a clean directory and one absolute glob inside it.
// The glob has Treacle's meaning; where Chaos Mesh's differs, there is a warning.
func paths(volumePath, glob *yamlfile.Node) (dir, pattern string) {
	dir = path.Clean(strings.TrimSpace(volumePath.Text))
	if !path.IsAbs(dir) || dir == "/" {
		volumePath.Errorf("volumePath: want the absolute path of a volume in the container, such as /data, not %s", volumePath.Describe())
		return dir, ""
	}
	root := faults.EscapePath(dir)
	if glob == nil {
		return dir, root
	}
	pattern = strings.TrimSpace(glob.Text)
	if glob.Kind != yamlfile.Scalar {
		glob.Errorf("path: want one glob, not %s", glob.Describe())
		return dir, root
	}
	if err := (faults.Fault{Path: pattern, Hold: true}).Validate(); err != nil {
		glob.Refuse(err)
		return dir, root
	}
	if strings.Contains(pattern, "{") {
		glob.Warnf("Chaos Mesh takes braces literally; Treacle reads {a,b} as a or b")
	}
	if strings.HasPrefix(pattern+"/", "**/") {
		pattern = "/" + pattern
	}
	if !path.IsAbs(pattern) {
		if !strings.Contains(strings.TrimRight(pattern, "/"), "/") {
			pattern = "**/" + pattern
		}
		pattern = path.Join(root, pattern)
		glob.Warnf("Chaos Mesh matches whole absolute paths, so %s would match no file there; Treacle reads it as %s", glob.Describe(), yamlfile.Quote(pattern))
		return dir, pattern
	}
	inside, ok := faults.Fault{Path: pattern}.Within(dir, "")
	if !ok {
		glob.Errorf("path: %s is outside volumePath, %s, so it can match nothing", glob.Describe(), yamlfile.Quote(dir))
		return dir, root
	}
	rest := path.Clean(inside.Path)
	switch last := path.Base(pattern); {
	case strings.HasPrefix(last, "**") || strings.HasSuffix(pattern, "**/*"):
	case rest == ".":
		glob.Warnf("Chaos Mesh would match no file with this path, which is a directory, and needs a mount point as volumePath; Treacle needs none, and covers everything below %s", yamlfile.Quote(dir))
	case path.Ext(last) == "":
		glob.Warnf("where %s matches a directory, Treacle covers everything below it; Chaos Mesh does not", glob.Describe())
	}
	return dir, path.Join(root, rest)
}
