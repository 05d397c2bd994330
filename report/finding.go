package report

// Finding is something that a test left behind, or a place that could not be checked.
type Finding struct {
	Kind      string   `json:"kind"`            // process, thread, mount, directory, pod, claim, volume, object or unchecked
	Name      string   `json:"name,omitempty"`  // of an object or a process
	Owner     string   `json:"owner,omitempty"` // who left it: toda, chaosblade or treacle
	Node      string   `json:"node,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	Pod       string   `json:"pod,omitempty"`
	Container string   `json:"container,omitempty"`
	Path      string   `json:"path,omitempty"`
	HoldsData bool     `json:"holdsData,omitempty"`
	Detail    string   `json:"detail,omitempty"`   // its state, and why it is still there
	Evidence  []string `json:"evidence,omitempty"` // raw lines: a command line, a mount entry, last events
	Ignored   string   `json:"ignored,omitempty"`  // why it does not count against the test
}
