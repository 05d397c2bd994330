// A suite of sigs.k8s.io/e2e-framework.
package e2e_test

import (
	"context"
	"os"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/e2e-framework/klient/decoder"
	"sigs.k8s.io/e2e-framework/pkg/env"
	"sigs.k8s.io/e2e-framework/pkg/envconf"
	"sigs.k8s.io/e2e-framework/pkg/features"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/e2e"
)

var (
	testenv = env.New()
	suite   = e2e.NewSuite(framework.Kind())
)

func TestMain(m *testing.M) {
	testenv.Setup(suite.Start)
	os.Exit(suite.Run(testenv, m))
}

func TestDatabase(t *testing.T) {
	testenv.Test(t, features.New("a stalled disk").
		Setup(suite.Fixture()).
		Setup(func(ctx context.Context, t *testing.T, cfg *envconf.Config) context.Context {
			// Whatever is created in cfg.Namespace(), by any client, is wrapped and torn down.
			f := e2e.From(ctx, t)
			f.Must(decoder.DecodeEachFile(ctx, os.DirFS("../testdata"), "writer.yaml",
				decoder.CreateHandler(cfg.Client().Resources()), decoder.MutateNamespace(cfg.Namespace())))
			f.Must(f.WaitReady(ctx, "sts/db"))
			return ctx
		}).
		Assess("leaves the pod ready", func(ctx context.Context, t *testing.T, cfg *envconf.Config) context.Context {
			f := e2e.From(ctx, t)
			stall, err := f.Inject(ctx, f.StatefulSet("db"), faults.Fault{Hold: true, Ops: faults.Fsync})
			f.Must(err)
			f.Must(stall.WaitHeld(ctx, time.Minute))

			var db appsv1.StatefulSet
			f.Must(cfg.Client().Resources().Get(ctx, "db", cfg.Namespace(), &db))
			if db.Status.ReadyReplicas != 1 {
				f.T.Errorf("%d replicas are ready, want 1", db.Status.ReadyReplicas)
			}
			return ctx
		}).
		Feature())
}
