package mysql_test

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/treacle-test/treacle/load"
	"github.com/treacle-test/treacle/load/internal/store"
	"github.com/treacle-test/treacle/load/mysql"
)

const password = "open sesame"

func server(t *testing.T, options ...string) *store.Server {
	s := store.New(t)
	// A server that starts deletes the temporary tables in its tmpdir, whoever made them.
	common := []string{"--no-defaults", "--datadir=" + s.Dir + "/data", "--tmpdir=" + s.Dir, "--user=root", "--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M"}
	s.Run(append(append([]string{"mariadb-install-db"}, common...), "--skip-test-db", "--skip-name-resolve")...)
	users := fmt.Sprintf("SET sql_log_bin=0;\nCREATE OR REPLACE USER app IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO app;\n", password)
	if err := os.WriteFile(s.Dir+"/users.sql", []byte(users), 0o644); err != nil {
		t.Fatal(err)
	}
	common = append(common, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.Port), "--socket="+s.Dir+"/socket", "--init-file="+s.Dir+"/users.sql",
		"--skip-name-resolve", "--server-id="+strconv.Itoa(s.Port))
	return s.Start(append(append([]string{"mariadbd"}, common...), options...)...)
}

func endpoint(servers ...*store.Server) load.Endpoint {
	e := store.Endpoint(3306, servers...)
	e.Credentials = load.Credentials{User: "app", Password: password}
	return e
}

func TestCommitsSurviveACrashAndAreLinearizable(t *testing.T) {
	t.Parallel()
	s := server(t)
	run := store.Load(t, mysql.Driver{Database: "odd `name"}, endpoint(s), load.Options{Check: load.CheckLinearizable, Rate: 100})
	store.Swapped(t, run)
	wrong := endpoint(s)
	wrong.Credentials.Password = "open barley"
	store.Refused(t, mysql.Driver{}, wrong, "Access denied")
	s.Kill()
	store.Failing(t, run)
	s.Start()
	store.Healthy(t, run)
	store.Intact(t, run)
}

func TestAReplicaThatStopsIsNamed(t *testing.T) {
	t.Parallel()
	primary := server(t, "--log-bin=binlog")
	replica := server(t, "--read-only")
	ask := func(statements string) {
		replica.Run("mariadb", "--no-defaults", "-h", "127.0.0.1", "-P", strconv.Itoa(replica.Port), "-u", "app", "-p"+password, "-e", statements)
	}
	store.Refused(t, mysql.Driver{}, endpoint(replica), "replica")
	members := endpoint(primary, replica)
	impatient := store.Load(t, mysql.Driver{}, members, load.Options{CatchUpWithin: 500 * time.Millisecond})
	patient := store.Load(t, mysql.Driver{}, members, load.Options{CatchUpWithin: time.Minute})
	store.Healthy(t, impatient)
	store.LostOnlyBy(t, impatient, "member-1.invalid")
	ask(fmt.Sprintf("CHANGE MASTER TO master_host='127.0.0.1', master_port=%d, master_user='app', master_password='%s'; START SLAVE", primary.Port, password))
	store.Intact(t, patient)
}
