// Package step holds the steps of a scenario. Each kind is one type, in one file, that reads, checks, describes,
// writes and runs it, and one line in [Kinds]. A step runs by calling the framework, so Go can do all that it does.
package step

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// The defaults of steps' times.
const (
	defaultWithin   = 2 * time.Minute
	defaultChaosFor = 30 * time.Second
)

// An Action is what one kind of step does. Its yaml tags say how it is read and written, and its String says it
// on one line. It may also have a Validate for what can be checked alone, and implement the interfaces below.
type Action interface {
	fmt.Stringer
	run(ctx context.Context, r turn) error
}

type (
	// A checker depends on the steps before it, or the later ones on it. sound says that n was read without error.
	checker interface {
		check(q sequence, n *yamlfile.Node, sound bool)
	}
	// An aimed action has pods, which it may draw.
	aimed interface{ pods() *Pods }
	// A lengthy action needs several lines in a plan.
	lengthy interface{ lines() []string }
)

// A Kind is one verb of the format.
type Kind struct {
	Verb string
	Type reflect.Type // a pointer to it is an Action
	Doc  string
}

func kind[T any, _ interface {
	*T
	Action
}](verb, doc string) Kind {
	return Kind{Verb: verb, Type: reflect.TypeFor[T](), Doc: doc}
}

// Kinds lists every kind of step. The reader, the writer and the schema all come from it.
func Kinds() []Kind {
	return []Kind{
		kind[Inject]("inject", "Puts a fault on volumes."),
		kind[Update]("update", "Changes some fields of a fault while it runs."),
		kind[Release]("release", "Lets the calls that this fault holds go on."),
		kind[Remove]("remove", "Removes the fault of this name."),
		kind[Observe]("observe", "Lets time pass, and judges what happened in it."),
		kind[Apply]("apply", "Applies manifests, and does not wait for them."),
		kind[Upgrade]("upgrade", "Upgrades a Helm release that is under deploy, and waits until it is ready."),
		kind[Patch]("patch", "Patches an object."),
		kind[Wait]("wait", "Waits for one condition."),
		kind[Kill]("kill", "Crashes pods with SIGKILL, and deletes them."),
		kind[KillContainer]("killContainer", "Crashes one container of each pod, and keeps the pods."),
		kind[Network]("network", "Drops, delays or damages the packets between pods."),
		kind[Pause]("pause", "Stops the processes of pods until it is removed."),
		kind[Down]("down", "Kills the processes of pods, and keeps them down until it is removed."),
		kind[Stress]("stress", "Takes processor time and memory inside containers' own limits."),
		kind[Isolate]("isolate", "Cuts the nodes of pods off the network. It needs kind."),
		kind[Drain]("drain", "Cordons the nodes of pods, and evicts the test's pods from them. It needs kind."),
		kind[PowerLoss]("powerLoss", "Cuts the power of pods at one instant, so that their volumes lose what was never synced."),
		kind[Sync]("sync", "Makes durable all that pods have written, so that a later power loss keeps it."),
		kind[MayStayDown]("mayStayDown", "Lets these pods be down when the test ends. Any other that has been ready must be ready again."),
		kind[Scale]("scale", "Scales a StatefulSet or a custom resource, and waits for that many ready pods."),
		kind[Exec]("exec", "Runs a command in pods."),
		kind[Finish]("finish", "Stops the load of this name and reads its writes back, as before deleting its workload."),
		kind[Delete]("delete", "Deletes objects, and waits until they and their volumes are gone."),
		kind[Expect]("expect", "Checks the claims."),
		kind[Chaos]("chaos", "Runs a Chaos Mesh or ChaosBlade file to its end."),
		kind[Parallel]("parallel", "Runs branches at the same time. Each is a step or a list of steps."),
	}
}

// A Step is an action, and the place where it was written.
type Step struct {
	At     yamlfile.Position
	Action Action
}

// Written is the step as a file has it.
func (s Step) Written() any {
	kinds := Kinds()
	i := slices.IndexFunc(kinds, func(k Kind) bool { return reflect.PointerTo(k.Type) == reflect.TypeOf(s.Action) })
	return map[string]Action{kinds[i].Verb: s.Action}
}

// Each yields the steps whose actions are a T, in the order of the file and with those of parallel branches.
func Each[T any](steps []Step) iter.Seq2[Step, T] {
	return func(yield func(Step, T) bool) { each(steps, yield) }
}

func each[T any](steps []Step, yield func(Step, T) bool) bool {
	for _, s := range steps {
		if action, is := s.Action.(T); is && !yield(s, action) {
			return false
		}
		if branches, is := s.Action.(*Parallel); is && !each(slices.Concat(*branches...), yield) {
			return false
		}
	}
	return true
}

// Lines says what the steps will do.
func Lines(steps []Step) (lines []string) {
	for _, s := range steps {
		if long, is := s.Action.(lengthy); is {
			lines = append(lines, long.lines()...)
		} else {
			lines = append(lines, s.Action.String())
		}
	}
	return lines
}

func budget(within time.Duration) time.Duration { return cmp.Or(within, defaultWithin) }
