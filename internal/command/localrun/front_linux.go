package localrun

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// answer is a message from the keeper to the front. The front sends a plan, and then signals' numbers.
type answer struct {
	Heard  bool // this only confirms a signal; the first answer without it is the last
	Result Result
	Error  string
}

// catchSignals returns the signals to pass on. One that the user had ignored, as nohup does, stays ignored.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

func front(p plan) (Result, error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	if err := adoptOrphans(); err != nil {
		return Result{}, err
	}
	inherited := descendants() // a shell that execs this program can leave it children
	warden, socket, err := startStage(wardenName, namespaces(), p.Command, (*exec.Cmd).Start)
	if err != nil {
		return Result{}, errNamespace(err)
	}
	defer socket.Close()

	a, err := converse(p, socket, signals, warden.Process)
	if err != nil {
		endDescendants(0, inherited)
		reapAll()
		return Result{}, fmt.Errorf("the process that served %s %w, so the command was killed", p.Dir, err)
	}
	_ = warden.Process.Signal(unix.SIGCONT) // it cannot end while it is stopped
	_ = warden.Wait()                       // the answer says how the run went
	if a.Error != "" {
		return a.Result, errors.New(a.Error)
	}
	return a.Result, nil
}

// converse sends the keeper the plan and the signals, and returns its last answer. A keeper that has
// not heard a request to stop is continued, in case it is stopped, and given up after stopGrace.
func converse(p plan, keeper *os.File, signals <-chan os.Signal, warden *os.Process) (answer, error) {
	const turn = 100 * time.Millisecond
	answers := readAnswers(keeper)
	send := json.NewEncoder(keeper)
	_ = send.Encode(p) // a dead keeper ends the answers
	var unheard []syscall.Signal
	var waited time.Duration // counted in turns, so that time spent under Ctrl-Z is not held against the keeper
	for turns := time.Tick(turn); ; {
		var nudge <-chan time.Time
		stop := slices.IndexFunc(unheard, asksToStop)
		if stop >= 0 {
			nudge = turns
		}
		select {
		case s := <-signals:
			unheard = append(unheard, s.(syscall.Signal))
			_ = send.Encode(s)
		case a, alive := <-answers:
			if !alive {
				return a, errors.New("died")
			}
			if !a.Heard {
				return a, nil
			}
			unheard = unheard[1:]
			waited = 0
		case <-nudge:
			if waited += turn; waited > stopGrace {
				return answer{}, fmt.Errorf("did not react to %s within %v", unix.SignalName(unheard[stop]), stopGrace)
			}
			_ = warden.Signal(unix.SIGCONT) // which passes it on
		}
	}
}

// readAnswers delivers the keeper's answers until its socket is closed.
func readAnswers(keeper *os.File) <-chan answer {
	answers := make(chan answer, 1)
	go func() {
		defer close(answers)
		for receive := json.NewDecoder(keeper); ; {
			var a answer
			if receive.Decode(&a) != nil {
				return
			}
			answers <- a
		}
	}()
	return answers
}
