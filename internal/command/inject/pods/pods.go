// Package pods is `treacle inject FILE`: it attaches the faults of a Chaos Mesh or ChaosBlade file to
// pods that are already running, and deletes nothing of theirs.
package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/command/inject"
	"github.com/treacle-test/treacle/internal/format/chaos"
	"github.com/treacle-test/treacle/internal/format/chaos/aim"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/selection"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Experiment is a file, and the cluster to inject it into.
type Experiment struct {
	File      string
	Provider  framework.Provider
	Namespace string        // for an object that names none
	For       time.Duration // replaces the file's durations
	MayMiss   bool
	Seed      int64
	Out       string // for the reports; none are kept if it is empty
}

// choice is one of the file's injections, and the pods drawn for it.
type choice struct {
	chaos.Step
	pods []*corev1.Pod
}

// Run injects, waits for the file's durations or the end of ctx, removes and audits. It says all on out.
func (e Experiment) Run(ctx context.Context, out io.Writer) report.Verdict {
	var o inject.Outcome
	out = parallel.NewGate(out) // The fixture's goroutines write to it too.
	if err := e.run(ctx, out, &o); err != nil {
		o.Add(verdict.Of(err), err)
	}
	return o.Conclude(out)
}

func (e Experiment) run(ctx context.Context, out io.Writer, o *inject.Outcome) (err error) {
	file, warnings, err := chaos.Load(e.File)
	if err != nil {
		return verdict.With(report.Refused, err)
	}
	if !file.Plain() || len(file.Injections()) == 0 {
		return verdict.Refuse("%s has steps in order, pauses or kills; inject takes only faults that start together, so use `treacle run`", e.File)
	}
	for _, warning := range warnings {
		fmt.Fprintln(out, warning)
	}
	if e.Out == "" {
		if e.Out, err = os.MkdirTemp("", "treacle-inject-"); err != nil {
			return err
		}
		defer os.RemoveAll(e.Out)
	}
	cluster, err := framework.Start(ctx, "inject", e.Provider, framework.Attach(), framework.Out(e.Out), framework.Progress(out), framework.Seed(e.Seed))
	if err != nil {
		return err
	}
	defer func() {
		_, closeErr := cluster.Close(ctx)
		err = cmp.Or(err, closeErr)
	}()
	options, err := e.options(ctx, cluster, file.Injections())
	if err != nil {
		return err
	}
	f, err := cluster.NewFixture(ctx, e.File, options...)
	if err != nil {
		return err
	}
	counts, err := e.hold(ctx, out, f, file.Injections())
	if err != nil {
		f.Fail(err)
	}
	result := f.Teardown(ctx)
	_ = f.Close(ctx) // its problems are in the record
	inject.Summarise(out, counts)
	record := f.Record()
	o.Problems = record.Problems
	o.Unchecked = record.Unchecked
	o.Restarts = record.Restarts
	if result.Problems = nil; len(result.Findings) > 0 { // the problems come with the verdict
		fmt.Fprintln(out, result)
	}
	return nil
}

// options opens those of the file's namespaces that exist, and every kind of volume that a volumePath can name.
func (e Experiment) options(ctx context.Context, cluster *framework.Cluster, steps []chaos.Step) ([]framework.Option, error) {
	client, err := kubernetes.NewForConfig(cluster.Config())
	if err != nil {
		return nil, err
	}
	var all []framework.Option
	for _, step := range steps {
		for _, named := range step.Inject.Pods.Namespaces() {
			// Visiting reports any other error.
			if _, err := client.CoreV1().Namespaces().Get(ctx, e.namespace(named)[0], metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				all = append(all, framework.Visit(e.namespace(named)...))
			}
		}
		if step.Inject.VolumePath != "" {
			all = append(all, framework.WrapVolumes(func(pod *corev1.Pod, _ corev1.Volume) bool { return e.mayChoose(step.Inject.Pods, pod) }))
		}
	}
	return all, nil
}

