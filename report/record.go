package report

import "time"

// Test is the record of one test. Durations are stored as nanoseconds.
type Test struct {
	Suite    string            `json:"suite,omitempty"`
	Name     string            `json:"name"`
	Session  string            `json:"session,omitempty"` // tells apart the runs that share a directory
	Start    time.Time         `json:"start"`
	Took     time.Duration     `json:"tookNs"`
	Seed     int64             `json:"seed"`
	Rerun    []string          `json:"rerun,omitempty"`    // the command that reruns this test, one word an element
	Versions map[string]string `json:"versions,omitempty"` // of treacle, kubernetes, the kernel and the container runtime
	Problems []Problem         `json:"problems,omitempty"` // none means that the test passed or was skipped
	Skipped  string            `json:"skipped,omitempty"`  // why the test was skipped; a problem outweighs it
	// Unchecked says, a sentence each, what the test did not prove. It stands beside the verdict.
	Unchecked []string     `json:"unchecked,omitempty"`
	Restarts  []Restart    `json:"restarts,omitempty"`
	Timeline  []Event      `json:"timeline,omitempty"`
	Faults    []Fault      `json:"faults,omitempty"`
	Loads     []Load       `json:"loads,omitempty"`
	Sweep     *Sweep       `json:"sweep,omitempty"`
	Explored  *Exploration `json:"exploration,omitempty"`
	Teardown  []Stage      `json:"teardown,omitempty"`
	Findings  []Finding    `json:"findings,omitempty"`
	Evidence  string       `json:"evidence,omitempty"` // a directory, relative to the run's
}

// Restart counts the restarts of one container during a test.
type Restart struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	Count     int    `json:"count"`
	Reason    string `json:"reason,omitempty"` // how it last ended, such as "Error, exit code 1"
}

// EventKind says what an [Event] marks.
type EventKind string

// The kinds of event.
const (
	EventDeploy    EventKind = "deploy"
	EventInject    EventKind = "inject"
	EventUpdate    EventKind = "update"
	EventRemove    EventKind = "remove"
	EventKill      EventKind = "kill"
	EventPowerLoss EventKind = "power"
	EventRestart   EventKind = "restart"
	EventScale     EventKind = "scale"
	EventDelete    EventKind = "delete"
	EventStep      EventKind = "step"
	EventWarning   EventKind = "warning"
)

// Event is one moment in a test's timeline.
type Event struct {
	At   time.Time `json:"at"`
	Kind EventKind `json:"kind"`
	Text string    `json:"text"`
}

// Fault is what one injected fault did.
type Fault struct {
	Name    string    `json:"name"`
	Spec    string    `json:"spec"` // the fault in words
	Target  string    `json:"target"`
	MayMiss bool      `json:"mayMiss,omitempty"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Claims  []Claim   `json:"claims,omitempty"`
	Losses  []Loss    `json:"losses,omitempty"` // what its power cuts took
	Felt    []Felt    `json:"felt,omitempty"`   // for a disturbance that is not of a disk
}

// Felt is how much of a disturbance one pod or node has felt.
type Felt struct {
	By    string `json:"by"` // such as "pod db-0"
	Count int64  `json:"count"`
	Unit  string `json:"unit"` // such as "packets"
}

// Claim is a fault's share on one volume of one node.
type Claim struct {
	Name  string  `json:"name"`
	Node  string  `json:"node"`
	Cache string  `json:"cache"` // direct or page
	Calls []Calls `json:"calls,omitempty"`
}

// Calls counts the calls of one operation on one path.
type Calls struct {
	Op      string  `json:"op"`
	Path    string  `json:"path"`
	Matched int64   `json:"matched"`
	Hits    int64   `json:"hits"`
	Delay   Latency `json:"delay,omitzero"` // really added
}

// Latency summarises a distribution of durations.
type Latency struct {
	P50 time.Duration `json:"p50Ns"`
	P99 time.Duration `json:"p99Ns"`
	Max time.Duration `json:"maxNs"`
}

// Load is what one client load saw.
type Load struct {
	Name          string        `json:"name"`
	Requests      int64         `json:"requests"`
	Errors        int64         `json:"errors"`
	Latency       Latency       `json:"latency"`
	LongestOutage time.Duration `json:"longestOutageNs"`
	Recovery      time.Duration `json:"recoveryNs"` // the longest time from a fault's removal or a kill to the next success
	Acknowledged  int64         `json:"acknowledged"`
	ReadBack      bool          `json:"readBack"` // whether acknowledged writes were read back
	Lost          int64         `json:"lost"`
	LostKeys      []string      `json:"lostKeys,omitempty"` // the first few
	History       *History      `json:"history,omitempty"`
	Windows       []Window      `json:"windows,omitempty"` // in order of starting
	Series        []Sample      `json:"series,omitempty"`
}

// Sample is one interval of a load.
type Sample struct {
	At       time.Time     `json:"at"`
	Width    time.Duration `json:"widthNs"`
	Requests int64         `json:"requests"`
	Errors   int64         `json:"errors"`
	Latency  Latency       `json:"latency"`
}

// Sweep is one scenario's outcome at each value of a variable.
type Sweep struct {
	Variable string       `json:"variable"`
	Points   []SweepPoint `json:"points"`
}

// SweepPoint is a sweep's outcome at one value.
type SweepPoint struct {
	Value    string   `json:"value"`
	Requests int64    `json:"requests"`
	Errors   int64    `json:"errors"`
	Latency  Latency  `json:"latency"`
	Missed   []string `json:"missed,omitempty"` // the expectations that broke
}

// Stage is one timed part of a teardown.
type Stage struct {
	Name   string        `json:"name"`
	Start  time.Time     `json:"start"`
	Took   time.Duration `json:"tookNs"`
	Budget time.Duration `json:"budgetNs"`
}
