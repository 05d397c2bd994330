package chart

import (
	"context"
	"errors"
	"log/slog"
	"net/url"

	"helm.sh/helm/v4/pkg/action"
	helmkube "helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/treacle-test/treacle/internal/manifest"
	"github.com/treacle-test/treacle/internal/verdict"
	"github.com/treacle-test/treacle/report"
)

// A release is the [manifest.Installer] of one chart with its values, in one namespace.
type release struct {
	name, namespace string
	files           files
	values          map[string]any
}

func (r *release) copyValues() map[string]any { return runtime.DeepCopyJSON(r.values) }

func newConfiguration() *action.Configuration {
	return action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
}

// configure keeps the release's history in Secrets, where the helm command looks for it.
func (r *release) configure(ctx context.Context, host manifest.Host) (*action.Configuration, *client, error) {
	to, err := connect(host)
	if err != nil {
		return nil, nil, err
	}
	c := &client{ctx: ctx, host: host, connection: to, namespace: r.namespace}
	secrets := driver.NewSecrets(to.typed.CoreV1().Secrets(r.namespace))
	secrets.SetLogger(slog.DiscardHandler)
	config := newConfiguration()
	config.RESTClientGetter = to
	config.KubeClient = c
	config.Releases = storage.Init(secrets)
	return config, c, nil
}

func (r *release) newInstall(config *action.Configuration) *action.Install {
	install := action.NewInstall(config)
	install.ReleaseName = r.name
	install.Namespace = r.namespace
	install.WaitStrategy = helmkube.HookOnlyStrategy
	install.Replace = true       // after an installation that failed
	install.TakeOwnership = true // The host decides that.
	return install
}

// Install gives Helm no context. It would return when that ended, and go on changing the cluster behind the
// teardown's back. The client has the context, and fails Helm's next call.
func (r *release) Install(ctx context.Context, host manifest.Host) (revision int, err error) {
	config, client, err := r.configure(ctx, host)
	if err != nil {
		return 0, err
	}
	c, err := r.files.load()
	if err != nil {
		return 0, err
	}
	var result any
	switch _, err = config.Releases.Deployed(r.name); {
	case errors.Is(err, driver.ErrNoDeployedReleases):
		result, err = r.newInstall(config).Run(c, r.copyValues())
	case err == nil:
		upgrade := action.NewUpgrade(config)
		upgrade.Namespace = r.namespace
		upgrade.WaitStrategy = helmkube.HookOnlyStrategy
		upgrade.ResetValues = true
		upgrade.TakeOwnership = true
		result, err = upgrade.Run(r.name, c, r.copyValues())
	}
	if done, ok := result.(*helmrelease.Release); ok && err == nil {
		return done.Version, nil
	}
	return 0, client.explain(err)
}

func (r *release) Uninstall(ctx context.Context, host manifest.Host) error {
	config, client, err := r.configure(ctx, host)
	if err != nil {
		return err
	}
	client.uninstalling = true
	uninstall := action.NewUninstall(config)
	uninstall.WaitStrategy = helmkube.HookOnlyStrategy
	uninstall.IgnoreNotFound = true // The test may have run the helm command.
	if _, err = uninstall.Run(r.name); err != nil {
		return client.explain(err)
	}
	return nil
}

// explain prefers the host's own error, since Helm drops some causes and all verdicts. What else is not the
// API server's failure is the fault of the chart or its values.
func (c *client) explain(err error) error {
	if c.failure != nil {
		return c.failure
	}
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if _, unanswered := errors.AsType[*url.Error](err); unanswered || answered && status.Status().Code >= 500 {
		return err
	}
	return verdict.With(report.Refused, err)
}
