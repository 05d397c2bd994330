package faultfs_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// harmless are the faults that the cycles take in turn. None may cost a write.
var harmless = []faults.Fault{
	{Delay: 2 * ms},
	{Ops: faults.All, Delay: ms / 5, Jitter: ms / 5},
	{Ops: faults.Write | faults.Fsync, Hold: true},
	{Ops: faults.Fsync, Delay: time.Hour},
	{Bandwidth: 20 * faults.MiB, IOPS: 500},
}

// cycle injects and removes faults while each writer stores keys. The keys that were acknowledged
// are 1 to the number returned; the writers have stopped, and no write has failed.
func cycle(t *testing.T, v *volume, writers ...func(key int64) error) (acknowledged int64) {
	var last, done atomic.Int64
	var stop atomic.Bool
	group, failed := errgroup.WithContext(t.Context())
	defer stop.Store(true)
	for _, write := range writers {
		group.Go(func() error {
			for !stop.Load() {
				if err := write(last.Add(1)); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	for round := 0; round < testenv.Rounds(5, 100) && failed.Err() == nil; round++ {
		v.inject(harmless[round%len(harmless)])
		insist.Within(t, patience, "a hit", func() bool { return v.stats("").Hits > 0 || failed.Err() != nil })
		time.Sleep(20 * ms) // the length of the fault
		v.remove("")
		before := done.Load()
		insist.Within(t, patience, "writes to resume", func() bool { return done.Load() > before+5 || failed.Err() != nil })
	}
	stop.Store(true)
	insist.OK(t, group.Wait())
	t.Logf("%d writes were acknowledged", last.Load())
	return last.Load()
}

func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestSQLiteLosesNothing(t *testing.T) {
	sqlite := testenv.Program(t, "sqlite3")
	inBothModes(t, func(t *testing.T, v *volume) {
		output(t, exec.Command(sqlite, v.path("db"), "pragma journal_mode=wal; create table t(k integer primary key, v)"))
		paths := []string{v.path("db"), v.path("db"), v.path("db")}
		if v.Cache == faults.Direct {
			paths = append(paths, v.real("db")) // this mode is safe beside outside users too
		}
		var writers []func(int64) error
		var shells []*exec.Cmd
		for _, path := range paths {
			shell := exec.Command(sqlite, "-bail", "-cmd", ".timeout 60000", "-cmd", ".output /dev/null", "-cmd", "pragma wal_autocheckpoint=20", "-cmd", ".output", path)
			shell.Stderr = os.Stderr
			conn := startPiped(t, shell)
			replies := bufio.NewReader(conn)
			shells = append(shells, shell)
			writers = append(writers, func(key int64) error {
				fmt.Fprintf(conn, "insert into t values(%d, randomblob(3000)); select 'ok';\n", key)
				time.Sleep(ms) // SQLite's busy handler is unfair to the others otherwise
				return errOf(replies.ReadString('\n'))
			})
		}
		n := cycle(t, v, writers...)
		for _, shell := range shells {
			insist.OK(t, shell.Process.Kill())
			_ = shell.Wait()
		}
		got := output(t, exec.Command(sqlite, v.Real+"/db", "pragma integrity_check; select count(*), max(k) from t"))
		insist.Equal(t, "the real database", got, fmt.Sprintf("ok\n%d|%d", n, n))
	})
}

// asUser is a command run by the workload's user, in a process group of its own.
func asUser(t testing.TB, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(t, program), args...)
	cmd.Dir = dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return cmd
}

// serveUntilCrash starts a database, waits until it is ready, and returns a function that ends it with a signal.
func serveUntilCrash(t testing.TB, cmd *exec.Cmd, ready func() bool) (crash func(syscall.Signal)) {
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	insist.OK(t, cmd.Start())
	crash = func(s syscall.Signal) {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, s)
			_ = cmd.Wait() // for its children too, which share its output
		}
	}
	t.Cleanup(func() {
		if crash(syscall.SIGQUIT); t.Failed() {
			t.Logf("%v:\n%s", cmd, &log)
		}
	})
	insist.Within(t, patience, cmd.Path+" to start", ready)
	return crash
}

func TestPostgreSQLLosesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		ctx := context.WithoutCancel(t.Context())
		output(t, asUser(t, v.Dir, "initdb", "--data-checksums", "--no-sync", "--no-locale", "--username=test", "data"))
		var conn *pgx.Conn
		connect := func(dir string) (err error) {
			conn, err = pgx.Connect(ctx, "user=test dbname=postgres port=5432 host="+dir)
			return err
		}
		serve := func(dir string) func(syscall.Signal) {
			cmd := asUser(t, dir, "postgres", "-D", "data", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "shared_buffers=1MB")
			return serveUntilCrash(t, cmd, func() bool { return connect(dir) == nil })
		}
		crash := serve(v.Dir)
		defer v.remove("")
		insist.OK(t, errOf(conn.Exec(ctx, "create table t(k bigint primary key, v text)")))
		var writers []func(int64) error
		for range 3 {
			own := conn
			insist.OK(t, connect(v.Dir))
			writers = append(writers, func(key int64) error {
				if key%50 == 0 {
					if _, err := own.Exec(ctx, "checkpoint"); err != nil {
						return err
					}
				}
				return errOf(own.Exec(ctx, "insert into t values($1, repeat('x', 1000))", key))
			})
		}
		n := cycle(t, v, writers...)
		crash(syscall.SIGQUIT) // an immediate shutdown: the next start recovers from the log

		stop := serve(v.Real)
		var count, last int64
		insist.OK(t, conn.QueryRow(ctx, "select count(*), max(k) from t").Scan(&count, &last))
		insist.Equal(t, "rows and the last key", [2]int64{count, last}, [2]int64{n, n})
		stop(syscall.SIGINT)
		output(t, asUser(t, v.Real, "pg_checksums", "--check", "data"))
	})
}

func TestRedisLosesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, v *volume) {
		ctx := t.Context()
		serve := func(dir string) (*redis.Client, func(syscall.Signal)) {
			socket := publicDir(t) + "/socket"
			client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, MaxRetries: -1, ReadTimeout: patience})
			t.Cleanup(func() { client.Close() })
			// A small threshold makes it fork and rewrite its log all through the test.
			cmd := asUser(t, dir, "redis-server", "--port", "0", "--unixsocket", socket, "--appendonly", "yes", "--appendfsync", "always",
				"--auto-aof-rewrite-min-size", "16kb", "--auto-aof-rewrite-percentage", "20")
			return client, serveUntilCrash(t, cmd, func() bool { return errOf(os.Stat(socket)) == nil && client.DBSize(ctx).Err() == nil })
		}
		client, crash := serve(v.Dir)
		defer v.remove("")
		write := func(key int64) error { return client.Set(ctx, fmt.Sprint(key), strings.Repeat("x", 1000), 0).Err() }
		n := cycle(t, v, write, write)
		crash(syscall.SIGKILL)

		client, _ = serve(v.Real)
		insist.Equal(t, "keys after a crash", client.DBSize(ctx).Val(), n)
	})
}
