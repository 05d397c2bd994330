package power_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/command/localrun"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// ledger is a store's directory, and the writes that the store has acknowledged.
type ledger struct {
	t *testing.T
	store
	dir          string
	last         int
	acknowledged []int
	lost         []int // as of the last start
}

// newLedger gets a store's first start behind it.
func newLedger(t *testing.T, s store) *ledger {
	l := &ledger{t: t, store: s, dir: publicDir(t)}
	if s.create != nil {
		s.create(t, l.dir)
	}
	l.writeAndKill(0)
	return l
}

func missing(acknowledged, found []int) (lost []int) {
	has := map[int]bool{}
	for _, key := range found {
		has[key] = true
	}
	for _, key := range acknowledged {
		if !has[key] {
			lost = append(lost, key)
		}
	}
	return lost
}

var errEnough = errors.New("the test has written enough")

// serve starts the store, looks for lost writes, and writes until the store ends or has taken so many.
// The power is cut then, if the trial has not kept it or cut it sooner.
func (l *ledger) serve(trial localrun.Trial, writes int) localrun.TrialResult {
	l.t.Helper()
	command, dial := l.start(l.t, l.dir)
	trial.Command = command
	trial.Dir = l.dir
	trial.WorkDir = "/"
	trial.StartAfter = l.ready
	trial.Env = append(os.Environ(), "LC_ALL=C")
	ctx, stop := context.WithCancelCause(l.t.Context())
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	written := make(chan error)
	go func() {
		err := l.write(ctx, dial, writes)
		if err == nil {
			stop(errEnough)
		}
		written <- err
	}()
	result, err := trial.Run(ctx)
	stop(nil)
	writeErr := <-written
	// Only a fault may end a store that is being written to.
	if !errors.Is(err, errEnough) && (err != nil || result.Cut == nil && len(trial.Faults) == 0) {
		l.t.Fatalf("the store ended with %d: %v; its client: %v\n%s%s", result.ExitCode, err, writeErr, result.Stdout, result.Stderr)
	}
	return result
}

func (l *ledger) write(ctx context.Context, dial func(context.Context) (client, error), writes int) error {
	for {
		c, err := dial(ctx)
		if err == nil {
			var found []int
			if found, err = c.keys(ctx); err == nil {
				defer c.close()
				l.lost = missing(l.acknowledged, found)
				return l.putMany(ctx, c, writes)
			}
			c.close()
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (l *ledger) putMany(ctx context.Context, c client, writes int) error {
	for range writes {
		l.last++
		if err := c.put(ctx, l.last); err != nil {
			return err
		}
		l.acknowledged = append(l.acknowledged, l.last)
	}
	return nil
}

func (l *ledger) writeAndKill(writes int) {
	l.t.Helper()
	l.serve(localrun.Trial{KeepPower: true}, writes)
}

// variedCut comes at a random call, under the models that ext4 and XFS allow.
func variedCut(round int) localrun.Trial {
	models := []faults.PowerModel{{}, {Data: faults.DataTorn, Names: faults.NamesPrefix}, {Names: faults.NamesKept}, {Data: faults.DataTorn, Sector: 512}, {Names: faults.NamesPrefix}}
	after := 20 + rand.New(rand.NewPCG(uint64(round), 0)).Int64N(300)
	return localrun.Trial{Model: models[round%len(models)], Seed: int64(round), Cache: cacheModes[(round+1)%len(cacheModes)], At: &faults.Fault{After: after}}
}

func TestSafeSettingsLoseNothing(t *testing.T) {
	for name, s := range map[string]store{"PostgreSQL": postgresStore(), "Redis": redisStore("always"), "etcd": etcdStore()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t, s)
			var took int
			rounds := testenv.Rounds(3, 200)
			for round := range rounds {
				result := l.serve(variedCut(round), math.MaxInt)
				insist.Equal(t, fmt.Sprint("writes lost before cut ", round), fmt.Sprint(l.lost), "[]")
				took += min(1, result.Loss.Files+result.Loss.Names)
			}
			l.writeAndKill(1)
			insist.Equal(t, "writes lost in the end", fmt.Sprint(l.lost), "[]")
			t.Logf("%d writes were acknowledged, and %d of %d cuts took something", len(l.acknowledged), took, rounds)
		})
	}
}

