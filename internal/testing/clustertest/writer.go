package clustertest

import (
	"context"
	_ "embed"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/wait"
)

// WriterYAML is the text of [WriterSource], with ${REPLICAS} in it.
//
//go:embed writer.yaml
var WriterYAML string

// WriterSource is the StatefulSet "db": busybox, in a container "db", writes and syncs /data/beat on its
// claim "data" five times a second.
func WriterSource(replicas int) framework.Source {
	return framework.YAML("writer.yaml", WriterYAML).Vars(map[string]string{"REPLICAS": strconv.Itoa(replicas)})
}

// Writer deploys [WriterSource].
func Writer(t testing.TB, f *framework.Fixture, replicas int) framework.Target {
	t.Helper()
	return Must(f.DeployFrom(t.Context(), WriterSource(replicas)))(t).StatefulSet("db")
}

// WrapScratch lets faults reach the volume of a [ScratchWriter]. The cluster of [Main] has it.
var WrapScratch = framework.WrapEmptyDirs("ephemeral")

// ScratchWriter is [Writer] on an emptyDir, for a test that is not about claims. Making and deleting a claim
// takes two more pods.
func ScratchWriter(t testing.TB, f *framework.Fixture, replicas int) framework.Target {
	t.Helper()
	text, _, _ := strings.Cut(WriterYAML, "  volumeClaimTemplates:")
	text = strings.Replace(text, "name: data", "name: ephemeral", 1) + "      volumes: [{name: ephemeral, emptyDir: {}}]\n"
	source := framework.YAML("writer.yaml", text).Vars(map[string]string{"REPLICAS": strconv.Itoa(replicas)})
	return Must(f.DeployFrom(t.Context(), source))(t).StatefulSet("db")
}

// MoreHits waits until a fault has fired again.
func MoreHits(t testing.TB, in *framework.Injection) {
	t.Helper()
	before := Must(in.Hits(t.Context()))(t)
	Until(t, "another hit", func() bool { return Must(in.Hits(t.Context()))(t) > before })
}

// Until waits for a condition.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	insist.OK(t, wait.For(t.Context(), 2*time.Minute, what, func(context.Context) (string, error) {
		if done() {
			return "", nil
		}
		return "not yet", nil
	}))
}
