package existing

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/protocol"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/internal/wait"
	"github.com/treacle-test/treacle/report"
)

const (
	container    = "helper"
	enforceLabel = "pod-security.kubernetes.io/enforce"

	imageAdvice = "write it with `treacle image --helper FILE`, push it to a registry that the nodes can pull from, " +
		"and name it with --helper-image, framework.HelperImage or " + ImageVariable
	namespaceAdvice = "prepare a namespace that allows privileged pods with hostPID, and name it with --helper-namespace or framework.HelperNamespace"
)

// usualRequests keep the helper, which serves a disk, from being the first to be starved or evicted.
func usualRequests() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
}

func (c *Cluster) podFor(node string, requests corev1.ResourceList) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "treacle-helper-", Labels: map[string]string{Label: "true"}},
		Spec: corev1.PodSpec{
			NodeName: node, HostPID: true, RestartPolicy: corev1.RestartPolicyNever, PriorityClassName: c.Config.PriorityClass,
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			Containers: []corev1.Container{{
				Name: container, Image: c.Config.Image, Command: []string{protocol.ImageProgram, "pod"},
				SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0)), ReadOnlyRootFilesystem: new(true)},
				Resources:                corev1.ResourceRequirements{Requests: requests},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
}

// checkAdmission offers the cluster a pod as a dry run.
func (c *Cluster) checkAdmission(ctx context.Context) error {
	for {
		_, err := c.create(ctx, c.podFor("", usualRequests()), metav1.DryRunAll)
		// A new namespace takes no pod until its default ServiceAccount exists.
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `serviceaccount "default" not found`) || !wait.Pause(ctx) {
			return err
		}
	}
}

func (c *Cluster) create(ctx context.Context, pod *corev1.Pod, dryRun ...string) (*corev1.Pod, error) {
	pod, err := c.Kube.Typed.CoreV1().Pods(c.namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: dryRun})
	switch what := "creating the helper's pod in namespace " + c.namespace; {
	case err != nil && strings.Contains(err.Error(), "violates PodSecurity"):
		return nil, refusal(err, what, "label the namespace "+enforceLabel+"=privileged")
	case err != nil && c.Config.PriorityClass != "" && strings.Contains(err.Error(), "PriorityClass"):
		return nil, refusal(err, what, "name a priority class that exists, and a helper namespace whose quota allows it")
	case err != nil:
		return nil, refusal(err, what, namespaceAdvice)
	case !pod.Spec.HostPID && len(dryRun) > 0: // the helper would find nothing on any node
		return nil, verdict.Refuse("%s: an admission policy takes hostPID away; %s", what, namespaceAdvice)
	}
	return pod, nil
}

// refusal adds advice to an error by which the cluster has said no.
func refusal(err error, what, advice string) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsNotFound(err) {
		return verdict.Refuse("%s: %w; %s", what, err, advice)
	}
	return fmt.Errorf("%s: %w", what, err)
}

// startPod returns a running pod on a node. If the node has promised all its processor time or memory to other pods,
// the helper asks for none of that, which always fits and evicts nobody.
func (c *Cluster) startPod(ctx context.Context, node string) (*corev1.Pod, error) {
	requests := usualRequests()
	for {
		pod, err := c.tryPod(ctx, node, requests.DeepCopy())
		away, turnedAway := errors.AsType[*rejection](err)
		if !turnedAway {
			return pod, err
		}
		short := corev1.ResourceName(strings.TrimPrefix(away.reason, "OutOf"))
		if asked := requests[short]; asked.IsZero() {
			return nil, err
		}
		requests[short] = resource.MustParse("0") // If it were left out, a LimitRange could fill it in.
	}
}

// rejection is a kubelet's refusal to run a pod.
type rejection struct{ reason, message string }

func (r *rejection) Error() string {
	text := fmt.Sprintf("the node turned it away (%s): %s", r.reason, r.message)
	if r.reason == "OutOfpods" {
		text += "; make room there, or let the node evict another pod with --helper-priority-class or framework.HelperPriorityClass set to system-node-critical"
	}
	return text
}

// tryPod starts one pod. One that does not start is deleted.
func (c *Cluster) tryPod(ctx context.Context, node string, requests corev1.ResourceList) (*corev1.Pod, error) {
	// Not cut short: a pod that was made but not noted would stay.
	whole, cancel := wait.Within(context.WithoutCancel(ctx), openBudget)
	defer cancel()
	pod, err := c.create(whole, c.podFor(node, requests))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.pods = append(c.pods, pod)
	c.mu.Unlock()
	err = wait.For(ctx, startBudget, "the helper's pod on node "+node, func(ctx context.Context) (string, error) {
		now, err := c.Kube.Typed.CoreV1().Pods(c.namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		return c.starting(now)
	})
	if verdict.Of(err) == report.Failed {
		err = verdict.Recast(report.Broken, err)
	}
	if err != nil {
		return nil, errors.Join(err, c.deletePod(ctx, pod))
	}
	return pod, nil
}

var pullFailures = []string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}

// starting says what a pod still waits for, or why it will never run.
func (c *Cluster) starting(pod *corev1.Pod) (string, error) {
	var state corev1.ContainerState
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			state = status.State
		}
	}
	switch waiting, ended := state.Waiting, state.Terminated; {
	case state.Running != nil:
		return "", nil
	case waiting != nil && slices.Contains(pullFailures, waiting.Reason):
		return "", verdict.Refuse("the node cannot get the helper's image %s (%s: %s); %s", c.Config.Image, waiting.Reason, waiting.Message, imageAdvice)
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return "", &rejection{pod.Status.Reason, pod.Status.Message}
	case ended != nil:
		return "", verdict.Refuse("%s does not run as the helper's image on this node (exit code %d: %s); %s",
			c.Config.Image, ended.ExitCode, strings.TrimSpace(ended.Message), imageAdvice)
	case waiting != nil:
		return strings.TrimSpace(waiting.Reason + " " + waiting.Message), nil
	}
	return string(pod.Status.Phase), nil
}

func (c *Cluster) deletePod(ctx context.Context, pod *corev1.Pod) error {
	ctx, cancel := wait.Within(context.WithoutCancel(ctx), closeBudget)
	defer cancel()
	return kube.IgnoreGone(c.Kube.Typed.CoreV1().Pods(c.namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
}

// removePods deletes each pod once it has ended. One that still runs is serving a workload's files.
func (c *Cluster) removePods(ctx context.Context) error {
	c.mu.Lock()
	pods := slices.Clone(c.pods)
	c.mu.Unlock()
	return parallel.Each(pods, func(pod *corev1.Pod) error {
		what := fmt.Sprintf("pod %s/%s on node %s to go", c.namespace, pod.Name, pod.Spec.NodeName)
		return wait.For(ctx, closeBudget, what, func(ctx context.Context) (string, error) {
			now, err := c.Kube.Typed.CoreV1().Pods(c.namespace).Get(ctx, pod.Name, metav1.GetOptions{})
			switch {
			case err != nil:
				return "", kube.IgnoreGone(err)
			case now.DeletionTimestamp != nil:
				return "Terminating; is the node up?", nil
			case kube.Running(now)[container] != "":
				return "a helper still runs there, and the pod ends by itself once no workload uses its mounts; `treacle audit` names them", nil
			}
			return "ended", c.deletePod(ctx, pod)
		})
	})
}