func TestUnsafeSettingsSurviveAKillButNotACut(t *testing.T) {
	for name, c := range map[string]struct {
		store store
		at    faults.Fault
	}{
		"PostgreSQL": {postgresStore("--fsync=off"), faults.Fault{Path: "pg_wal", After: 30}},
		"Redis":      {redisStore("everysec"), faults.Fault{Ops: faults.Fsync, After: 1}},
		"etcd":       {etcdStore("--unsafe-no-fsync"), faults.Fault{Path: "wal", After: 30}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t, c.store)
			l.writeAndKill(30)
			l.serve(localrun.Trial{At: &c.at}, math.MaxInt)
			insist.Equal(t, "writes lost by a plain kill", len(l.lost), 0)
			l.writeAndKill(0)
			t.Logf("the cut took %d of %d writes", len(l.lost), len(l.acknowledged))
			insist.Equal(t, "the cut lost writes", len(l.lost) > 0, true)
		})
	}
}

// By default PostgreSQL stops at a failed fsync and replays its log. If it tries again instead, the next checkpoint discards that log.
func TestPostgreSQLMustNotRetryAFailedFsync(t *testing.T) {
	for retry, loses := range map[string]bool{"on": true, "off": false} {
		t.Run("data_sync_retry="+retry, func(t *testing.T) {
			t.Parallel()
			l := newLedger(t, postgresStore("--data_sync_retry="+retry, "--restart_after_crash=off"))
			failure := []faults.Fault{{Ops: faults.Fsync, Path: "data/base/*/16384", Errno: faults.EIO, Count: 1}} // the first table
			if loses {
				l.serve(localrun.Trial{Faults: failure, KeepPower: true}, 120)
			}
			l.serve(localrun.Trial{Faults: failure}, 120)
			insist.Equal(t, "writes lost by a plain kill", len(l.lost), 0)
			insist.Equal(t, "it took all the writes", len(l.acknowledged) >= 120, loses)
			// Without this it would refuse to read a page of which one half was written again.
			l.store = postgresStore("--zero_damaged_pages=on")
			l.writeAndKill(0)
			insist.Equal(t, "the cut lost writes", len(l.lost) > 0, loses)
		})
	}
}

// sqlite has its shell commit some rows and print each key, and returns the keys that it printed and that are then missing.
func sqlite(t *testing.T, dir, pragmas string, trial localrun.Trial, from, to int) (lost []int) {
	t.Helper()
	var script strings.Builder
	fmt.Fprintf(&script, ".output /dev/null\n%s; pragma wal_autocheckpoint=20;\n.output\n", pragmas)
	for key := from; key < to; key++ {
		fmt.Fprintf(&script, "insert into t values(%d, randomblob(3000));\nselect %[1]d;\n", key)
	}
	script.WriteString(".system kill -KILL $PPID\n") // an orderly end would sync
	trial.Dir = dir
	trial.Command = []string{testenv.Program(t, "sqlite3"), "-bail", dir + "/db"}
	trial.Stdin = []byte(script.String())
	result, err := trial.Run(t.Context())
	insist.OK(t, err)
	acknowledged, _ := numbers(strings.Fields(string(result.Stdout)), nil)
	if result.ExitCode != 137 || result.Cut == nil && len(acknowledged) != to-from {
		t.Fatalf("sqlite3 ended with %d after %d commits: %s", result.ExitCode, len(acknowledged), result.Stderr)
	}
	rows := strings.Fields(output(t, "sqlite3", dir+"/db", fmt.Sprint("pragma integrity_check; select k from t where k >= ", from)))
	insist.Equal(t, "the integrity check", rows[0], "ok")
	found, _ := numbers(rows[1:], nil)
	return missing(acknowledged, found)
}

func TestSQLite(t *testing.T) {
	for _, c := range []struct {
		journal, synchronous string
		lost, cuts           int // of 20 commits, and further cuts that must lose none
	}{
		{"wal", "full", 0, testenv.Rounds(5, 200)},
		{"wal", "off", 20, 0},
		{"delete", "extra", 0, testenv.Rounds(5, 200)},
		{"delete", "full", 1, 0},
	} {
		t.Run(c.journal+","+c.synchronous, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			pragmas := fmt.Sprintf("pragma journal_mode=%s; pragma synchronous=%s", c.journal, c.synchronous)
			output(t, "sqlite3", dir+"/db", pragmas+"; create table t(k integer primary key, v)")
			insist.Equal(t, "commits lost by a plain kill", len(sqlite(t, dir, pragmas, localrun.Trial{KeepPower: true}, 0, 20)), 0)
			insist.Equal(t, "commits lost by a cut", len(sqlite(t, dir, pragmas, localrun.Trial{}, 20, 40)), c.lost)
			for round := range c.cuts {
				from := 100 * (1 + round)
				insist.Equal(t, fmt.Sprint("commits lost by cut ", round), len(sqlite(t, dir, pragmas, variedCut(round), from, from+100)), 0)
			}
		})
	}
}
