package kindconfig

import (
	"strings"
	"testing"
)

func TestAnImageIsUnchangedOnlyIfNeitherSideHasChanged(t *testing.T) {
	const table = `REF                       TYPE                                       DIGEST    SIZE    PLATFORMS   LABELS
docker.io/library/app:dev application/vnd.oci.image.manifest.v1+json sha256:d1 1.2 MiB linux/amd64 io.cri-containerd.image=managed,treacle.test/origin=sha256:e1@sha256:d1
docker.io/library/db:dev  application/vnd.oci.image.manifest.v1+json sha256:d2 1.2 MiB linux/amd64 -`
	app := image{full: "docker.io/library/app:dev", id: "sha256:e1"}
	if !parseListing(table).has(app) {
		t.Error("an unchanged image would be loaded again")
	}
	for why, has := range map[string]bool{
		"built again":            parseListing(table).has(image{full: app.full, id: "sha256:e2"}),
		"replaced on the node":   parseListing(strings.Replace(table, "sha256:d1", "sha256:d3", 1)).has(app),
		"loaded by another tool": parseListing(table).has(image{full: "docker.io/library/db:dev", id: app.id}),
		"absent":                 parseListing("").has(app),
	} {
		if has {
			t.Errorf("an image that is %s would not be loaded", why)
		}
	}
}
