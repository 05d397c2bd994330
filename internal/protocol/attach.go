package protocol

// Attachment asks that a running container's mount of a volume be attached for as long as a fault lasts.
type Attachment struct {
	Rule        Rule
	Late        bool // the fault is already on elsewhere, so put it here too
	ContainerID string
	Label       string  // the container, for people
	Places      []Place // tried in order, until one is not refused
}

// Place is a directory of a container, and where that is on its volume.
type Place struct {
	Dir     string
	SubPath string
}

// Attached answers an [Attachment].
type Attached struct {
	Dir       string // empty if the container has ended or was attached already, or after a refusal
	Refusals  []string
	Uncovered []string
}

// Probed says whether a node has what attaching needs.
type Probed struct {
	Obstacle string // empty if it has
}

// Draining is an attachment that the workload still uses after its last fault has gone.
type Draining struct {
	Label string
	Why   string
}
