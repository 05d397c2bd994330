//go:build linux

package faultfs_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// rivals are a plain directory, one in direct mode and one in page mode.
type rivals [3]string

func newRivals(b *testing.B) rivals {
	return rivals{publicDir(b), wrap(b, Mounting{Cache: faults.Direct}).Dir, wrap(b, Mounting{Cache: faults.Page}).Dir}
}

// compare takes turns in each directory, in rotating order, and prints the median rates.
// It returns page mode's as a percentage of the plain directory's.
func (dirs rivals) compare(name string, rate func(dir string) float64) (page float64) {
	const turns = 3
	var rates [len(dirs)][]float64
	for turn := range turns * len(dirs) {
		i := (turn + turn/len(dirs)) % len(dirs)
		rates[i] = append(rates[i], rate(dirs[i]))
	}
	middle := func(i int) float64 { return slices.Sorted(slices.Values(rates[i]))[turns/2] }
	page = 100 * middle(2) / middle(0)
	fmt.Printf("     %s: plain %.0f a second; of that: direct %.0f%%, page %.0f%%\n", name, middle(0), 100*middle(1)/middle(0), page)
	return page
}

// reported runs a command, and returns the number that the pattern's group finds in its output.
func reported(b *testing.B, cmd *exec.Cmd, pattern string) float64 {
	out := output(b, cmd)
	match := regexp.MustCompile(pattern).FindStringSubmatch(out)
	if match == nil {
		b.Fatalf("%v printed nothing like %q:\n%s", cmd, pattern, out)
	}
	figure, err := strconv.ParseFloat(match[1], 64)
	insist.OK(b, err)
	return figure
}

func BenchmarkPgbench(b *testing.B) {
	dirs := newRivals(b)
	pgbench := func(dir string, args ...string) *exec.Cmd {
		return asUser(b, dir, "pgbench", append(args, "--host", dir, "--port", "5432", "--username", "test", "postgres")...)
	}
	for _, dir := range dirs {
		output(b, asUser(b, dir, "initdb", "--no-sync", "--no-locale", "--username=test", "data"))
		// The tables take about 60 MiB, so most reads go to the filesystem.
		server := asUser(b, dir, "postgres", "-D", "data", "-k", dir, "-p", "5432", "-c", "listen_addresses=", "-c", "shared_buffers=16MB", "-c", "autovacuum=off")
		stop := serveUntilCrash(b, server, func() bool { return asUser(b, dir, "pg_isready", "--host", dir, "--port", "5432").Run() == nil })
		defer stop(syscall.SIGINT)
		output(b, pgbench(dir, "--initialize", "--scale=4"))
	}
	for _, script := range []string{"tpcb-like", "select-only"} {
		dirs.compare("pgbench "+script, func(dir string) float64 {
			return reported(b, pgbench(dir, "--builtin="+script, "--client=4", "--time=2", "--no-vacuum"), `tps = ([\d.]+)`)
		})
	}
}

func BenchmarkRocksDB(b *testing.B) {
	dirs := newRivals(b)
	run := func(dir, benchmark string, args ...string) float64 {
		args = append(args, "--benchmarks="+benchmark, "--db="+filepath.Join(dir, "db"), "--compression_type=none", "--seed=1")
		return reported(b, exec.Command(testenv.Program(b, "db_bench"), args...), `micros/op (\d+) ops/sec`)
	}
	dirs.compare("db_bench fillrandom", func(dir string) float64 { return run(dir, "fillrandom", "--duration=2") })
	dirs.compare("db_bench fillrandom, synced", func(dir string) float64 { return run(dir, "fillrandom", "--duration=2", "--sync") })
	// About 55 MiB of tables, against a block cache of 8.
	const keys = "--num=500000"
	for _, dir := range dirs {
		run(dir, "fillseq,compact,readseq", keys, "--disable_wal")
	}
	page := dirs.compare("db_bench readrandom", func(dir string) float64 {
		return run(dir, "readrandom", keys, "--duration=2", "--use_existing_db", "--cache_size=8388608")
	})
	testenv.AtLeast(b, "RocksDB's random reads, page mode", page, 80, "% of the plain directory's")
}