// mayChoose judges a pod by its namespace, name and labels. It keeps another injection, which names no
// volume, off the emptyDir and hostPath volumes of pods that this selector is not about.
func (e Experiment) mayChoose(s selection.Selector, pod *corev1.Pod) bool {
	wanted, err := labels.Parse(s.Labels)
	return err == nil && wanted.Matches(labels.Set(pod.Labels)) && slices.ContainsFunc(s.Namespaces(), func(named string) bool {
		return e.namespace(named)[0] == pod.Namespace && selection.Selector{Names: s.Names}.Admits(named, selection.Pod{Name: pod.Name})
	})
}

// namespace is where the pods are looked for that a selector puts in the namespace of this name.
func (e Experiment) namespace(named string) []string { return []string{cmp.Or(named, e.Namespace)} }

// choose finds the pods of every injection before the first is made.
func (e Experiment) choose(ctx context.Context, f *framework.Fixture, steps []chaos.Step) ([]choice, error) {
	var choices []choice
	keys := selection.Keys{}
	for _, step := range steps {
		matches, err := aim.Pods(ctx, f, step.Inject.Pods, e.namespace)
		if err != nil {
			return nil, err
		}
		matches = matches.Where(func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		c := choice{Step: step}
		if c.pods, err = aim.Draw(ctx, f, step, matches, keys.Next(step.Lines("")[0])); err != nil {
			return nil, err
		}
		if len(c.pods) == 0 {
			return nil, verdict.Refuse("%v: no running pod is chosen by %s; an object that names no namespace is looked for in %s (--namespace)",
				step.Position, step.Inject.Pods, e.Namespace)
		}
		c.Lasts = cmp.Or(e.For, step.Lasts)
		choices = append(choices, c)
	}
	return choices, nil
}

type running struct {
	*framework.Injection
	fault faults.Fault
	end   time.Time // zero if it has none
}

// hold injects, and shows the hits until the longest fault is over. It returns the last counts.
func (e Experiment) hold(ctx context.Context, out io.Writer, f *framework.Fixture, steps []chaos.Step) ([]inject.Count, error) {
	choices, err := e.choose(ctx, f, steps)
	if err != nil {
		return nil, err
	}
	var all []running
	var lengths []time.Duration
	for _, c := range choices {
		fault := c.Inject.Fault
		fault.MayMiss = fault.MayMiss || e.MayMiss
		for _, target := range aim.Targets(f, c.Step, c.pods) {
			injection, err := f.Inject(ctx, target, fault)
			if err != nil {
				return nil, fmt.Errorf("%v: %w", c.Position, err)
			}
			r := running{Injection: injection, fault: fault}
			if c.Lasts > 0 {
				r.end = time.Now().Add(c.Lasts)
			}
			all = append(all, r)
		}
		lengths = append(lengths, c.Lasts)
	}
	// Ctrl-C ends the watch, and must not fail a call that is under way.
	steady := context.WithoutCancel(ctx)
	err = inject.Watch(ctx, out, inject.Longest(lengths), func() ([]inject.Count, error) {
		if problems := f.Record().Problems; len(problems) > 0 {
			return nil, errRecorded
		}
		return count(steady, all, time.Now())
	})
	if errors.Is(err, errRecorded) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return count(steady, all, time.Time{})
}

var errRecorded = errors.New("the fixture has recorded a problem")

// count removes the faults that have ended by now (all, if that is zero), and sums each over its volumes.
func count(ctx context.Context, all []running, now time.Time) ([]inject.Count, error) {
	counts := make([]inject.Count, len(all))
	for i := range all {
		r := &all[i]
		if now.IsZero() || !r.end.IsZero() && now.After(r.end) {
			r.end = time.Time{}
			_ = r.Remove(ctx) // teardown repeats it, and records what is still wrong
		}
		volumes, err := r.Stats(ctx)
		if err != nil {
			return nil, err
		}
		sum := &counts[i].Stats
		for _, v := range volumes {
			sum.Hits, sum.Matched = sum.Hits+v.Hits, sum.Matched+v.Matched
		}
		if counts[i].Fault = r.fault; len(volumes) > 0 { // medians do not add: this is the busiest volume's
			sum.Delay = slices.MaxFunc(volumes, func(a, b framework.VolumeStats) int { return cmp.Compare(a.Hits, b.Hits) }).Delay
		}
	}
	return counts, nil
}
