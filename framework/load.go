package framework

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/framework/internal/login"
	"github.com/treacle-test/treacle/framework/internal/members"
	"github.com/treacle-test/treacle/framework/internal/teardown"
	"github.com/treacle-test/treacle/internal/outdir/layout"
	"github.com/treacle-test/treacle/internal/suggest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/report"
)

// Load says where a driver's requests go. It needs a Target, a Service or both.
type Load struct {
	Driver load.Driver
	// Target is the pods that take requests, ready or not. Its container is where a command runs.
	Target Target
	// Service confines requests to that Service's ready endpoints, and makes the driver's port mean the
	// Service's port of that number, if it has one.
	Service string
	// Secret names the Secret that holds username and password, or ca.crt, tls.crt and tls.key. If it
	// has several passwords, write "name/key".
	Secret string
	// CA names a second Secret, whose ca.crt the server's certificate is checked by. For another key, write "name/key".
	CA      string
	Options load.Options
}

// StartLoad waits until the workload accepts a write, and then keeps writing through port-forwards, to
// whichever pods there are. Teardown finishes the run once the faults are off, and fails the test if no write
// was acknowledged, or if a member has lost some or cannot be read. The members include the other pods of the
// same StatefulSet or controller. A test that deletes the workload calls Finish first.
func (f *Fixture) StartLoad(ctx context.Context, l Load) (*load.Run, error) {
	if err := f.record.Open(); err != nil {
		return nil, err
	}
	target, err := l.Target.choice.Fix(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := members.New(ctx, f.home, target, l.Service)
	if err != nil {
		return nil, err
	}
	replicas := members.NewReplicas(ctx, pods, f.health.Excuses)
	endpoint := load.Endpoint{Members: pods.List, Replicas: replicas.List, Dial: pods.Dial, Exec: pods.Exec}
	if endpoint.Credentials, err = f.credentials(ctx, l); err != nil {
		return nil, err
	}
	run, err := load.Start(ctx, l.Driver, endpoint, l.Options)
	if err != nil {
		return nil, Failure(err)
	}
	err = f.teardown.Later(teardown.Finisher{WithTest: f.settings.endsWithTest(), Finish: func(ctx context.Context) {
		result, err := run.Finish(ctx)
		f.record.Edit(func(t *report.Test) { t.Loads = slices.Insert(t.Loads, 0, result) }) // they finish last first
		f.record.Problem(Failure(err))
		if result.History != nil {
			f.record.Keep("history-"+layout.Slug(run.Name())+".jsonl", run.WriteHistory)
		}
		for _, sentence := range run.Unchecked() {
			f.record.NotChecked("%s", sentence)
		}
		if others := replicas.Lookalikes(); result.ReadBack && len(others) > 0 {
			f.record.NotChecked("Load %s was not read back from %s, which may hold replicas: the image is the same, but the controller is not.", run.Name(), suggest.Few(others))
		}
	}})
	if err != nil {
		_, _ = run.Finish(ctx) // it belongs to no test
		return nil, err
	}
	f.watcher.AddLoad(run)
	f.record.Listen(func(e report.Event) { run.MarkAt(e.At, e.Kind) })
	f.record.Event(report.EventStep, "started load %s on %s", run.Name(), pods)
	return run, nil
}

func (f *Fixture) credentials(ctx context.Context, l Load) (credentials load.Credentials, err error) {
	if l.Secret == "" && l.CA == "" {
		return credentials, nil
	}
	name, key, _ := strings.Cut(l.Secret, "/")
	data, err := f.secret(ctx, name)
	if err != nil {
		return credentials, err
	}
	if l.CA != "" {
		caName, caKey, _ := strings.Cut(l.CA, "/")
		ca, err := f.secret(ctx, caName)
		if err != nil {
			return credentials, err
		}
		if err := login.AddCA(data, ca, caKey); err != nil {
			return credentials, verdict.Refuse("secret %s: %w", caName, err)
		}
	}
	if credentials, err = login.From(data, key); err != nil {
		return credentials, verdict.Refuse("secret %s: %w", name, err)
	}
	return credentials, nil
}

// secret gives a Secret's data, and none for an empty name.
func (f *Fixture) secret(ctx context.Context, name string) (map[string][]byte, error) {
	data := map[string][]byte{}
	if name == "" {
		return data, nil
	}
	o, err := f.home.Object(ctx, "secret/"+name)
	if err != nil {
		return nil, err
	}
	f.record.Secrets.Learn(o.Object)
	secret, err := f.home.Kube.Typed.CoreV1().Secrets(o.GetNamespace()).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading secret %s: %w", name, err)
	}
	maps.Copy(data, secret.Data)
	return data, nil
}
