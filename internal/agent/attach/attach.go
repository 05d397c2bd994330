// Package attach puts a directory of a running process on Treacle's filesystem, and takes it off again.
//
// A mount over the directory catches new opens. Files that are already open, and working directories,
// would bypass it, so every process of that mount namespace that has one is frozen for a moment and
// given a twin opened through the mount: same flags, position and locks. Removal does the reverse.
//
// The calling process serves the mount, and so must never wait on it: killed in such a wait, it could
// not die. All work on the mount is done by the keeper, a child that runs this same program. Each
// repairs the workload when the other dies. When both die, [Repair] does so from the journal.
package attach

import (
	"fmt"
	"strings"
)

// DefaultJournals is where journals go unless [Options.Journals] says otherwise. Like the mounts
// that they describe, its files end with the machine's uptime.
const DefaultJournals = "/run"

// Options adjusts [Start].
type Options struct {
	Owner    string // the run's id, by which a scan knows the mount and the keeper
	SubPath  string // where the directory lies on the volume from which the rules' paths start
	Journals string // the directory for the journal
}

// Refusal says why a directory cannot be attached safely. Nothing was changed.
type Refusal struct {
	Reason string `json:"reason"`
	WayOut string `json:"wayOut,omitempty"` // besides wrapping
}

func (r *Refusal) Error() string {
	wayOut := "restart the workload under wrap (a fixture on kind, or `treacle exec`)"
	if r.WayOut != "" {
		wayOut = r.WayOut + ", or " + wayOut
	}
	return fmt.Sprintf("cannot attach: %s; %s", r.Reason, wayOut)
}

func refuse(wayOut, format string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(format, args...), WayOut: wayOut}
}

// File is something that could not be moved onto the mount, or off it.
type File struct {
	PID     int    `json:"pid,omitempty"` // the first process that has it
	Process string `json:"process,omitempty"`
	Path    string `json:"path"` // from the attached directory
	Why     string `json:"why"`
}

func (f File) String() string {
	if f.PID == 0 {
		return f.Path + ": " + f.Why
	}
	return fmt.Sprintf("%s: %s (%s, pid %d)", f.Path, f.Why, f.Process, f.PID)
}

// Draining means that the faults are off but the workload still uses the filesystem. That is never
// clean: the serving process has to live on until the files are closed.
type Draining struct {
	Dir   string `json:"dir"`
	Files []File `json:"files"`
}

func (d *Draining) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s is draining: the faults are off, and Treacle serves these until the workload lets go of them or restarts", d.Dir)
	for _, f := range d.Files {
		fmt.Fprintf(&b, "\n  %s", f)
	}
	return b.String()
}
