package step

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/format/chaos"
	"github.com/treacle-test/treacle/internal/format/chaos/aim"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
	"github.com/treacle-test/treacle/internal/selection"
)

// Pods chooses pods.
type Pods struct {
	StatefulSet string             `yaml:"statefulSet" doc:"The pods of this StatefulSet."`
	OwnedBy     *Object            `yaml:"ownedBy" doc:"The pods that this object owns, such as cluster/main, without those of its Jobs."`
	Ordinal     *uint16            `yaml:"ordinal" doc:"Only the member of the StatefulSet or owner whose name ends in this number."`
	Selector    Labels             `yaml:"selector" doc:"The pods with these labels: a map, or text such as app=store,tier!=cache."`
	Pod         string             `yaml:"pod" doc:"The pod of this name."`
	SameAs      string             `yaml:"sameAs" doc:"The pods that this earlier fault was put on."`
	Where       *selection.Command `yaml:"where" doc:"Only the pods in which this command succeeds: how to find a leader."`
	Pick        selection.Pick     `yaml:"pick" doc:"How many of the matches, drawn from the seed: one, all (the default), a number or a percentage."`
	Container   string             `yaml:"container" doc:"The container for commands and paths. The default is the first."`

	key      string      // what a pick depends on, beside the seed
	imported *chaos.Step // chooses in place of the fields above, in a step that was compiled from it
}

// Validate checks that the pods are chosen in one way.
func (p Pods) Validate() error { return p.checkWith(nil) }

// checkWith takes the other ways to choose that the caller has.
func (p Pods) checkWith(others map[string]bool) error {
	ways := map[string]bool{"statefulSet": p.StatefulSet != "", "ownedBy": p.OwnedBy != nil, "selector": len(p.Selector) > 0, "pod": p.Pod != "", "sameAs": p.SameAs != ""}
	maps.Copy(ways, others)
	return errors.Join(
		exactlyOne("a target", ways),
		when(p.Ordinal != nil && p.StatefulSet == "" && p.OwnedBy == nil, "ordinal: it needs statefulSet or ownedBy"),
		p.Selector.check(),
	)
}

func (p Pods) String() string {
	var text string
	switch {
	case p.OwnedBy != nil && p.Ordinal != nil:
		text = fmt.Sprintf("pod number %d of %v", *p.Ordinal, p.OwnedBy)
	case p.OwnedBy != nil:
		text = fmt.Sprintf("%v pods of %v", p.Pick, p.OwnedBy)
	case p.Ordinal != nil:
		text = fmt.Sprintf("pod %s-%d", p.StatefulSet, *p.Ordinal)
	case p.Pod != "":
		text = "pod " + p.Pod
	case p.StatefulSet != "":
		text = fmt.Sprintf("%v pods of StatefulSet %s", p.Pick, p.StatefulSet)
	case p.SameAs != "":
		text = fmt.Sprintf("%v pods that had the fault %s", p.Pick, p.SameAs)
	default:
		text = fmt.Sprintf("%v pods with %v", p.Pick, p.Selector)
	}
	if p.Where != nil {
		text += fmt.Sprintf(" in which %v", p.Where)
	}
	if p.Container != "" {
		text += ", container " + p.Container
	}
	return text
}

// fixed reports whether the pods must be known by name before a fault can be put on them.
func (p Pods) fixed() bool {
	return p.Where != nil || p.Pick != selection.Pick{} || p.Pod != "" || p.SameAs != ""
}

// target is the same choice in the framework's terms.
func (p Pods) target(r *Runner) framework.Target {
	t := r.f.Selector(p.Selector.String())
	switch {
	case p.OwnedBy != nil:
		t = r.f.OwnedBy(p.OwnedBy.String())
	case p.StatefulSet != "":
		t = r.f.StatefulSet(p.StatefulSet)
	case p.Pod != "":
		t = r.f.Pod(p.Pod)
	case p.SameAs != "":
		t = r.f.Pods(r.fault(p.SameAs).pods...)
	}
	if p.Ordinal != nil {
		t = t.Ordinal(int(*p.Ordinal))
	}
	if p.Where != nil {
		t = t.Printing(p.Where.Prints, p.Where.Command...)
	}
	return t.Container(p.Container).Pick(aim.Share(p.Pick, p.key))
}

