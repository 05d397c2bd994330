// Package scenario reads and checks scenario files, and says in words what they will do. It needs no cluster.
//
// The yaml and doc tags of its types are the format: the reader and the JSON Schema both come from them.
package scenario

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/internal/format/step"
	"github.com/treacle-test/treacle/internal/format/yamlfile"
)

// APIVersion is the version of the format.
const APIVersion = "treacle/v1"

// A Scenario is one test.
type Scenario struct {
	APIVersion  string             `yaml:"apiVersion" required:"true" enum:"treacle/v1"`
	Kind        string             `yaml:"kind" required:"true" enum:"Scenario"`
	Name        string             `yaml:"name" doc:"The test's name in reports. The default is the file's."`
	Description string             `yaml:"description" doc:"What the scenario shows."`
	Vars        map[string]string  `yaml:"vars" doc:"Values for ${NAME}, here and in the manifests. --var overrides them."`
	Images      map[string]string  `yaml:"images" doc:"Images to replace in the manifests: a name, with or without its tag, and the new reference."`
	LoadImages  []Image            `yaml:"loadImages" doc:"Images to copy from the container engine to the nodes. Pods use them whatever their imagePullPolicy."`
	Setup       []step.Deployable  `yaml:"setup" doc:"Manifests and charts that are deployed once for the whole run, such as an operator."`
	Deploy      []step.Deployable  `yaml:"deploy" doc:"The workload: files, directories, kustomizations, Helm charts or builtin:NAME."`
	Adopt       []string           `yaml:"adopt" doc:"Namespaces in which whatever appears during the test is deleted at teardown, whoever made it."`
	Wrap        Wrap               `yaml:"wrap" doc:"Which volumes can take faults. The default is every claim."`
	PowerModel  *faults.PowerModel `yaml:"powerModel" doc:"What a power loss takes. The default is what ext4 and XFS can lose."`
	Loads       []Load             `yaml:"load" doc:"Client traffic that runs through all the steps, and is read back at the end."`
	Sweep       *Sweep             `yaml:"sweep" doc:"Runs the steps once for each value of a variable, on one deployment."`
	Steps       []step.Step        `yaml:"steps" doc:"What to do, in order."`
	Cleanup     Cleanup            `yaml:"cleanup" doc:"What teardown must achieve."`

	// Values are those of Vars and of the caller: what manifests may use.
	Values map[string]string
	// Uses names the variables that the file mentions.
	Uses     []string
	Warnings yamlfile.Problems
}

// Wrap chooses the volumes that can take faults.
type Wrap struct {
	Except    []string     `yaml:"except" doc:"Names of volumes to leave unwrapped."`
	EmptyDirs []string     `yaml:"emptyDirs" doc:"Names of emptyDir volumes to wrap too."`
	HostPaths []string     `yaml:"hostPaths" doc:"Wraps the hostPath volumes under these directories too."`
	Cache     faults.Cache `yaml:"cache" enum:"direct,page" doc:"The cache mode, by default page."`
}

// Cleanup is what teardown must achieve.
type Cleanup struct {
	Within  time.Duration `yaml:"within" zero:"no deletion takes no time" doc:"The budget for deleting the workload and its volumes."`
	Recover time.Duration `yaml:"recoverWithin" zero:"no recovery takes no time" doc:"The budget for the pods that were ready to be ready again, once the faults are off: 2m."`
}

const maxSweepValues = 100

// A Sweep repeats the steps over the values of a variable.
type Sweep struct {
	Variable string        `yaml:"variable" required:"true" doc:"The name that the steps use as ${NAME}."`
	Values   []string      `yaml:"values" required:"true" doc:"Every one is tried, in this order."`
	MayBreak []string      `yaml:"mayBreak" doc:"Values, or all, at which a missed expectation is reported but does not fail the test."`
	Recover  time.Duration `yaml:"recoverWithin" doc:"The budget for the loads to be served again between two values: 2m."`

	// Steps has the steps for each value.
	Steps [][]step.Step

	template *yamlfile.Node // the steps before the variable has a value
}

// Validate checks the values against each other.
func (s Sweep) Validate() error {
	if len(s.Values) == 0 || len(s.Values) > maxSweepValues {
		return fmt.Errorf("values: a sweep takes from 1 to %d", maxSweepValues)
	}
	var errs []error
	for i, value := range s.Values {
		if slices.Contains(s.Values[:i], value) {
			errs = append(errs, fmt.Errorf("values: %s is there twice", yamlfile.Quote(value)))
		}
	}
	for _, value := range s.MayBreak {
		if value != "all" && !slices.Contains(s.Values, value) {
			errs = append(errs, fmt.Errorf("mayBreak: %s is not one of the values", yamlfile.Quote(value)))
		}
	}
	return errors.Join(errs...)
}

// Tolerates reports whether expectations may be missed at a value.
func (s Sweep) Tolerates(value string) bool {
	return slices.Contains(s.MayBreak, value) || slices.Contains(s.MayBreak, "all")
}

// AllSteps lists every step that could run, which for a sweep is those of each value.
func (s *Scenario) AllSteps() []step.Step {
	if s.Sweep == nil {
		return s.Steps
	}
	return slices.Concat(s.Sweep.Steps...)
}
