package attach

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	accounts "os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/testenv"
)

// cycle attaches and removes again and again while each client repeats its work, and demands hits every time.
func (r rig) cycle(pid int, clients ...func() error) {
	var stop, failed atomic.Bool
	var running sync.WaitGroup
	defer running.Wait()
	defer stop.Store(true)
	for _, work := range clients {
		running.Go(func() {
			for !stop.Load() {
				if err := work(); err != nil {
					r.Error(err)
					failed.Store(true)
					return
				}
			}
		})
	}
	table := r.mounts(pid)
	for range testenv.Rounds(3, 50) {
		a, hits := r.attach(pid)
		insist.Eventually(r, "30 hits", func() bool { return hits() >= 30 || failed.Load() })
		insist.OK(r, a.Remove(r.Context()))
		r.verifyUntouched(pid, table)
	}
}

// server starts a program whose log is shown if the test fails.
func (r rig) server(who *syscall.Credential, name string, args ...string) *exec.Cmd {
	log, err := os.CreateTemp(r.base, name+".log")
	insist.OK(r, err)
	defer log.Close()
	cmd := exec.Command(testenv.Program(r, name), args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Credential: who}
	r.start(cmd)
	r.Cleanup(func() {
		if text, _ := os.ReadFile(log.Name()); r.Failed() {
			r.Logf("%s", text)
		}
	})
	return cmd
}

func TestPostgreSQL(t *testing.T) {
	r := newRig(t)
	account, err := accounts.Lookup("postgres")
	insist.OK(t, err)
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	who := &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	insist.OK(t, os.Chown(r.dir, uid, gid))
	run := func(name string, args ...string) (string, error) {
		cmd := exec.Command(testenv.Program(t, name), args...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = r.base, append(os.Environ(), "PGHOST="+r.base, "LC_ALL=C"), &syscall.SysProcAttr{Credential: who}
		out, err := cmd.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%s: %w: %s", name, err, out)
		}
		return strings.TrimSpace(string(out)), err
	}
	need := func(name string, args ...string) string {
		t.Helper()
		out, err := run(name, args...)
		insist.OK(t, err)
		return out
	}
	start := func() *exec.Cmd {
		cmd := r.server(who, "postgres", "-D", r.dir, "-k", r.base, "-c", "listen_addresses=", "-c", "restart_after_crash=off",
			"-c", "shared_buffers=2MB", "-c", "max_wal_size=4MB", "-c", "min_wal_size=2MB", "-c", "log_checkpoints=off")
		insist.Eventually(t, "PostgreSQL to start", func() bool { _, err := run("psql", "-c", "select"); return err == nil })
		return cmd
	}
	stop := func(cmd *exec.Cmd, signal unix.Signal) {
		insist.OK(t, cmd.Process.Signal(signal))
		insist.OK(t, cmd.Wait())
	}
	need("initdb", "--no-sync", "--data-checksums", "--wal-segsize=1", "--auth=trust", r.dir)
	server := start()
	need("pgbench", "-iq")

	var acknowledged atomic.Int64
	processed := regexp.MustCompile(`actually processed: (\d+)`)
	bench := func(args ...string) func() error {
		return func() error {
			out, err := run("pgbench", append(args, "-n", "-T1", "-c4")...)
			if err == nil {
				n, _ := strconv.ParseInt(processed.FindStringSubmatch(out)[1], 10, 64)
				acknowledged.Add(n)
			}
			return err
		}
	}
	r.cycle(server.Process.Pid, bench(), bench("--connect"))

	stop(server, unix.SIGQUIT) // with no checkpoint, so that the log has to be right
	server = start()
	const books = `select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts) from pgbench_history`
	if got, want := need("psql", "-Atc", books), fmt.Sprintf("%d|t", acknowledged.Load()); got != want {
		t.Errorf("transactions and balance: %s, want %s", got, want)
	}
	stop(server, unix.SIGINT)
	need("pg_checksums", "--check", r.dir)
}

func TestRedis(t *testing.T) {
	r := newRig(t)
	socket := filepath.Join(r.base, "redis.sock")
	start := func() (*exec.Cmd, *redis.Client) {
		cmd := r.server(nil, "redis-server", "--port", "0", "--unixsocket", socket, "--appendonly", "yes", "--appendfsync", "always",
			"--auto-aof-rewrite-min-size", "4kb") // so that it forks and renames all the time
		insist.Eventually(t, "Redis to listen", func() bool {
			conn, err := net.Dial("unix", socket)
			return err == nil && conn.Close() == nil
		})
		client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, MaxRetries: -1, ReadTimeout: -1})
		t.Cleanup(func() { client.Close() })
		insist.Eventually(t, "Redis to load", func() bool { return client.DBSize(t.Context()).Err() == nil })
		return cmd, client
	}
	server, client := start()
	var acknowledged int64
	r.cycle(server.Process.Pid, func() (err error) {
		acknowledged, err = client.Incr(t.Context(), "n").Result()
		return err
	})
	if info := client.Info(t.Context(), "persistence").Val(); !strings.Contains(info, "aof_last_bgrewrite_status:ok") {
		t.Errorf("a rewrite failed:\n%s", info)
	}
	kill(server)
	_, client = start()
	if got, err := client.Get(t.Context(), "n").Int64(); got != acknowledged {
		t.Errorf("%d increments kept of %d: %v", got, acknowledged, err)
	}
}

