// Package clustertest is what the tests on a real cluster share. They live in the directories below.
package clustertest

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"sigs.k8s.io/kind/pkg/apis/config/v1alpha4"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/gorun"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
	"github.com/treacle-test/treacle/kindconfig"
	"github.com/treacle-test/treacle/report"
)

// Cluster is the package's cluster, once Main has started it.
var Cluster *framework.Cluster

// Shape is the smallest cluster in which pods run on two nodes. Each further node costs every fixture a helper and two scans.
func Shape() kindconfig.Option {
	return kindconfig.Config(&v1alpha4.Cluster{
		Nodes:                []v1alpha4.Node{{Role: v1alpha4.ControlPlaneRole}, {Role: v1alpha4.WorkerRole}},
		KubeadmConfigPatches: []string{"kind: InitConfiguration\nnodeRegistration: {taints: []}"},
	})
}

// KindName is the name of the package's cluster in kind.
func KindName() string {
	var shared struct{ Kind string }
	_ = json.Unmarshal(Cluster.Share(), &shared) // an empty name is refused wherever it is used
	return shared.Kind
}

var treacle = sync.OnceValues(func() (string, error) { return testenv.Build("cmd/treacle") })

// Treacle returns the path of the treacle command, built from this checkout.
func Treacle(t testing.TB) string {
	t.Helper()
	return Must(treacle())(t)
}

var endings []func(context.Context) error

// AtEnd lets a setup of [Main] undo its work after the tests, while the cluster is still there.
func AtEnd(undo func(context.Context) error) { endings = append(endings, undo) }

// Main runs a package's tests on one cluster, after setups. Many of them earn a bad verdict on purpose,
// so their records go to a directory that is kept only if a test fails.
func Main(m *testing.M, setups ...func(context.Context, *framework.Cluster) error) {
	MainOn(m, Shape(), setups...)
}

// MainOn is [Main] for a package that makes a cluster of another shape.
func MainOn(m *testing.M, shape kindconfig.Option, setups ...func(context.Context, *framework.Cluster) error) {
	flag.Parse()
	if flag.Lookup("test.list").Value.String() != "" {
		os.Exit(m.Run())
	}
	ctx := context.Background()
	out, err := os.MkdirTemp("", "treacle-records-")
	if err == nil {
		Cluster, err = framework.Start(ctx, gorun.Package(), framework.Kind(shape), framework.Out(out), WrapScratch)
	}
	code := 0
	if err == nil {
		for _, setup := range setups {
			err = errors.Join(err, setup(ctx, Cluster))
		}
		if err == nil {
			code = m.Run()
		}
		for _, undo := range endings {
			err = errors.Join(err, undo(ctx))
		}
		_, closeErr := Cluster.Close(ctx)
		err = errors.Join(err, closeErr)
	}
	if err != nil {
		fmt.Println(err)
		code = 1
	}
	if code == 0 {
		os.RemoveAll(out)
	} else {
		fmt.Println("records and evidence:", out)
	}
	os.Exit(code)
}

// Open returns a fixture whose verdict the test judges for itself.
func Open(t testing.TB, options ...framework.Option) *framework.Fixture {
	t.Helper()
	f, err := Cluster.NewFixture(t.Context(), t.Name(), options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			f.Fail(framework.Failure(errors.New("the test failed"))) // for the evidence
		}
		_ = f.Close(t.Context())
	})
	return f
}

// Clean returns a fixture whose teardown must be clean.
func Clean(t testing.TB, options ...framework.Option) *framework.Fixture {
	t.Helper()
	f := Open(t, options...)
	t.Cleanup(func() {
		if !t.Failed() {
			Ends(t, f, report.Passed)
		}
	})
	return f
}

// Ends tears a fixture down, and requires a verdict and a message that holds each of the phrases.
func Ends(t testing.TB, f *framework.Fixture, want report.Verdict, phrases ...string) {
	t.Helper()
	result := f.Teardown(t.Context())
	t.Logf("%s\n%s", result, result.Timings())
	judge(t, result.Verdict(), want, result.String(), phrases)
}

// Earns requires an error with a verdict and each of the phrases.
func Earns(t testing.TB, err error, want report.Verdict, phrases ...string) {
	t.Helper()
	judge(t, framework.Verdict(err), want, fmt.Sprint(err), phrases)
}

func judge(t testing.TB, got, want report.Verdict, message string, phrases []string) {
	t.Helper()
	if got != want {
		t.Errorf("the verdict is %s, want %s:\n%s", got, want, message)
	}
	for _, phrase := range phrases {
		if !strings.Contains(message, phrase) {
			t.Errorf("the message lacks %q:\n%s", phrase, message)
		}
	}
}

// Must returns a value once the test has been given, or fails the test: Must(f.Exec(…))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		insist.OK(t, err)
		return value
	}
}
