package helper

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/testing/insist"
	"github.com/treacle-test/treacle/internal/testing/standin"
)

// startWaiting returns once a helper has announced the container, with the channel on which its hook ends.
func startWaiting(t *testing.T, c *standin.Container, sources map[string]string) (*Server, <-chan error) {
	t.Helper()
	s := newServer(c.PodUID, "")
	insist.OK(t, s.Mark("shop", nil))
	t.Cleanup(func() {
		insist.OK(t, s.Unmark(protocol.None{}, nil))
		s.stopListening()
		standin.Kill(c.PID, unix.SIGKILL)
		s.volumes.serving.Wait()
	})
	hook := make(chan error, 1)
	go func() {
		hook <- handOver(s.owner, hookRequest{PID: c.PID, Start: protocol.Start{ContainerID: c.ID}, Sources: sources}, "/")
	}()
	insist.OK(t, s.Next(protocol.None{}, new(protocol.Start)))
	return s, hook
}

func TestOnlyALivingContainerCanFailToBeWrapped(t *testing.T) {
	const data, absent = "/var/lib/data", "/var/lib/absent"
	fates := map[string]func(pid int) error{
		"lives": nil,
		// The runtime collects its child only after the hook has ended.
		"is killed": func(pid int) error {
			return errors.Join(unix.Kill(pid, unix.SIGKILL), unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
		},
		"is gone": func(pid int) error { standin.Kill(pid, unix.SIGKILL); return nil },
	}
	for name, volume := range map[string]struct{ destination, source, obstacle string }{
		"a good volume":         {destination: data},
		"a missing source":      {data, "/missing", "only a directory can be wrapped"},
		"a missing mount point": {absent, "", absent},
	} {
		for fate, die := range fates {
			t.Run(name+" whose container "+fate, func(t *testing.T) {
				c := standin.NewContainer(t, "db-0")
				s, hook := startWaiting(t, c, map[string]string{volume.destination: c.Volume + volume.source})
				if die != nil {
					insist.OK(t, die(c.PID))
				}
				failure := s.Decide(protocol.Decision{ContainerID: c.ID, Wraps: []protocol.Wrap{{Volume: "data", Destination: volume.destination}}}, nil)
				switch refusal := <-hook; {
				case die != nil:
					insist.OK(t, failure)
				case volume.obstacle == "":
					mounted, err := os.ReadFile(fmt.Sprintf("/proc/%d/mounts", c.PID))
					insist.OK(t, failure, refusal, err)
					if !strings.Contains(string(mounted), "treacle:"+s.owner+" "+data+" ") {
						t.Errorf("the volume is not wrapped:\n%s", mounted)
					}
				case !strings.Contains(fmt.Sprint(failure), volume.obstacle) || refusal == nil:
					t.Errorf("the test was told %v, and the runtime %v; want %q", failure, refusal, volume.obstacle)
				}
			})
		}
	}
}
