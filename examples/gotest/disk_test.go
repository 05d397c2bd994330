// Plain tests, in parallel on one cluster.
package gotest_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/framework/gotest"
)

var suite = gotest.NewSuite(framework.Kind())

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

func TestSlowDisk(t *testing.T) {
	t.Parallel()
	f, ctx := suite.Fixture(t), t.Context() // a namespace of its own; teardown and the residue check come with it
	app, err := f.Deploy(ctx, "../testdata/writer.yaml")
	f.Must(err)
	db := app.StatefulSet("db")

	const delay = time.Second
	_, err = f.Inject(ctx, db, faults.Fault{Delay: delay, Ops: faults.Fsync, Path: "table"})
	f.Must(err)

	start := time.Now()
	_, err = f.Exec(ctx, db, "dd", "if=/dev/zero", "of=/data/table", "count=1", "conv=fsync")
	f.Must(err)
	if took := time.Since(start); took < delay {
		f.T.Errorf("a synced write took only %s", took) // f.T is t, and also tells the report why
	}
}

func TestFailingDisk(t *testing.T) {
	t.Parallel()
	f, ctx := suite.Fixture(t), t.Context()
	app, err := f.Deploy(ctx, "../testdata/writer.yaml")
	f.Must(err)
	db := app.StatefulSet("db")

	failing, err := f.Inject(ctx, db, faults.Fault{Errno: faults.EIO, Ops: faults.Write, Path: "table"})
	f.Must(err)
	_, err = f.Exec(ctx, db, "cp", "/etc/hostname", "/data/table")
	if err == nil || !strings.Contains(err.Error(), "Input/output error") {
		f.T.Fatalf("the write ended with %v, want an IO error", err)
	}

	f.Must(failing.Remove(ctx))
	_, err = f.Exec(ctx, db, "cp", "/etc/hostname", "/data/table")
	f.Must(err)
}
