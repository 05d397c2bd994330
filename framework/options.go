package framework

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework/internal/injector"
	"github.com/treacle-test/treacle/framework/internal/record"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Option changes a fixture. Given to [Start], it is the default for every fixture of the cluster.
type Option func(*settings)

type settings struct {
	out          string
	record       record.Config
	ready        time.Duration
	budgets      cleanup.Budgets
	cache        faults.Cache
	power        *faults.PowerModel
	alone        bool
	reuseSetup   bool
	attach       bool
	adopt, visit []string
	volumes      injector.Volumes
	locate       func(*corev1.PersistentVolume) (node, dir string)
	endWithTest  func() bool
}

func defaults() settings {
	return settings{
		out: cmp.Or(os.Getenv("TREACLE_OUT"), "artifacts"), record: record.Config{Progress: io.Discard}, ready: 3 * time.Minute,
		reuseSetup: os.Getenv("TREACLE_REUSE_SETUP") == "1",
		budgets: cleanup.Budgets{
			Faults: 10 * time.Second, Experiments: 30 * time.Second, Recover: 2 * time.Minute, Look: 30 * time.Second,
			Delete: time.Minute, Helpers: 10 * time.Second, Force: 30 * time.Second,
		},
	}
}

// with returns a changed copy. No option alters a slice in place.
func (s settings) with(options []Option) (settings, error) {
	for _, option := range options {
		option(&s)
	}
	errs := []error{s.cache.UnmarshalText([]byte(s.cache))}
	b := s.budgets
	if least := min(s.ready, b.Faults, b.Experiments, b.Recover, b.Look, b.Delete, b.Helpers, b.Force); least < time.Millisecond {
		errs = append(errs, fmt.Errorf("a budget of %s is too short; write it with its unit, such as 30*time.Second", least))
	}
	if s.attach && s.cache == faults.Page {
		errs = append(errs, errors.New("attaching needs the direct cache mode, since the workload keeps some real files; leave Cache unset"))
	}
	if s.power != nil {
		errs = append(errs, s.power.Validate())
	}
	for _, rule := range s.record.Ignore {
		errs = append(errs, rule.Validate())
	}
	for _, pattern := range s.volumes.Skip {
		if _, err := path.Match(pattern, ""); err != nil {
			errs = append(errs, fmt.Errorf("SkipClaims %q: %w", pattern, err))
		}
	}
	for _, prefix := range s.volumes.HostPaths {
		if !path.IsAbs(prefix) {
			errs = append(errs, fmt.Errorf("WrapHostPaths %q: the path must be absolute", prefix))
		}
	}
	return s, verdict.With(report.Refused, errors.Join(errs...))
}

// Out sets the directory for records, reports and evidence. The default is TREACLE_OUT, or else
// ./artifacts. It applies to [Start] only.
func Out(dir string) Option { return func(s *settings) { s.out = dir } }

// ReuseSetup leaves what the suite deploys installed, if the cluster is a kind cluster that stays. A later run with this
// option uses it again, unless it or a loaded image has changed. TREACLE_REUSE_SETUP=1 does the same. It applies to [Start] only.
func ReuseSetup() Option { return func(s *settings) { s.reuseSetup = true } }

// Progress writes a line to w for each step: starting the cluster, and each event of a fixture.
func Progress(w io.Writer) Option { return func(s *settings) { s.record.Progress = w } }

// Seed sets the seed of the faults' draws. The same seed and order of calls give the same draws.
func Seed(seed int64) Option { return func(s *settings) { s.record.Seed = seed } }

// Rerun sets the command that the report offers for running the test again.
func Rerun(words ...string) Option { return func(s *settings) { s.record.Rerun = words } }

// Draft keeps a fixture's records out of the reports. It is for a test that makes many attempts, and then gives
// [Cluster.Save] the [Fixture.Record] that matters.
func Draft() Option { return func(s *settings) { s.record.Draft = true } }

// ReadyWithin sets the budget for a deployment to become ready, and for each command in a pod or on a
// node. The default is 3 minutes.
func ReadyWithin(budget time.Duration) Option { return func(s *settings) { s.ready = budget } }

