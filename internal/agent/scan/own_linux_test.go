package scan_test

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
)

func TestAFixtureIsBlamedOnlyForItsOwn(t *testing.T) {
	mine, theirs := standin.NewContainer(t, "db-0"), standin.NewContainer(t, "db-1")
	helper := standin.Wrap(t, mine, "a")
	standin.Wrap(t, theirs, "b")
	during := residue.Request{Pods: []string{mine.PodUID}, Owner: "a", OwnLive: true}
	after := residue.Request{Owner: "a"}
	const marker = "directory treacle a /var/lib/treacle/namespaces/a "

	expect(t, during)
	if got := run(t, during).Containers; len(got) != 1 || got[0].ContainerID != mine.ID || !slices.Equal(got[0].Wraps, []string{data}) {
		t.Errorf("want one container, wrapped at %s; got %+v", data, got)
	}
	expect(t, after, "process treacle a live", "mount treacle a db-0 "+data+" live", marker+"live")

	standin.Stop(t, helper)
	expect(t, during, "process treacle a stopped", "mount treacle a db-0 "+data+" stopped")

	standin.Kill(helper, unix.SIGKILL)
	expect(t, during, "mount treacle a db-0 "+data+" dead")
	repair(t, expect(t, after, "mount treacle a db-0 "+data+" dead", marker+"dead"))
	expect(t, after)

	repair(t, expect(t, everything, "process treacle b live", "mount treacle b db-1 "+data+" live", "directory treacle b /var/lib/treacle/namespaces/b live"))
	expect(t, everything)
}

func TestAVolumeIsWalkedBeneathItsWrap(t *testing.T) {
	c := standin.NewContainer(t, "db-0")
	standin.Wrap(t, c, "a")
	insist.OK(t, os.MkdirAll(c.Volume+"/x/__chaosfs__y__", 0o755))
	req := residue.Request{Pods: []string{c.PodUID}, Owner: "a", OwnLive: true}
	repair(t, expect(t, req, "directory toda db-0 "+data+"/x/__chaosfs__y__"))
	expect(t, req)
}
