package power_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// inTurns measures two rivals, each going first in turn so that they meet the same noise, and returns their medians.
func inTurns(turns int, measure [2]func() float64) (medians [2]float64) {
	var samples [2][]float64
	for turn := range 2 * turns {
		i := (turn + turn/2) % 2
		samples[i] = append(samples[i], measure[i]())
	}
	for i := range medians {
		medians[i] = slices.Sorted(slices.Values(samples[i]))[turns/2]
	}
	return medians
}

func BenchmarkWriteAndFsync(b *testing.B) {
	const batch = 40
	data := []byte(strings.Repeat("x", page))
	for _, cache := range cacheModes {
		for name, stride := range map[string]int64{"append": page, "overwrite": 0} {
			writer := func(setup Setup) func() float64 {
				f, err := os.Create(wrap(b, setup, "").dir + "/f")
				insist.OK(b, err)
				b.Cleanup(func() { f.Close() })
				var offset int64
				return func() float64 {
					start := time.Now()
					for range batch {
						insist.OK(b, errOf(f.WriteAt(data, offset)))
						insist.OK(b, f.Sync())
						offset += stride
					}
					return time.Since(start).Seconds()
				}
			}
			took := inTurns(41, [2]func() float64{writer(Setup{Cache: cache, NoLog: true}), writer(Setup{Cache: cache})})
			testenv.AtMost(b, fmt.Sprintf("4 KiB %s + fsync with the log, %s mode", name, cache), took[1]/took[0], 1.4, "times as long as without")
		}
	}
}

func BenchmarkPgbench(b *testing.B) {
	rate := func(setup Setup) func() float64 {
		setup.Real = publicDir(b)
		initdb := asNobody(b, "initdb", "--no-sync", "--no-locale", "--username=test", setup.Real+"/data")
		output(b, initdb[0], initdb[1:]...)
		sockets := publicDir(b)
		command := asNobody(b, "postgres", "-D", wrap(b, setup, "").dir+"/data", "-k", sockets, "-p", "5432", "--listen_addresses=", "--shared_buffers=16MB", "--autovacuum=off")
		server := exec.Command(command[0], command[1:]...)
		insist.OK(b, server.Start())
		b.Cleanup(func() {
			insist.OK(b, server.Process.Signal(syscall.SIGINT))
			insist.OK(b, server.Wait())
		})
		connection := []string{"--host", sockets, "--port", "5432", "--username", "test"}
		insist.Eventually(b, "PostgreSQL to start", func() bool { return exec.Command(testenv.Program(b, "pg_isready"), connection...).Run() == nil })
		pgbench := func(args ...string) string {
			return output(b, "pgbench", slices.Concat(args, connection, []string{"postgres"})...)
		}
		pgbench("--initialize", "--scale=4") // about 60 MiB of tables, so pages are written all the time
		return func() float64 {
			tps, err := strconv.ParseFloat(regexp.MustCompile(`tps = ([\d.]+)`).FindStringSubmatch(pgbench("--client=4", "--time=1", "--no-vacuum"))[1], 64)
			insist.OK(b, err)
			return tps
		}
	}
	rates := inTurns(9, [2]func() float64{rate(Setup{NoLog: true}), rate(Setup{})})
	testenv.AtLeast(b, "pgbench with the log", 100*rates[1]/rates[0], 90, "% of its rate without")
}

// fill writes the first so many mebibytes of a file.
func fill(b *testing.B, path string, letter string, mebibytes int) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	insist.OK(b, err)
	data := []byte(strings.Repeat(letter, faults.MiB))
	for range mebibytes {
		insist.OK(b, errOf(f.Write(data)))
	}
	insist.OK(b, f.Close())
}

func BenchmarkServerMemory(b *testing.B) {
	v := wrap(b, Setup{}, "")
	fill(b, v.Real+"/f", "a", 1024)
	fill(b, v.dir+"/f", "b", 1024)
	// Small steps fill the log again and again, and the last is too large for it.
	for size := int64(1024); size > 512; size -= 32 {
		insist.OK(b, unix.Truncate(v.dir+"/f", size*faults.MiB))
	}
	insist.OK(b, unix.Truncate(v.dir+"/f", 0))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", v.pid))
	insist.OK(b, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	insist.OK(b, errOf(fmt.Sscan(peak, &kib)))
	testenv.AtMost(b, "server's peak memory while 1 GiB is overwritten and truncated", kib/1024, 160, "MiB")
}

func BenchmarkRollBack(b *testing.B) {
	for name, change := range map[string]func(v *volume){
		"overwritten": func(v *volume) { fill(b, v.dir+"/f", "b", 100) },
		"appended":    func(v *volume) { v.run("append f 104857600b") },
		"truncated":   func(v *volume) { v.run("truncate f 0_") },
		"deleted":     func(v *volume) { v.run("unlink f") },
	} {
		v := wrap(b, Setup{Real: publicDir(b)}, "create f 104857600a; fsync f")
		change(v)
		start := time.Now()
		v.rollBack(0)
		took := time.Since(start)
		v.want("f=104857600a")
		testenv.AtMost(b, "rollback of 100 MiB that was "+name, took.Seconds(), 2, "s")
	}
}
