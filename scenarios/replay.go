package scenarios

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/treacle-test/treacle/internal/format/builtin"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/scenarios/internal/schedule"
)

// write saves the scenario in dir with a schedule for its steps, and returns the file's path. The file takes
// each secret variable from the environment.
func (s *Scenario) write(dir string, found schedule.Schedule, seed int64) (string, error) {
	plan := *s.plan
	plan.Name = fmt.Sprintf("%s, with %v", s.Name(), found)
	plan.Description = fmt.Sprintf("The smallest schedule that failed in an exploration with the seed %d.", seed)
	plan.Steps = append(found.Steps(), step.Step{Action: &step.Wait{Recovered: true, Within: plan.Cleanup.Recover}})
	plan.Setup = seenFrom(dir, plan.Setup)
	plan.Deploy = seenFrom(dir, plan.Deploy)
	secret := map[string]string{}
	for name, values := range valuesOf(s.plan) {
		if s.secrets.withheld[name] {
			secret[name] = values[0]
		}
	}
	s.manifests.nameChartSecrets(secret)
	text, err := plan.YAMLWithout(secret)
	path := filepath.Join(dir, fmt.Sprintf("%s-%d.yaml", layout.Slug(s.Name()), seed))
	if err = cmp.Or(err, os.MkdirAll(dir, 0o755)); err == nil {
		err = layout.WriteAtomically(path, text)
	}
	if err != nil {
		return "", fmt.Errorf("writing the smallest schedule: %w", err)
	}
	return path, nil
}

// seenFrom gives the paths that a file in dir needs for the same manifests and charts.
func seenFrom(dir string, items []step.Deployable) (moved []step.Deployable) {
	move := func(source step.Source) step.Source {
		path := resolve(source)
		if !strings.HasPrefix(path, builtin.Prefix) && !filepath.IsAbs(source.Path) {
			path = relative(dir, path)
		}
		return step.Source{Path: path}
	}
	for _, d := range items {
		if d.Chart == nil || !specOf(d).Remote() {
			d.Source = move(d.Source)
		}
		if d.Chart != nil {
			files := d.Chart.ValuesFiles
			d.Chart = new(*d.Chart)
			d.Chart.ValuesFiles = nil
			for _, file := range files {
				d.Chart.ValuesFiles = append(d.Chart.ValuesFiles, move(file))
			}
		}
		moved = append(moved, d)
	}
	return moved
}

// relative gives a path from dir. It fails only with no working directory, and then keeps the path.
func relative(dir, path string) string {
	from, _ := filepath.Abs(dir)
	to, _ := filepath.Abs(path)
	short, _ := filepath.Rel(from, to)
	return cmp.Or(short, path)
}

func (s *Scenario) replayCommand(path string, seed int64) []string {
	if short := relative(".", path); filepath.IsLocal(short) {
		path = short
	}
	words := []string{"treacle", "run", path, "--seed", fmt.Sprint(seed)}
	for _, name := range slices.Sorted(maps.Keys(s.secrets.withheld)) {
		if s.secrets.withheld[name] && slices.Contains(s.manifests.variables, name) {
			words = append(words, "--var", name)
		}
	}
	return words
}
