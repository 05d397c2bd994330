// Package imagename knows which names stand for the same image on a node.
package imagename

import (
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/treacle-test/treacle/internal/verdict"
)

// Full spells out a reference as containerd and kind's podman provider do.
func Full(ref string) (string, error) {
	if local, ok := strings.CutPrefix(ref, "localhost/"); ok { // which the parser takes for a user of Docker Hub
		full, err := Full("localhost:0/" + local)
		return strings.Replace(full, "localhost:0/", "localhost/", 1), err
	}
	parsed, err := name.ParseReference(ref)
	if err != nil || strings.HasPrefix(ref, "-") {
		return "", verdict.Refuse("%q is not an image's name: write it as [registry/]name[:tag], in lower case", ref)
	}
	if rest, ok := strings.CutPrefix(parsed.Name(), name.DefaultRegistry+"/"); ok {
		return "docker.io/" + rest, nil
	}
	return parsed.Name(), nil
}

// Spellings lists the ways in which a pod can name an image. There are none for a name that is not valid.
func Spellings(ref string) []string {
	full, err := Full(ref)
	if err != nil {
		return nil
	}
	names := []string{full}
	if path, hub := strings.CutPrefix(full, "docker.io/"); hub {
		for _, path := range []string{path, strings.TrimPrefix(path, "library/")} {
			names = append(names, path, "docker.io/"+path, name.DefaultRegistry+"/"+path)
		}
	}
	for _, spelling := range names {
		names = append(names, strings.TrimSuffix(spelling, ":latest"))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(spelling string) bool {
		same, _ := Full(spelling)
		return same != full
	})
}
