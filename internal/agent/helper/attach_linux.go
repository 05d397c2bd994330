package helper

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/agent/attach"
	"github.com/treacle-test/treacle/internal/agent/rules"
	"github.com/treacle-test/treacle/internal/protocol"
)

// attachments are a helper's mounts in containers that were already running.
type attachments struct {
	mu     sync.Mutex // held throughout a change, since a removal clears its volume's rules
	all    []*attachment
	faults map[string][]string // by volume, the faults that need it attached
	broken chan error
}

type attachment struct {
	*attach.Attachment
	volume, container, mount, label string
	removedBy                       string // the fault whose end began its removal
}

// Attach puts a volume of a running container under its rules.
func (s *Server) Attach(q protocol.Attachment, attached *protocol.Attached) error {
	as, key := &s.attachments, q.Rule.Volume
	as.mu.Lock()
	defer as.mu.Unlock()
	set, has := s.volumes.rulesFor(q.Rule)
	if set == nil {
		return nil
	}
	if !slices.Contains(as.faults[key], q.Rule.ID) {
		as.faults[key] = append(as.faults[key], q.Rule.ID)
	}
	if !slices.ContainsFunc(as.all, func(a *attachment) bool { return a.serves(q) }) {
		if err := s.attach(q, set, attached); err != nil {
			return fmt.Errorf("%s: %w", q.Label, err)
		}
	}
	if q.Late && !has {
		return s.volumes.put(q.Rule)
	}
	return nil
}

func (a *attachment) serves(q protocol.Attachment) bool {
	return a.removedBy == "" && a.container == q.ContainerID && slices.ContainsFunc(q.Places, func(p protocol.Place) bool { return p.Dir == a.mount })
}

func (s *Server) attach(q protocol.Attachment, set *rules.Set, attached *protocol.Attached) error {
	pids := containerPIDs(q.ContainerID)
	for i := 0; len(pids) > 0 && i < len(q.Places); i++ {
		place := q.Places[i]
		a, err := attach.Start(context.Background(), pids[0], place.Dir, set, attach.Options{Owner: s.owner, SubPath: place.SubPath})
		if a != nil {
			s.follow(&attachment{Attachment: a, volume: q.Rule.Volume, container: q.ContainerID, mount: place.Dir, label: q.Label})
		}
		_, refused := errors.AsType[*attach.Refusal](err)
		switch {
		case err == nil:
			attached.Dir = place.Dir
			for _, f := range a.Uncovered() {
				attached.Uncovered = append(attached.Uncovered, f.Path+": "+f.Why)
			}
			return nil
		case !slices.Contains(containerPIDs(q.ContainerID), pids[0]): // it ended meanwhile, or that process did
			pids, i, attached.Refusals = containerPIDs(q.ContainerID), -1, nil
		case refused:
			attached.Refusals = append(attached.Refusals, err.Error())
		default:
			return err
		}
	}
	return nil
}

// follow keeps the helper alive for as long as an attachment is, and reports it if it breaks.
func (s *Server) follow(a *attachment) {
	as := &s.attachments
	as.all = append(as.all, a)
	s.volumes.mu.Lock()
	s.volumes.track(s.volumes.get(a.volume), a, faults.Direct)
	s.volumes.mu.Unlock()
	s.volumes.serving.Go(func() {
		select {
		case <-a.Broken():
		case <-a.Done():
		}
		if err := a.Err(); err != nil {
			select {
			case as.broken <- fmt.Errorf("%s: %w", a.label, err):
			default: // one is enough
			}
		}
		<-a.Done()
		as.mu.Lock()
		defer as.mu.Unlock()
		as.all = slices.DeleteFunc(as.all, func(other *attachment) bool { return other == a })
	})
}

// Detach removes the attachments that only a removed fault needed, and lists those that are draining.
// It can be repeated.
func (s *Server) Detach(id string, draining *[]protocol.Draining) (err error) {
	as := &s.attachments
	as.mu.Lock()
	defer as.mu.Unlock()
	for key, ids := range as.faults {
		as.faults[key] = slices.DeleteFunc(ids, func(other string) bool { return other == id })
	}
	*draining, err = as.remove(func(a *attachment) bool {
		if a.removedBy == "" && len(as.faults[a.volume]) == 0 {
			a.removedBy = id
		}
		return a.removedBy == id
	})
	return err
}

// end removes every attachment. What is draining goes on in the background.
func (as *attachments) end() {
	as.mu.Lock()
	defer as.mu.Unlock()
	_, _ = as.remove(func(*attachment) bool { return true }) // nobody is left to tell
}

func (as *attachments) remove(pick func(*attachment) bool) ([]protocol.Draining, error) {
	errs := make([]error, len(as.all))
	var removals sync.WaitGroup
	for i, a := range as.all {
		if pick(a) {
			removals.Go(func() { errs[i] = a.Remove(context.Background()) })
		}
	}
	removals.Wait()
	draining := []protocol.Draining{}
	for i, a := range as.all {
		if d, ok := errors.AsType[*attach.Draining](errs[i]); ok && a.Err() == nil {
			draining, errs[i] = append(draining, protocol.Draining{Label: a.label, Why: d.Error()}), nil
		} else if errs[i] != nil {
			errs[i] = fmt.Errorf("%s: %w", a.label, errs[i])
		}
	}
	return draining, errors.Join(errs...)
}

// rulesFor returns the rules of a fault's volume, or nil if the fault is over, and whether they have it yet.
func (vs *volumes) rulesFor(rule protocol.Rule) (set *rules.Set, has bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if _, removed := vs.removed[rule.ID]; removed || vs.ended {
		return nil, false
	}
	v := vs.get(rule.Volume)
	return v.rules, v.faults[rule.ID]
}
