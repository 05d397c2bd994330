package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// Claims observes the PersistentVolumeClaims of one namespace. It changes nothing.
type Claims struct {
	Client    kubernetes.Interface
	Namespace string
}

// A Claim follows one claim by name. The claim need not exist yet.
type Claim struct {
	claims Claims
	name   string

	mu    sync.Mutex
	first types.UID
}

// Named returns a handle on the claim of that name.
func (c Claims) Named(name string) *Claim { return &Claim{claims: c, name: name} }

// ClaimState is one look at a claim.
type ClaimState struct {
	Name     string
	Object   *corev1.PersistentVolumeClaim // nil if there is none of that name
	Replaced bool                          // Object is not the one that the handle saw first
	Events   []corev1.Event                // of Object, or else of its predecessors; oldest first
	Holders  []corev1.Pod                  // the pods that use it
}

// State looks at the claim now. A claim that does not exist is a state and not an error.
func (c *Claim) State(ctx context.Context) (ClaimState, error) {
	object, err := c.claims.Client.CoreV1().PersistentVolumeClaims(c.claims.Namespace).Get(ctx, c.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		object = nil
	} else if err != nil {
		return ClaimState{}, fmt.Errorf("looking at claim %s: %w", c.name, err)
	}
	around, err := c.claims.surroundings(ctx)
	if err != nil {
		return ClaimState{}, err
	}
	state := around.state(c.name, object)
	if object != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.first == "" {
			c.first = object.UID
		}
		state.Replaced = object.UID != c.first
	}
	return state, nil
}

// Await waits until the claim meets want. If within passes first, the error wraps [ErrUnmet].
func (c *Claim) Await(ctx context.Context, want ClaimCondition, within time.Duration) error {
	return awaitState(ctx, within, fmt.Sprintf("claim %s to %s", c.name, want), func(ctx context.Context) (bool, string, error) {
		state, err := c.State(ctx)
		return err == nil && want.Met(state), state.String(), err
	})
}

// String gives the claim's phase and whatever may be holding it there.
func (s ClaimState) String() string {
	parts := []string{"does not exist"}
	if o := s.Object; o != nil {
		parts = []string{string(o.Status.Phase)}
		if o.Spec.VolumeName != "" {
			parts = append(parts, "volume "+o.Spec.VolumeName)
		}
		if has, ok := o.Status.Capacity[corev1.ResourceStorage]; ok {
			parts = append(parts, fmt.Sprintf("capacity %s of %s requested", &has, o.Spec.Resources.Requests.Storage()))
		}
		if s.Replaced {
			parts = append(parts, "replaces an earlier claim of this name")
		}
		if o.DeletionTimestamp != nil {
			parts = append(parts, "Terminating with finalizers "+strings.Join(o.Finalizers, " "))
		}
	}
	for _, pod := range s.Holders {
		parts = append(parts, fmt.Sprintf("used by pod %s (%s)", pod.Name, pod.Status.Phase))
	}
	if n := len(s.Events); n > 0 {
		parts = append(parts, fmt.Sprintf("last event %s: %s", s.Events[n-1].Reason, s.Events[n-1].Message))
	}
	return s.Name + ": " + strings.Join(parts, ", ")
}

// A ClaimCondition is something that a claim may come to meet.
type ClaimCondition struct {
	words string
	met   func(ClaimState) bool
}

// Met reports whether s meets the condition.
func (c ClaimCondition) Met(s ClaimState) bool { return c.met(s) }

// String completes the phrase "expected the claim to".
func (c ClaimCondition) String() string { return c.words }

// Bound is met by a claim whose status says so. Its spec can name a volume long before that.
func Bound() ClaimCondition { return inPhase("be bound", corev1.ClaimBound) }

// Lost is met by a claim whose volume is gone, or has been given to another claim.
func Lost() ClaimCondition { return inPhase("be lost", corev1.ClaimLost) }

func inPhase(words string, phase corev1.PersistentVolumeClaimPhase) ClaimCondition {
	return ClaimCondition{words, func(s ClaimState) bool { return s.Object != nil && s.Object.Status.Phase == phase }}
}

// Capacity is met by a claim whose status gives at least size. Asking for more is not enough.
func Capacity(size resource.Quantity) ClaimCondition {
	return ClaimCondition{"have a capacity of at least " + size.String(), func(s ClaimState) bool {
		return s.Object != nil && s.Object.Status.Capacity.Storage().Cmp(size) >= 0
	}}
}