// choose finds the pods now. There is at least one.
func (p Pods) choose(ctx context.Context, r *Runner) ([]*corev1.Pod, error) {
	if p.imported != nil {
		return chooseImported(ctx, r.f, *p.imported, p.key)
	}
	return p.target(r).Choose(ctx)
}

// A Target chooses volumes.
type Target struct {
	Pods       Pods   `yaml:",inline"`
	Claim      string `yaml:"claim" doc:"The claim of this name."`
	Volume     string `yaml:"volume" doc:"Of each pod's volumes, the one of this name."`
	Path       string `yaml:"path" doc:"Of each pod's volumes, the one that holds this path in the container."`
	AllVolumes bool   `yaml:"allVolumes" doc:"Every wrapped volume of each pod. With no choice, a pod that has several is refused."`
	Future     bool   `yaml:"future" doc:"Also takes the pods and claims that appear later."`
}

// Validate checks that the fields fit together.
func (t Target) Validate() error {
	return errors.Join(
		t.Pods.checkWith(map[string]bool{"claim": t.Claim != ""}),
		when(t.Claim != "" && (t.Pods.fixed() || t.Volume != "" || t.Path != ""), "claim: it is one volume already, so it takes no pick, where, volume or path"),
		when(t.Volume != "" && t.Path != "", "path: it and volume both choose the volume; keep one"),
		when(t.AllVolumes && t.Volume+t.Path+t.Claim != "", "allVolumes: claim, volume and path each choose one volume; keep one of them"),
		when(t.Path != "" && !path.IsAbs(t.Path), "path: a target's path is absolute, as the container sees it; a glob of files goes beside target, not in it"),
		when(t.Future && t.Pods.fixed(), "future: pick, where, pod and sameAs choose among the pods that are there now; use statefulSet, ownedBy, selector or claim alone"),
	)
}

func (t Target) String() string {
	text := t.Pods.String()
	switch {
	case t.Claim != "":
		text = "claim " + t.Claim
	case t.AllVolumes:
		text = "every volume of " + text
	case t.Volume != "":
		text = fmt.Sprintf("volume %s of %s", t.Volume, text)
	case t.Path != "":
		text = fmt.Sprintf("the volume at %s of %s", t.Path, text)
	}
	if t.Future {
		text += ", now and later"
	}
	return text
}

// resolve gives the framework's targets, and their pods where those can be known.
func (t Target) resolve(ctx context.Context, r *Runner) (targets []framework.Target, pods []*corev1.Pod, err error) {
	target := t.Pods.target(r)
	if t.Claim != "" {
		target = r.f.Claim(t.Claim)
	} else if !t.Future {
		if pods, err = t.Pods.choose(ctx, r); err != nil {
			return nil, nil, err
		}
	}
	switch {
	case t.Pods.imported != nil:
		return aim.Targets(r.f, *t.Pods.imported, pods), pods, nil
	case t.Pods.fixed():
		target = r.f.Pods(pods...)
	case t.Future:
		target = target.Future()
	}
	if t.AllVolumes {
		target = target.AllVolumes()
	}
	return []framework.Target{target.Container(t.Pods.Container).Volume(t.Volume).Path(t.Path)}, pods, nil
}

// Labels is a label selector. Written as text, it is kept whole under the key "".
type Labels map[string]string

// UnmarshalText reads kubectl's syntax.
func (l *Labels) UnmarshalText(text []byte) error {
	if strings.TrimSpace(string(text)) == "" {
		return errors.New("it is empty; name a label, such as app=store")
	}
	*l = Labels{"": string(text)}
	return nil
}

// Written is the selector in the form in which it was read.
func (l Labels) Written() any {
	if text, whole := l[""]; whole && len(l) == 1 {
		return text
	}
	return map[string]string(l)
}

// String is the selector in kubectl's syntax.
func (l Labels) String() string {
	if text, whole := l[""]; whole && len(l) == 1 {
		return text
	}
	return selection.Pairs(l)
}

func (l Labels) check() error {
	_, err := labels.Parse(l.String())
	if _, whole := l[""]; !whole && err == nil {
		_, err = labels.ValidatedSelectorFromSet(labels.Set(l))
	}
	if err != nil {
		return fmt.Errorf("selector: %s is not a label selector such as app=store: %.200s", yamlfile.Quote(l.String()), err.Error())
	}
	return nil
}
