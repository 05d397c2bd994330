package styles_test

import (
	"encoding/base64"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/clustertest/styles/testdata/acts"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

// The secrets are in a pod's log, in an object, in the timeline and in the test's own failure.
func TestSecretsReachNoFile(t *testing.T) {
	ct.Parallel(t)
	key := string(ct.Cluster.Config().KeyData)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	secrets := map[string]string{
		"a deployed Secret":             acts.DeployedSecret,
		"a deployed Secret in base64":   encode(acts.DeployedSecret),
		"another client's Secret":       acts.CreatedSecret,
		"the other Secret in base64":    encode(acts.CreatedSecret),
		"a line of the client's key":    strings.Split(key, "\n")[2],
		"a part of that key, in base64": encode(key)[100:140],
	}
	children := map[string]*child{
		"secrets are logged": start(t, ginkgo.command(t, "secrets")),
		"TestSecrets":        start(t, plain.command(t, "TestSecrets")),
	}
	for _, c := range children {
		c.private = true
	}
	for name, c := range children {
		c.exits(1)
		for what, secret := range secrets {
			if !strings.Contains(c.posted("log"), secret) {
				t.Errorf("the pod did not log %s, so nothing is proved", what)
			}
		}
		record := reported(t, c.out, outcomes{name: {"failed: deployed is [redacted]"}})[name]
		logs := ct.Must(filepath.Glob(filepath.Join(c.out, record.Evidence, "logs", "*", "talker.talker.log")))(t)
		if len(logs) != 1 {
			t.Fatalf("the evidence has the logs %q, want the talker's", logs)
		}
		holds(t, "the saved log", string(ct.Must(os.ReadFile(logs[0]))(t)), "created is [redacted], or [redacted]", "that is all")

		insist.OK(t, filepath.WalkDir(c.out, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			for what, secret := range secrets {
				if strings.Contains(string(content), secret) {
					t.Errorf("%s holds %s", path, what)
				}
			}
			return err
		}))
	}
}
