package scenarios_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/scenarios"
)

func TestImagesAndOwnersAreCheckedWithNoCluster(t *testing.T) {
	const scale = "steps: [scale: {object: cluster/pg, replicas: 2}]"
	for text, want := range map[string]string{
		scale:                             "scale cluster/pg to 2",
		"loadImages: [app:dev]\n" + scale: "load into the nodes the images app:dev",
		"loadImages: [My App]\n" + scale:  `"My App" is not an image's name`,
		"loadImages: [--help]\n" + scale:  "is not an image's name",
		"steps: [scale: {replicas: 2}]":   "scale needs one of object, statefulSet",
		"steps: [wait: {ready: {ownedBy: cluster/pg, ordinal: 2}}]": "pod number 2 of cluster/pg to be ready",
		"steps: [wait: {ready: {ownedBy: pg}}]":                     "want a kind and a name",
		"steps: [wait: {ready: {ownedBy: cluster/pg, pod: pg-1}}]":  "has ownedBy and pod; keep one",
	} {
		path := filepath.Join(t.TempDir(), "s.yaml")
		if err := os.WriteFile(path, []byte("apiVersion: treacle/v1\nkind: Scenario\n"+text), 0o644); err != nil {
			t.Fatal(err)
		}
		var got string
		if s, err := scenarios.Load(path, scenarios.Options{}); err != nil {
			got = err.Error()
		} else {
			got = strings.Join(s.Plan(), "\n")
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %s", text, got, want)
		}
	}
}