// Deleted is met when the claim is gone, and not while it is Terminating. A claim that came back
// under the same name counts as deleted if the handle had seen the earlier one.
func Deleted() ClaimCondition {
	return ClaimCondition{"be deleted", func(s ClaimState) bool { return s.Object == nil || s.Replaced }}
}

// Recorded is met by a claim that has an event with that reason, such as ProvisioningFailed.
// The events of an earlier claim of the same name do not count.
func Recorded(reason string) ClaimCondition {
	return ClaimCondition{"have an event " + reason, func(s ClaimState) bool {
		return slices.ContainsFunc(s.Events, func(e corev1.Event) bool { return e.Reason == reason })
	}}
}

// claimSurroundings is what explains the state of a namespace's claims.
type claimSurroundings struct {
	events []corev1.Event
	pods   []corev1.Pod
}

func (c Claims) surroundings(ctx context.Context) (claimSurroundings, error) {
	events, err := c.Client.CoreV1().Events(c.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=PersistentVolumeClaim"})
	if err != nil {
		return claimSurroundings{}, fmt.Errorf("listing the events of namespace %s: %w", c.Namespace, err)
	}
	lastSeen := func(e corev1.Event) time.Time {
		if e.Series != nil {
			return e.Series.LastObservedTime.Time
		}
		return slices.MaxFunc([]time.Time{e.LastTimestamp.Time, e.EventTime.Time}, time.Time.Compare)
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	pods, err := c.Pods(ctx)
	return claimSurroundings{events.Items, pods}, err
}

func (a claimSurroundings) state(name string, object *corev1.PersistentVolumeClaim) ClaimState {
	state := ClaimState{Name: name, Object: object}
	for _, e := range a.events {
		if about := e.InvolvedObject; about.Name == name && (object == nil || about.UID == "" || about.UID == object.UID) {
			state.Events = append(state.Events, e)
		}
	}
	for _, pod := range a.pods {
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == name ||
				v.Ephemeral != nil && pod.Name+"-"+v.Name == name
		}) {
			state.Holders = append(state.Holders, pod)
		}
	}
	return state
}

// Pods lists the namespace's pods, finished ones included.
func (c Claims) Pods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := c.Client.CoreV1().Pods(c.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of namespace %s: %w", c.Namespace, err)
	}
	return pods.Items, nil
}

// AwaitPodsGone waits until no pod's name starts with prefix: a provisioner's helper pods, say.
// A pod that has finished is not gone. If within passes first, the error wraps [ErrUnmet].
func (c Claims) AwaitPodsGone(ctx context.Context, prefix string, within time.Duration) error {
	return awaitState(ctx, within, fmt.Sprintf("the pods %s* to be gone", prefix), func(ctx context.Context) (bool, string, error) {
		pods, err := c.Pods(ctx)
		var left []string
		for _, pod := range pods {
			if strings.HasPrefix(pod.Name, prefix) {
				left = append(left, fmt.Sprintf("%s (%s)", pod.Name, pod.Status.Phase))
			}
		}
		return len(left) == 0, strings.Join(left, ", "), err
	})
}

// ErrUnmet marks an error that is the workload's doing: a claim was seen, and was not as expected.
// Any other error from [Claims] means that the look itself failed.
var ErrUnmet = errors.New("expectation not met")

type unmetError string

func (e unmetError) Error() string { return string(e) }
func (unmetError) Unwrap() error   { return verdict.With(report.Failed, ErrUnmet) }

const (
	claimPoll       = 200 * time.Millisecond
	claimLookBudget = 15 * time.Second
)

// awaitState looks at least once, and once more when within has passed.
func awaitState(ctx context.Context, within time.Duration, what string, look func(context.Context) (met bool, saw string, err error)) error {
	for deadline := time.Now().Add(within); ; {
		left := time.Until(deadline)
		looking, cancel := context.WithTimeout(ctx, claimLookBudget)
		met, saw, err := look(looking)
		cancel()
		switch {
		case err == nil && met:
			return nil
		case err == nil && left <= 0:
			return unmetError(fmt.Sprintf("waited %v for %s; last saw %s", within, what, saw))
		case left <= 0:
			return fmt.Errorf("waited %v for %s: %w", within, what, err)
		}
		select {
		case <-time.After(min(claimPoll, time.Until(deadline))):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, context.Cause(ctx))
		}
	}
}