// Budgets sets the budgets of teardown. A zero field keeps the value that it had.
func Budgets(budgets cleanup.Budgets) Option {
	return func(s *settings) {
		s.budgets = cleanup.Budgets{
			Faults:      cmp.Or(budgets.Faults, s.budgets.Faults),
			Experiments: cmp.Or(budgets.Experiments, s.budgets.Experiments),
			Recover:     cmp.Or(budgets.Recover, s.budgets.Recover),
			Look:        cmp.Or(budgets.Look, s.budgets.Look),
			Delete:      cmp.Or(budgets.Delete, s.budgets.Delete),
			Helpers:     cmp.Or(budgets.Helpers, s.budgets.Helpers),
			Force:       cmp.Or(budgets.Force, s.budgets.Force),
		}
	}
}

// Ignore adds rules for findings that do not count. A look that failed cannot be ignored.
func Ignore(rules ...cleanup.Rule) Option {
	return func(s *settings) { s.record.Ignore = slices.Concat(s.record.Ignore, rules) }
}

// Cache sets the cache mode of wrapped volumes. By default it is [faults.Page].
func Cache(mode faults.Cache) Option { return func(s *settings) { s.cache = mode } }

// Adopt gives the fixture more namespaces, each made if it is missing. Their new containers are wrapped,
// and whatever appears in them during the test is deleted at teardown, whoever made it. Another fixture
// that wants one waits, for up to 10 minutes.
func Adopt(namespaces ...string) Option {
	return func(s *settings) { s.adopt = slices.Concat(s.adopt, namespaces) }
}

// SkipClaims leaves claims unwrapped. A pattern, as for [path.Match], is tried on the claim's name and on
// the name of the pod's volume.
func SkipClaims(patterns ...string) Option {
	return func(s *settings) { s.volumes.Skip = slices.Concat(s.volumes.Skip, patterns) }
}

// WrapEmptyDirs also wraps the emptyDir volumes of these names.
func WrapEmptyDirs(names ...string) Option {
	return func(s *settings) { s.volumes.EmptyDirs = slices.Concat(s.volumes.EmptyDirs, names) }
}

// WrapHostPaths also wraps the hostPath volumes at or below these directories. With [Adopt] and a
// [Target.Future], this puts a provisioner's own pods on a slow disk. If such a pod changes a file that a
// workload has open in the page cache, the test is broken; [faults.Direct] allows that.
func WrapHostPaths(dirs ...string) Option {
	return func(s *settings) { s.volumes.HostPaths = slices.Concat(s.volumes.HostPaths, dirs) }
}

// WrapVolumes also wraps the emptyDir volumes and hostPath directories that choose accepts, unless [SkipClaims]
// names them. It may be called from any goroutine, and should always give the same answer for one pod.
func WrapVolumes(choose func(pod *corev1.Pod, volume corev1.Volume) bool) Option {
	return func(s *settings) { s.volumes.Chosen = append(slices.Clip(s.volumes.Chosen), choose) }
}

// LocateVolumes says where a volume that is neither local nor hostPath keeps its files, so that teardown
// can check that they go. An empty node means every node; an empty dir leaves the volume unchecked.
func LocateVolumes(locate func(volume *corev1.PersistentVolume) (node, dir string)) Option {
	return func(s *settings) { s.locate = locate }
}

// Attach has the fixture wrap nothing. Each fault is attached to containers that are already running,
// and its removal gives them their real volumes back. Given to [Start], it also leaves the nodes'
// runtime alone. On a cluster that cannot be wrapped, this is the only mode.
//
// Attaching pauses the workload briefly, reaches a restarted container only after it has started, and
// cannot cover every file; what it missed stands beside the verdict. See docs/attach.md.
func Attach() Option { return func(s *settings) { s.attach = true } }

// Visit lets the fixture's targets find pods in namespaces that are someone else's, and implies [Attach].
// Teardown deletes nothing there, and looks for residue only in the pods that a fault was attached to.
func Visit(namespaces ...string) Option {
	return func(s *settings) {
		s.attach = true
		s.visit = slices.Concat(s.visit, namespaces)
	}
}

// EndWithTest is for a fixture that spans several tests. It asks ends whenever a load or a guard starts. If
// the answer is true, [Fixture.Check] ends it and judges it as part of that test. Otherwise it lasts until teardown.
func EndWithTest(ends func() bool) Option { return func(s *settings) { s.endWithTest = ends } }

func (s settings) endsWithTest() bool { return s.endWithTest != nil && s.endWithTest() }
