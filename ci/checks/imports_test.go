// Package checks_test holds the checks on the repository itself that `make lint` runs.
package checks_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/treacle-test/treacle/internal/version"
)

const root = "../.."

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir = root
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func ours(packages ...string) []string {
	for i := range packages {
		packages[i] = version.Module + "/" + packages[i]
	}
	return packages
}

var (
	ginkgo     = []string{"github.com/onsi"}
	e2e        = []string{"sigs.k8s.io/e2e-framework/pkg/env"}
	testStyles = slices.Concat(ginkgo, e2e)
	etcd       = []string{"go.etcd.io"}
	postgres   = []string{"github.com/jackc"}
	redis      = []string{"github.com/redis"}
	mysql      = []string{"github.com/go-sql-driver"}
	mongodb    = []string{"go.mongodb.org"}
	nats       = []string{"github.com/nats-io"}
	drivers    = slices.Concat(etcd, postgres, redis, mysql, mongodb, nats)
	helm       = []string{"helm.sh"}
	kubernetes = []string{"k8s.io", "sigs.k8s.io"}
)

func otherThan(driver []string) []string {
	return slices.DeleteFunc(slices.Clone(drivers), func(other string) bool { return slices.Contains(driver, other) })
}

// forbidden lists, for each public package and the helper, what it must not reach at any depth.
var forbidden = map[string][]string{
	"report":              {version.Module},
	"expect":              slices.Concat(ours("scenarios", "framework", "cleanup", "kindconfig"), testStyles, drivers, kubernetes),
	"crashtest":           slices.Concat(ours("scenarios", "framework", "cleanup", "kindconfig", "load"), testStyles, drivers, kubernetes),
	"faults":              slices.Concat(ours("scenarios", "framework", "cleanup", "kindconfig", "load", "report"), kubernetes),
	"cleanup":             slices.Concat(ours("scenarios", "framework", "kindconfig", "load"), testStyles),
	"kindconfig":          slices.Concat(ours("scenarios", "framework", "cleanup", "load"), testStyles),
	"load":                slices.Concat(ours("scenarios", "framework", "cleanup", "kindconfig"), testStyles, drivers, kubernetes),
	"load/etcd":           slices.Concat(ours("framework"), otherThan(etcd)),
	"load/mongodb":        slices.Concat(ours("framework"), otherThan(mongodb)),
	"load/mysql":          slices.Concat(ours("framework"), otherThan(mysql)),
	"load/nats":           slices.Concat(ours("framework"), otherThan(nats)),
	"load/postgres":       slices.Concat(ours("framework"), otherThan(postgres)),
	"load/redis":          slices.Concat(ours("framework"), otherThan(redis)),
	"framework":           slices.Concat(ours("scenarios"), testStyles, drivers, []string{"sigs.k8s.io/kustomize"}),
	"framework/helm":      slices.Concat(ours("scenarios"), testStyles, drivers),
	"framework/kustomize": slices.Concat(ours("scenarios"), testStyles, drivers),
	"framework/spec":      slices.Concat(ours("scenarios"), e2e, drivers),
	"framework/gotest":    slices.Concat(ours("scenarios"), testStyles, drivers),
	"framework/e2e":       slices.Concat(ours("scenarios"), ginkgo, drivers),
	"scenarios/catalogue": slices.Concat([]string{version.Module}, kubernetes),
	"scenarios":           slices.Concat(testStyles, drivers),
	"cmd/treacle-node":    slices.Concat(ours("scenarios", "framework", "cleanup", "kindconfig", "load"), kubernetes),
}

// outputLayout imports nothing of ours, and is all that report may import from outside its own folder.
const outputLayout = version.Module + "/internal/outdir/layout"

// reached lists the dependencies of a package that are at or below any of the prefixes.
func reached(t *testing.T, pkg string, prefixes []string) []string {
	t.Helper()
	return slices.DeleteFunc(goList(t, "-f", `{{join .Deps "\n"}}`, "./"+pkg), func(dep string) bool {
		return dep == outputLayout || below(dep, version.Module+"/report/internal") || !below(dep, prefixes...)
	})
}

func TestImportsRunOneWay(t *testing.T) {
	for pkg, prefixes := range forbidden {
		if wrong := reached(t, pkg, prefixes); len(wrong) > 0 {
			t.Errorf("%s must not depend on %s", pkg, strings.Join(wrong, ", "))
		}
	}
	if len(reached(t, "scenarios", forbidden["report"])) == 0 {
		t.Error("the check passes a package that breaks the rule")
	}
}

// Helm would lengthen every user's first build, and that of the demo.
func TestOnlyThoseWhoAskLinkHelm(t *testing.T) {
	for _, pkg := range public(t) {
		pkg = strings.TrimPrefix(pkg, version.Module+"/")
		if links := len(reached(t, pkg, helm)) > 0; links != (pkg == "framework/helm") {
			t.Errorf("that %s links Helm is %t", pkg, links)
		}
	}
	if slices.ContainsFunc(goList(t, "-deps", "-test", "./examples/etcd"), func(dep string) bool { return below(dep, helm...) }) {
		t.Error("the demo links Helm")
	}
}

// public lists the packages that users can import.
func public(t *testing.T) []string {
	t.Helper()
	return slices.DeleteFunc(goList(t, "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./..."), func(pkg string) bool {
		return pkg == "" || strings.Contains(pkg, "/internal/") || strings.Contains(pkg, "/examples/")
	})
}

func TestEveryPublicPackageHasARule(t *testing.T) {
	for _, pkg := range public(t) {
		if forbidden[strings.TrimPrefix(pkg, version.Module+"/")] == nil {
			t.Errorf("%s is public, and has no import rule", pkg)
		}
	}
}

func TestEveryPackageHasADocComment(t *testing.T) {
	if bare := strings.Join(goList(t, "-f", `{{if and .GoFiles (not .Doc)}}{{.ImportPath}}{{end}}`, "./..."), " "); bare != "" {
		t.Errorf("no doc comment: %s", bare)
	}
}
