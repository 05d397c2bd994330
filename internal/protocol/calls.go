package protocol

import (
	"context"
	"encoding/json"
	"io"

	"github.com/treacle-test/treacle/internal/protocol/residue"
)

// A Call is one method of a fixture's helper, with the types of its question and its answer.
type Call[Q, A any] struct{ Method string }

// The calls. Each is described at the method of the same name of the helper's Server.
var (
	Greet    = Call[None, Hello]{"Greet"}
	Mark     = Call[string, None]{"Mark"}
	Unmark   = Call[None, None]{"Unmark"}
	Next     = Call[None, Start]{"Next"}
	Decide   = Call[Decision, None]{"Decide"}
	Put      = Call[Rule, None]{"Put"}
	Renew    = Call[Rule, []Count]{"Renew"}
	Release  = Call[string, None]{"Release"}
	Counts   = Call[string, []Count]{"Counts"}
	Remove   = Call[string, []Count]{"Remove"}
	Attach   = Call[Attachment, Attached]{"Attach"}
	Detach   = Call[string, []Draining]{"Detach"}
	Failures = Call[None, []string]{"Failures"}

	Arm      = Call[Arming, None]{"Arm"}
	Disarm   = Call[None, None]{"Disarm"}
	Sync     = Call[[]string, None]{"Sync"}
	Strike   = Call[Outage, None]{"Strike"}
	Cuts     = Call[int, []Cut]{"Cuts"}
	AwaitCut = Call[int, None]{"AwaitCut"}

	Hold    = Call[Grip, None]{"Hold"}
	Isolate = Call[string, None]{"Isolate"}
	Cordon  = Call[string, None]{"Cordon"}
	Feel    = Call[string, Felt]{"Feel"}
	Ungrip  = Call[string, Felt]{"Ungrip"}
)

// A Verb is a question that a fresh process answers on a node, in JSON. It needs no fixture's helper.
type Verb[Q, A any] struct{ Name string }

// The verbs.
var (
	Scan    = Verb[residue.Request, residue.Result]{"scan"}
	Repair  = Verb[[]residue.Trace, []residue.Outcome]{"repair"}
	Resolve = Verb[Lookup, string]{"resolve"}
	Kill    = Verb[[]string, None]{"kill"} // takes the IDs of containers
	Probe   = Verb[None, Probed]{"probe"}
)

// Answer reads one question from in, and writes its answer to out.
func (Verb[Q, A]) Answer(in io.Reader, out io.Writer, do func(context.Context, Q) (A, error)) error {
	var question Q
	if err := json.NewDecoder(in).Decode(&question); err != nil {
		return err
	}
	reply, err := do(context.Background(), question)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(reply)
}
