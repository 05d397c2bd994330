package spec

import (
	"context"
	"time"

	"github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/treacle-test/treacle/cleanup"
	"github.com/treacle-test/treacle/faults"
	"github.com/treacle-test/treacle/framework"
)

// Fixture is the running spec's [framework.Fixture]. Its methods are the same, but an error fails the
// spec. Where an error is expected, as inside Eventually, use [Fixture.Framework].
type Fixture struct {
	suite *Suite
	core  *framework.Fixture

	attempt attempt // whose record is open
	checked bool    // that attempt, in an Ordered container, has ended
	judged  int     // how many of Treacle's problems it has been failed for
}

// Framework returns the fixture whose methods return errors.
func (f *Fixture) Framework() *framework.Fixture {
	ginkgo.GinkgoHelper()
	if f.core == nil {
		ginkgo.Fail("the fixture exists only while a spec runs: use it inside It, or in a BeforeEach that is declared after it")
	}
	return f.core
}

func (f *Fixture) must(err error) {
	ginkgo.GinkgoHelper()
	if err != nil {
		f.suite.failures.raise(err)
	}
}

// get returns the value of a call that succeeded.
func get[T any](value T, err error) func(*Fixture) T {
	return func(f *Fixture) T {
		ginkgo.GinkgoHelper()
		f.must(err)
		return value
	}
}

// Namespace is [framework.Fixture.Namespace].
func (f *Fixture) Namespace() string { return f.Framework().Namespace() }

// Config is [framework.Fixture.Config].
func (f *Fixture) Config() *rest.Config { return f.Framework().Config() }

// Kubeconfig is [framework.Fixture.Kubeconfig].
func (f *Fixture) Kubeconfig() string { return f.Framework().Kubeconfig() }

// Client is [framework.Fixture.Client].
func (f *Fixture) Client() kubernetes.Interface { return f.Framework().Client() }

// StatefulSet is [framework.Fixture.StatefulSet].
func (f *Fixture) StatefulSet(name string) framework.Target { return f.Framework().StatefulSet(name) }

// OwnedBy is [framework.Fixture.OwnedBy].
func (f *Fixture) OwnedBy(ref string) framework.Target { return f.Framework().OwnedBy(ref) }

// Pod is [framework.Fixture.Pod].
func (f *Fixture) Pod(name string) framework.Target { return f.Framework().Pod(name) }

// Pods is [framework.Fixture.Pods].
func (f *Fixture) Pods(pods ...*corev1.Pod) framework.Target { return f.Framework().Pods(pods...) }

// Selector is [framework.Fixture.Selector].
func (f *Fixture) Selector(selector string) framework.Target { return f.Framework().Selector(selector) }

// Claim is [framework.Fixture.Claim].
func (f *Fixture) Claim(name string) framework.Target { return f.Framework().Claim(name) }

// Deploy is [framework.Fixture.Deploy].
func (f *Fixture) Deploy(ctx context.Context, paths ...string) *framework.Deployed {
	ginkgo.GinkgoHelper()
	return get(f.Framework().Deploy(ctx, paths...))(f)
}

// DeployFrom is [framework.Fixture.DeployFrom].
func (f *Fixture) DeployFrom(ctx context.Context, sources ...framework.Source) *framework.Deployed {
	ginkgo.GinkgoHelper()
	return get(f.Framework().DeployFrom(ctx, sources...))(f)
}

// WaitFor is [framework.Fixture.WaitFor].
func (f *Fixture) WaitFor(ctx context.Context, ref, condition string, within time.Duration) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().WaitFor(ctx, ref, condition, within))
}

// WaitReady is [framework.Fixture.WaitReady].
func (f *Fixture) WaitReady(ctx context.Context, refs ...string) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().WaitReady(ctx, refs...))
}

// WaitField is [framework.Fixture.WaitField].
func (f *Fixture) WaitField(ctx context.Context, ref, field, value string, within time.Duration) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().WaitField(ctx, ref, field, value, within))
}

