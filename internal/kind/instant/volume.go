package instant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	informers "k8s.io/client-go/informers/core/v1"

	"github.com/treacle-test/treacle/internal/kind/engine"
	"github.com/treacle-test/treacle/internal/kube"
)

const (
	selectedNodeKey  = "volume.kubernetes.io/selected-node"
	provisionedByKey = "pv.kubernetes.io/provisioned-by"
	nodeKey          = "treacle.test/node"
)

func (p *Provisioner) followClaims(ctx context.Context, work *queue) (func(), error) {
	claims := informers.NewPersistentVolumeClaimInformer(p.Client, metav1.NamespaceAll, 0, nil)
	return kube.Watch(ctx, claims, func(claim *corev1.PersistentVolumeClaim) {
		if awaitsVolume(claim) {
			work.add("make "+volumeName(claim), func(ctx context.Context) error { return p.provision(ctx, claim) })
		}
	})
}

func (p *Provisioner) followVolumes(ctx context.Context, work *queue) (func(), error) {
	volumes := informers.NewPersistentVolumeInformer(p.Client, 0, nil)
	return kube.Watch(ctx, volumes, func(volume *corev1.PersistentVolume) {
		if p.awaitsRemoval(volume) {
			work.add("remove "+volume.Name, func(ctx context.Context) error { return p.remove(ctx, volume.Name) })
		}
	})
}

func awaitsVolume(claim *corev1.PersistentVolumeClaim) bool {
	class := claim.Spec.StorageClassName
	return class != nil && *class == Class && claim.Spec.VolumeName == "" && claim.Annotations[selectedNodeKey] != "" && claim.DeletionTimestamp == nil
}

func (p *Provisioner) awaitsRemoval(volume *corev1.PersistentVolume) bool {
	source := volume.Spec.HostPath
	ours := volume.Annotations[provisionedByKey] == provisioner && source != nil && path.Dir(path.Clean(source.Path)) == p.Directory
	return ours && volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

// provision reads the claim again, since the watch can be behind.
func (p *Provisioner) provision(ctx context.Context, seen *corev1.PersistentVolumeClaim) error {
	api := p.Client.CoreV1()
	claim, err := api.PersistentVolumeClaims(seen.Namespace).Get(ctx, seen.Name, metav1.GetOptions{})
	if err != nil || claim.UID != seen.UID || !awaitsVolume(claim) {
		return kube.IgnoreGone(err)
	}
	if _, err := api.PersistentVolumes().Get(ctx, volumeName(claim), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	if err := unsupported(claim); err != nil {
		p.warn(ctx, about, "ProvisioningFailed", err)
		return nil
	}
	volume := p.volumeFor(claim, about)
	err = p.onNode(ctx, volume, "mkdir", "-p", "-m", "0777")
	if err == nil {
		_, err = api.PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
	}
	if err != nil {
		p.warn(ctx, about, "ProvisioningFailed", err)
	}
	return err
}

// unsupported refuses what a directory of one node cannot give.
func unsupported(claim *corev1.PersistentVolumeClaim) error {
	spec := claim.Spec
	switch {
	case spec.VolumeMode != nil && *spec.VolumeMode == corev1.PersistentVolumeBlock:
		return errors.New("the default class gives directories, not block devices; name a class that does")
	case slices.Contains(spec.AccessModes, corev1.ReadWriteMany), slices.Contains(spec.AccessModes, corev1.ReadOnlyMany):
		return errors.New("the default class gives directories of one node; use ReadWriteOnce, or name a class that can share a volume")
	case spec.Selector != nil, spec.DataSource != nil, spec.DataSourceRef != nil:
		return errors.New("the default class gives empty directories, so it takes no selector or data source; name a class that does")
	}
	return nil
}

func (p *Provisioner) volumeFor(claim *corev1.PersistentVolumeClaim, ref corev1.ObjectReference) *corev1.PersistentVolume {
	node := claim.Annotations[selectedNodeKey]
	name := volumeName(claim)
	dir := fmt.Sprintf("%.255s", name+"_"+claim.Namespace+"_"+claim.Name)
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{provisionedByKey: provisioner, nodeKey: node}},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName:              Class,
			ClaimRef:                      &ref,
			AccessModes:                   claim.Spec.AccessModes,
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: path.Join(p.Directory, dir), Type: new(corev1.HostPathDirectoryOrCreate)},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
	}
}

// remove deletes the volume's object only after its files, so a directory that cannot be removed shows as a volume that stays.
func (p *Provisioner) remove(ctx context.Context, name string) error {
	api := p.Client.CoreV1().PersistentVolumes()
	volume, err := api.Get(ctx, name, metav1.GetOptions{})
	if err != nil || !p.awaitsRemoval(volume) || volume.DeletionTimestamp != nil {
		return kube.IgnoreGone(err)
	}
	// Whatever is still mounted inside is not the volume's.
	if err := p.onNode(ctx, volume, "rm", "-rf", "--one-file-system"); err != nil {
		p.warn(ctx, corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: name, UID: volume.UID}, "VolumeFailedDelete", err)
		return err
	}
	return kube.IgnoreGone(api.Delete(ctx, name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(volume.UID))}))
}

// onNode runs a command on the volume's directory.
func (p *Provisioner) onNode(ctx context.Context, volume *corev1.PersistentVolume, name string, flags ...string) error {
	_, err := engine.Output(ctx, p.Command(ctx, volume.Annotations[nodeKey], name, append(flags, "--", volume.Spec.HostPath.Path)...))
	return err
}

// warn leaves one event for each object, which is where a wait that ends looks for its cause.
func (p *Provisioner) warn(ctx context.Context, about corev1.ObjectReference, reason string, cause error) {
	namespace := cmp.Or(about.Namespace, metav1.NamespaceDefault)
	now := metav1.Now()
	_, _ = p.Client.CoreV1().Events(namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%s", Class, about.UID)},
		InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: reason, Message: cause.Error(),
		Source: corev1.EventSource{Component: provisioner}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
}
