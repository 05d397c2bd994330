package inject

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/treacle-test/treacle/internal/agent/attach"
	"github.com/treacle-test/treacle/internal/agent/faultfs"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/report"
)

// serverName is argv[0] of the process that serves the mount. Its input is its lease.
const serverName = "treacle-inject"

func init() {
	if len(os.Args) == 3 && os.Args[0] == serverName {
		serve(os.Args[2])
		os.Exit(0)
	}
}

// request asks for the counts, after attaching or removing if it says so.
type request struct {
	Attach *Local `json:"attach,omitempty"`
	Remove bool   `json:"remove,omitempty"`
}

type reply struct {
	Counts    []Count          `json:"counts,omitempty"`
	Uncovered []attach.File    `json:"uncovered,omitempty"`
	Findings  faultfs.Findings `json:"findings"`
	Problems  []report.Problem `json:"problems,omitempty"`
	Ended     string           `json:"ended,omitempty"`   // why it is over before it was removed
	Lingers   bool             `json:"lingers,omitempty"` // the workload still needs the server
}

type session struct {
	id         string
	local      Local
	rules      *rules.Set
	attachment *attach.Attachment
}

// serve answers until its input ends or it is told to terminate. It then removes, and lives as long as the workload needs it.
func serve(id string) {
	_ = os.WriteFile("/proc/self/comm", []byte(serverName), 0) // it would read "exe"
	signal.Ignore(unix.SIGPIPE, unix.SIGHUP)
	terminated, _ := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM) // for the life of the process
	requests := make(chan request)
	go func() {
		defer close(requests)
		for in := json.NewDecoder(os.Stdin); ; {
			var q request
			if in.Decode(&q) != nil {
				return
			}
			requests <- q
		}
	}()
	s := &session{id: id, rules: rules.NewSet()}
	for signalled := terminated.Done(); requests != nil; {
		select {
		case q, open := <-requests:
			if open {
				_ = json.NewEncoder(os.Stdout).Encode(s.answer(q)) // a dead command ends the input too
				continue
			}
			requests = nil
		case <-signalled:
			signalled = nil
		}
		if s.attachment != nil {
			_ = s.attachment.Remove(context.Background()) // it goes on in the background, and a later request gets its result
		}
	}
	if s.attachment != nil {
		<-s.attachment.Done()
	}
}

func (s *session) answer(q request) (r reply) {
	var o Outcome
	switch {
	case q.Attach != nil:
		s.local = *q.Attach
		s.attach(&o)
	case q.Remove:
		err := s.attachment.Remove(context.Background())
		if _, draining := errors.AsType[*attach.Draining](err); draining && s.attachment.Err() == nil {
			o.Add(report.Dirty, err)
		} else {
			o.Add(report.Broken, err)
		}
	}
	if r.Problems = o.Problems; s.attachment == nil {
		return r
	}
	select {
	case <-s.attachment.Done():
		r.Ended = "the mount has gone: the workload ended, or the server was told to"
	default:
		r.Lingers = true
	}
	if r.Findings = s.attachment.Findings(); s.attachment.Err() != nil || len(r.Findings.Failures) > 0 {
		r.Ended = "the attachment broke"
	}
	if q.Attach != nil {
		if r.Uncovered = s.attachment.Uncovered(); len(r.Problems) > 0 {
			return r
		}
	}
	for i, f := range s.local.Faults {
		r.Counts = append(r.Counts, Count{Fault: f, Stats: s.rules.Stats(strconv.Itoa(i))})
	}
	return r
}

func (s *session) attach(o *Outcome) {
	var err error
	options := attach.Options{Owner: s.id}
	s.attachment, err = attach.Start(context.Background(), s.local.PID, s.local.Dir, s.rules, options)
	if _, refused := errors.AsType[*attach.Refusal](err); refused {
		o.Add(report.Refused, err)
	} else {
		o.Add(report.Broken, err)
	}
	for i := 0; err == nil && i < len(s.local.Faults); i++ { // only now, so that their clocks start with the mount
		err = s.rules.Put(strconv.Itoa(i), s.local.Faults[i], s.local.Seed+int64(i))
		o.Add(report.Broken, err)
	}
}
