package step

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/kube"
)

// Wait waits for one condition.
type Wait struct {
	Ready     *Pods         `yaml:"ready" doc:"Until these pods are there, up to date and ready; for a StatefulSet or an owner, all its replicas."`
	Held      string        `yaml:"held" doc:"Until this fault holds a call."`
	Hit       string        `yaml:"hit" doc:"Until this fault has fired in every pod that it was put on."`
	Recovered bool          `yaml:"recovered" doc:"Until every load has had a second with no error."`
	Gone      *Object       `yaml:"gone" doc:"Until this object, which the test must have seen, does not exist."`
	Object    *Object       `yaml:"object" doc:"Until this object has condition, or its field equals a value."`
	Condition string        `yaml:"condition" doc:"A type in status.conditions, such as Ready or Ready=False."`
	Field     string        `yaml:"field" doc:"A JSONPath, such as .status.phase."`
	Equals    *string       `yaml:"equals" doc:"What field must be."`
	Within    time.Duration `yaml:"within" zero:"a wait needs some time" doc:"The budget: 2m."`
}

// Validate checks that there is one condition.
func (w *Wait) Validate() error {
	errs := []error{
		exactlyOne("wait", map[string]bool{"ready": w.Ready != nil, "held": w.Held != "", "hit": w.Hit != "", "recovered": w.Recovered, "gone": w.Gone != nil, "object": w.Object != nil}),
		when(w.Object == nil && w.Condition+w.Field != "", "condition and field need object"),
		when((w.Field != "") != (w.Equals != nil), "field and equals go together"),
	}
	if w.Object != nil {
		errs = append(errs, exactlyOne("a wait for an object", map[string]bool{"condition": w.Condition != "", "field": w.Field != ""}))
	}
	if w.Field != "" {
		_, err := kube.FieldPath(w.Field)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (w *Wait) check(q sequence, n *yamlfile.Node, _ bool) {
	q.target(n.Get("ready"))
	q.holding(n.Get("held"))
	q.fault(n.Get("hit"), true)
	if w.Recovered && len(q.running()) == 0 {
		n.Errorf("recovered is about a load, and none is running; add load")
	}
}

func (w *Wait) pods() *Pods { return w.Ready }

func (w *Wait) String() string {
	return fmt.Sprintf("wait up to %v for %s", budget(w.Within), w.goal())
}

// goal is what is waited for.
func (w *Wait) goal() string {
	switch {
	case w.Ready != nil:
		return fmt.Sprintf("%v to be ready", w.Ready)
	case w.Held != "":
		return w.Held + " to hold a call"
	case w.Hit != "":
		return w.Hit + " to fire"
	case w.Gone != nil:
		return fmt.Sprintf("%v to be gone", w.Gone)
	case w.Condition != "":
		return fmt.Sprintf("%v to have the condition %s", w.Object, w.Condition)
	case w.Field != "":
		return fmt.Sprintf("%s of %v to be %q", w.Field, w.Object, *w.Equals)
	}
	return "a second in which no request fails"
}

func (w *Wait) run(ctx context.Context, r turn) error {
	r.note(w)
	within := budget(w.Within)
	switch {
	case w.Ready != nil:
		return w.Ready.target(r.Runner).WaitReady(ctx, within)
	case w.Held != "":
		return r.injection(w.Held).WaitHeld(ctx, within)
	case w.Hit != "":
		return r.fault(w.Hit).all()[0].WaitHit(ctx, within)
	case w.Gone != nil:
		return r.f.WaitGone(ctx, w.Gone.String(), within)
	case w.Condition != "":
		return r.f.WaitFor(ctx, w.Object.String(), w.Condition, within)
	case w.Field != "":
		return r.f.WaitField(ctx, w.Object.String(), w.Field, *w.Equals, within)
	}
	return r.f.WaitServed(ctx, within)
}
