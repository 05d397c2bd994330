package attach

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const journalPattern = "treacle-attach-*.json"

// journal is a file of sites, of which the last whole one counts. The server and its keeper share a
// lock on it, so a journal that can be locked is an orphan.
type journal struct{ file *os.File }

func newJournal(dir string) (journal, error) {
	file, err := os.CreateTemp(dir, journalPattern)
	if err != nil {
		return journal{}, fmt.Errorf("starting the journal: %w", err)
	}
	j := journal{file}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return j, errors.Join(os.NewSyscallError("flock", err), j.discard())
	}
	return j, nil
}

func (j journal) write(s site) error {
	if _, err := j.file.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	return json.NewEncoder(j.file).Encode(s)
}

func (j journal) read() (site, error) {
	var last site
	for lines := json.NewDecoder(io.NewSectionReader(j.file, 0, math.MaxInt64)); ; {
		var s site
		if err := lines.Decode(&s); err == nil {
			last = s
		} else if last.Mount == 0 {
			return last, fmt.Errorf("reading %s: %w", j.file.Name(), err)
		} else {
			return last, nil
		}
	}
}

func (j journal) discard() error {
	defer j.file.Close()
	return os.Remove(j.file.Name())
}

// Repaired is an attachment whose processes had died, and which [Repair] has undone.
type Repaired struct {
	PID  int    `json:"pid"`
	Dir  string `json:"dir"`
	Dead []File `json:"dead,omitempty"` // left on the dead mount: they give errors until the workload opens them again
}

// Repair undoes the attachments journalled in dir whose server and keeper are both dead. It leaves live ones alone.
func Repair(ctx context.Context, dir string) ([]Repaired, error) {
	entries, err := os.ReadDir(dir)
	var all []Repaired
	for _, entry := range entries {
		if ours, _ := filepath.Match(journalPattern, entry.Name()); !ours {
			continue
		}
		repaired, failed := repair(ctx, filepath.Join(dir, entry.Name()))
		if err = errors.Join(err, failed); repaired != nil {
			all = append(all, *repaired)
		}
	}
	return all, err
}

func repair(ctx context.Context, path string) (*Repaired, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil, nil
	}
	if _, err := os.Stat(path); err != nil { // its owner has just finished
		return nil, nil
	}
	j := journal{file}
	s, err := j.read()
	if errors.Is(err, io.EOF) || err == nil && s.Boot != bootID() { // nothing was mounted, or nothing can be left
		return nil, j.discard()
	} else if err != nil {
		return nil, err
	}
	k, err := startKeeper(j)
	if err != nil {
		return nil, err
	}
	defer k.stop()
	dead, err := k.ask(ctx, orderRepair)
	if err != nil {
		return nil, fmt.Errorf("repairing %s of process %d: %w", s.Dir, s.PID, err)
	}
	return &Repaired{PID: s.PID, Dir: s.Dir, Dead: dead}, j.discard()
}
