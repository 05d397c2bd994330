package residue_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/treacle-test/treacle/internal/command/audit"
	"github.com/treacle-test/treacle/internal/command/audit/cluster"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/protocol/residue"
	"github.com/treacle-test/treacle/internal/site/node"
	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/plant"
	"github.com/treacle-test/treacle/report"
)

func exits(t *testing.T, want int, argv ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != want {
		t.Fatalf("%v: want exit code %d, got %v:\n%s%s", argv, want, err, out, &stderr)
	}
	return out
}

// onePod narrows an audit's scans to a pod, so that its repairs spare other tests on a shared cluster.
type onePod struct {
	node.Node
	uid string
}

func (n onePod) Exec(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) error {
	if argv[len(argv)-1] == "scan" {
		request, _ := json.Marshal(residue.Request{Pods: []string{n.uid}})
		stdin = bytes.NewReader(request)
	}
	return n.Node.Exec(ctx, argv, stdin, stdout, stderr)
}

func TestAudit(t *testing.T) {
	ct.Parallel(t)
	treacle := ct.Treacle(t)

	t.Run("bad input", func(t *testing.T) {
		for _, args := range []string{"", "--dir /", "--local --kind x", "--local --dir /no/such/dir", "--kind no-such-cluster", "--kind x --dir data"} {
			exits(t, 2, append([]string{treacle, "audit"}, strings.Fields(args)...)...)
		}
	})

	t.Run("local", func(t *testing.T) {
		dir := t.TempDir()
		insist.OK(t, os.Mkdir(dir+"/__chaosfs__db__", 0o755))
		// It must see, and so repair, nothing of the machine's.
		alone := []string{"unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", `mount -t tmpfs none /run && exec "$@"`, "sh",
			treacle, "audit", "--local", "--dir", dir}
		exits(t, 3, alone...)
		exits(t, 0, append(alone, "--repair")...)
	})

	t.Run("kind", func(t *testing.T) {
		ctx, f := t.Context(), ct.Open(t)
		pod := writer(t, f)
		insist.OK(t, tools.Toda(ctx, f, pod, "/data", "all"))
		insist.OK(t, plant.Objects(ctx, f, "testdata/iochaos.yaml", "testdata/active.yaml", "testdata/ended.yaml"))
		ours := func(result audit.Result, want ...string) {
			t.Helper()
			var got []string
			for _, finding := range result.Findings {
				if finding.Namespace == f.Namespace() && finding.Owner != residue.Treacle {
					got = append(got, strings.Join(strings.Fields(finding.Kind+" "+finding.Name+" "+finding.Path), " "))
				}
			}
			slices.Sort(got)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("findings differ (-want +got):\n%s\n%s", diff, result)
			}
		}
		var found audit.Result
		insist.OK(t, json.Unmarshal(exits(t, 3, treacle, "audit", "--kind", tools.Kind.Name(), "--json"), &found))
		ours(found, "mount /__chaosfs__data__", "mount /data", "object IOChaos/slow", "object PodIOChaos/db-0", "process toda /data")

		client := ct.Must(kube.Connect(f.Kubeconfig(), ""))(t)
		repaired := ct.Must(cluster.Audit(ctx, "the pod", client, []node.Node{onePod{nodeOf(pod), string(pod.UID)}}, nil, true))(t)
		ours(repaired, "object IOChaos/slow", "object PodIOChaos/db-0")

		ct.Must(f.Exec(ctx, f.StatefulSet("db"), "sh", "-c", "test -f /data/beat && grep -q ' /data fuse.treacle' /proc/mounts"))(t)
		insist.OK(t, f.Patch(ctx, "iochaos/slow", `{"metadata": {"finalizers": null}}`))
		insist.OK(t, f.Patch(ctx, "podiochaos/db-0", `{"spec": {"actions": null}, "status": null}`))
		ct.Ends(t, f, report.Passed)
	})
}