func TestEtcd(t *testing.T) {
	r := newRig(t)
	address := func() string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		insist.OK(t, err)
		defer l.Close()
		return "http://" + l.Addr().String()
	}
	clients, peers := address(), address()
	call := func(method string, request map[string][]byte) (count string, err error) {
		body, _ := json.Marshal(request)
		response, err := http.Post(clients+"/v3/kv/"+method, "application/json", bytes.NewReader(body))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		var result struct{ Count, Message string }
		if err = json.NewDecoder(response.Body).Decode(&result); response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s: %s %s", method, response.Status, result.Message)
		}
		return result.Count, err
	}
	all := map[string][]byte{"key": []byte("k"), "range_end": []byte("l")}
	start := func() *exec.Cmd {
		cmd := r.server(nil, "etcd", "--data-dir", r.dir, "--listen-client-urls", clients, "--advertise-client-urls", clients, "--listen-peer-urls", peers,
			"--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers, "--snapshot-count", "50")
		insist.Eventually(t, "etcd to start", func() bool { _, err := call("range", all); return err == nil })
		return cmd
	}
	server := start()
	acknowledged := 0
	r.cycle(server.Process.Pid, func() error {
		acknowledged++
		_, err := call("put", map[string][]byte{"key": fmt.Append(nil, "k", acknowledged), "value": make([]byte, 1000)})
		return err
	})
	logs, _ := filepath.Glob(filepath.Join(r.dir, "member/wal/*.wal"))
	if !r.locked("member/snap/db") || !r.locked("member/wal/"+filepath.Base(logs[len(logs)-1])) {
		t.Error("etcd has lost a lock")
	}
	kill(server)
	start()
	if got, err := call("range", all); got != strconv.Itoa(acknowledged) {
		t.Errorf("%s keys kept of %d: %v", got, acknowledged, err)
	}
}

// MariaDB opens the tables of these engines with the flags that SQLite uses for a database.
func TestMariaDB(t *testing.T) {
	r := newRig(t)
	socket := filepath.Join(r.base, "mariadb.sock")
	options := []string{"--no-defaults", "--datadir=" + r.dir, "--tmpdir=" + r.base, "--user=root", "--skip-networking", "--skip-grant-tables",
		"--skip-innodb", "--default-storage-engine=Aria", "--aria-pagecache-buffer-size=4M", "--socket=" + socket}
	query := func(sql string) (string, error) {
		out, err := exec.Command(testenv.Program(t, "mariadb"), "--no-defaults", "--socket="+socket, "-Nse", sql).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("%s: %w: %s", sql, err, out)
		}
		return strings.TrimSpace(string(out)), err
	}
	need := func(sql string) string {
		t.Helper()
		out, err := query(sql)
		insist.OK(t, err)
		return out
	}
	start := func() *exec.Cmd {
		cmd := r.server(nil, "mariadbd", options...)
		insist.Eventually(t, "MariaDB to start", func() bool { _, err := query("select 1"); return err == nil })
		return cmd
	}
	create := func(suffix string) { // a MyISAM table's data file is empty at first
		need(strings.ReplaceAll(`use d; create table ariaN(x int primary key auto_increment) engine=Aria; insert into ariaN values ();
			create table isamN like ariaN; alter table isamN engine=MyISAM; insert into isamN values ();
			create table emptyN(x int) engine=MyISAM; select * from emptyN`, "N", suffix))
	}
	server := start()
	need("create database d")
	create("0")

	table := r.mounts(server.Process.Pid)
	a, hits := r.attach(server.Process.Pid)
	// Aria itself holds a POSIX lock on its control file.
	if got, want := reasons(a.Uncovered()), "aria_log_control: "+whyPOSIX; !strings.Contains(got, want) || strings.Contains(got, "d/") {
		t.Errorf("not covered:\n%s\nwant %s, and no table", got, want)
	}
	before := hits()
	if need("insert into d.isam0 values ()"); hits() == before {
		t.Error("a write to a table that was already open was not hit")
	}
	create("1")
	insist.OK(t, a.Remove(t.Context()))
	r.verifyUntouched(server.Process.Pid, table)

	rows := 1
	r.cycle(server.Process.Pid, func() error {
		rows++
		_, err := query("insert into d.aria1 values (); flush tables; insert into d.isam1 values (); select * from d.empty1")
		return err
	})
	kill(server)
	start()
	if got, want := need("select count(*), (select count(*) from d.isam1) from d.aria1"), fmt.Sprintf("%d\t%[1]d", rows); got != want {
		t.Errorf("the tables have %s rows, want %s", got, want)
	}
	if got := need("check table d.aria0, d.aria1, d.isam0, d.isam1"); strings.Count(got, "status\tOK") != 4 {
		t.Error(got)
	}
}
