package scenarios

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	ct "github.com/treacle-test/treacle/internal/testing/clustertest"
	"github.com/treacle-test/treacle/internal/testing/insist"
)

func TestARunGivesNoSecretAway(t *testing.T) {
	ct.Parallel(t)
	command, out := runCommand(t, "testdata/secrets.yaml", "--var", "PASSWORD=leak-variable", "--var", "LICENCE")
	command.Env = append(os.Environ(), "LICENCE=leak-environment")
	printed, _ := command.CombinedOutput()
	if code := command.ProcessState.ExitCode(); code != 1 {
		t.Fatalf("exit code %d, want 1:\n%s", code, printed)
	}
	files := map[string]string{"the terminal": string(printed)}
	insist.OK(t, filepath.WalkDir(out, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[entry.Name()] = path + "\n" + string(ct.Must(os.ReadFile(path))(t))
		}
		return err
	}))
	for name, text := range files {
		if at := strings.Index(text, "leak-"); at >= 0 {
			t.Errorf("%s has %.40q", name, text[at:])
		}
	}
	for name, want := range map[string]string{
		"summary.md":        "--var LICENCE --var PASSWORD --seed",
		"talker.talker.log": "reaching db-rw:5432 with [redacted], [redacted] and [redacted]",
		"objects.yaml":      "url: postgres://app:[redacted]@db-rw:5432/orders",
	} {
		if !strings.Contains(files[name], want) {
			t.Errorf("%s lacks %q:\n%s", name, want, files[name])
		}
	}
	_, objects, _ := strings.Cut(files["objects.yaml"], "\n")
	for document := range strings.SplitSeq(objects, "\n---\n") {
		var object struct{ Kind string }
		if err := yaml.Unmarshal([]byte(document), &object); err != nil || object.Kind == "" {
			t.Errorf("this is no object (%v):\n%s", err, document)
		}
	}
}
