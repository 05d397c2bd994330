package nodeimage

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const provisionerModule = "github.com/rancher/local-path-provisioner"

// writeProvisionerModule unpacks the module files, which are embedded under other names because Go leaves nested modules out of a download.
func (b *build) writeProvisionerModule() error {
	if err := os.MkdirAll(b.path("provisioner"), 0o755); err != nil {
		return err
	}
	for _, ext := range []string{".mod", ".sum"} {
		text, err := files.ReadFile("files/provisioner" + ext)
		if err != nil {
			return err
		}
		if err := os.WriteFile(b.path("provisioner/go"+ext), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// buildProvisioner also fetches kind's module, for the files of its base image.
func (b *build) buildProvisioner(ctx context.Context) (err error) {
	if b.kindSource, err = b.download(ctx, kindModule); err != nil {
		return err
	}
	if b.provisionerSource, err = b.download(ctx, provisionerModule); err != nil {
		return err
	}
	if err := b.compile(ctx, "Kubernetes' client and local-path-provisioner", "provisioner", "-mod=readonly", provisionerModule); err != nil {
		return err
	}
	_, err = b.command(ctx, "provisioner", "go", "build", "-mod=readonly", "-buildvcs=false", "-ldflags=-s -w", "-o", "local-path-provisioner", provisionerModule)
	return err
}

func (b *build) download(ctx context.Context, module string) (string, error) {
	out, err := b.command(ctx, "provisioner", "go", "mod", "download", "-x", "-json", module)
	if err != nil {
		return "", err
	}
	var downloaded struct{ Dir string }
	err = json.Unmarshal([]byte(out), &downloaded)
	return downloaded.Dir, err
}

var provisionerProbes = regexp.MustCompile(`(?s) +startupProbe:.*?\n( +volumeMounts:)`)

// storageManifest is the provisioner's own, with the class and directory of kind's stock image,
// and without the probes that would restart it on a busy machine. It and its helper pods ask for a little of the
// processor: with no request, any busy workload starves them, and volumes outlive their budget.
func (b *build) storageManifest() ([]byte, error) {
	text, err := os.ReadFile(filepath.Join(b.provisionerSource, "deploy", "local-path-storage.yaml"))
	if err != nil {
		return nil, err
	}
	manifest := strings.NewReplacer(
		"  name: local-path\n", "  name: standard\n  annotations: {storageclass.kubernetes.io/is-default-class: \"true\"}\n",
		"/opt/local-path-provisioner", "/var/local-path-provisioner",
		"- name: local-path-provisioner\n", "- name: local-path-provisioner\n          resources: {requests: {cpu: 50m}}\n",
		"- name: helper-pod\n", "- name: helper-pod\n        resources: {requests: {cpu: 50m}}\n",
	).Replace(string(text))
	return provisionerProbes.ReplaceAll([]byte(manifest), []byte("$1")), nil
}