// WaitGone is [framework.Fixture.WaitGone].
func (f *Fixture) WaitGone(ctx context.Context, ref string, within time.Duration) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().WaitGone(ctx, ref, within))
}

// MayStayDown is [framework.Fixture.MayStayDown].
func (f *Fixture) MayStayDown(target framework.Target) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().MayStayDown(target))
}

// Get is [framework.Fixture.Get].
func (f *Fixture) Get(ctx context.Context, ref string) *unstructured.Unstructured {
	ginkgo.GinkgoHelper()
	return get(f.Framework().Get(ctx, ref))(f)
}

// Patch is [framework.Fixture.Patch].
func (f *Fixture) Patch(ctx context.Context, ref, patch string) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().Patch(ctx, ref, patch))
}

// Scale is [framework.Fixture.Scale].
func (f *Fixture) Scale(ctx context.Context, set framework.Target, replicas int) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().Scale(ctx, set, replicas))
}

// Delete is [framework.Fixture.Delete].
func (f *Fixture) Delete(ctx context.Context, within time.Duration, refs ...string) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().Delete(ctx, within, refs...))
}

// Kill is [framework.Fixture.Kill].
func (f *Fixture) Kill(ctx context.Context, target framework.Target) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().Kill(ctx, target))
}

// ForceDelete is [framework.Fixture.ForceDelete].
func (f *Fixture) ForceDelete(ctx context.Context, target framework.Target) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().ForceDelete(ctx, target))
}

// Terminate is [framework.Fixture.Terminate].
func (f *Fixture) Terminate(ctx context.Context, target framework.Target, grace time.Duration) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().Terminate(ctx, target, grace))
}

// PowerLoss is [framework.Fixture.PowerLoss].
func (f *Fixture) PowerLoss(ctx context.Context, target framework.Target) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().PowerLoss(ctx, target))
}

// Sync is [framework.Fixture.Sync].
func (f *Fixture) Sync(ctx context.Context, target framework.Target) {
	ginkgo.GinkgoHelper()
	f.must(f.Framework().Sync(ctx, target))
}

// Exec is [framework.Fixture.Exec].
func (f *Fixture) Exec(ctx context.Context, target framework.Target, command ...string) string {
	ginkgo.GinkgoHelper()
	return get(f.Framework().Exec(ctx, target, command...))(f)
}

// ExecOnNode is [framework.Fixture.ExecOnNode].
func (f *Fixture) ExecOnNode(ctx context.Context, node string, command ...string) string {
	ginkgo.GinkgoHelper()
	return get(f.Framework().ExecOnNode(ctx, node, command...))(f)
}

// Logs is [framework.Fixture.Logs].
func (f *Fixture) Logs(ctx context.Context, target framework.Target) string {
	ginkgo.GinkgoHelper()
	return get(f.Framework().Logs(ctx, target))(f)
}

// PortForward is [framework.Fixture.PortForward].
func (f *Fixture) PortForward(ctx context.Context, target framework.Target, port int) string {
	ginkgo.GinkgoHelper()
	return get(f.Framework().PortForward(ctx, target, port))(f)
}

// Inject is [framework.Fixture.Inject].
func (f *Fixture) Inject(ctx context.Context, target framework.Target, fault faults.Fault) *Injection {
	ginkgo.GinkgoHelper()
	return &Injection{fixture: f, core: get(f.Framework().Inject(ctx, target, fault))(f)}
}

// Teardown is [framework.Fixture.Teardown], for a spec that wants the result. A result that is not clean
// fails the spec whether or not the spec asserts it.
func (f *Fixture) Teardown(ctx context.Context) cleanup.Result {
	ginkgo.GinkgoHelper()
	core := f.Framework()
	f.noteFailures()
	result := core.Teardown(ctx)
	f.suite.failures.expect(result)
	return result
}
