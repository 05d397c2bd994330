package instant

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	informers "k8s.io/client-go/informers/storage/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/wait/clock"
)

// Class is the name of the provisioner's storage class.
//
// kind's own class stays a default too. Of several defaults, Kubernetes takes the newest, and of those made in the
// same second the first by name. So this one beats "standard", and loses to one that a user adds.
const Class = "instant"

const (
	defaultKey     = "storageclass.kubernetes.io/is-default-class"
	betaDefaultKey = "storageclass.beta.kubernetes.io/is-default-class"
	handBackBudget = 5 * time.Second
)

// Define adds the class to a new cluster, unless that is older than Kubernetes 1.26, which refuses claims when it has two defaults.
func Define(ctx context.Context, client kubernetes.Interface) error {
	server, err := client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	if v, err := version.ParseGeneric(server.GitVersion); err != nil || v.LessThan(version.MajorMinor(1, 26)) {
		return err
	}
	_, err = client.StorageV1().StorageClasses().Create(ctx, &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: Class},
		Provisioner:       provisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}, metav1.CreateOptions{})
	return err
}

func (p *Provisioner) followClasses(ctx context.Context, work *queue) (func(), error) {
	return kube.Watch(ctx, informers.NewStorageClassInformer(p.Client, 0, nil), func(*storagev1.StorageClass) {
		work.add("default", p.chooseDefault)
	})
}

// chooseDefault makes the class a default for as long as kind's own is the only other.
func (p *Provisioner) chooseDefault(ctx context.Context) error {
	api := p.Client.StorageV1().StorageClasses()
	classes, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	ours := slices.IndexFunc(classes.Items, func(c storagev1.StorageClass) bool { return c.Name == Class && c.Provisioner == provisioner })
	if ours < 0 {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(classes.Items), func(c storagev1.StorageClass) bool { return c.Name == Class || !isDefault(c) })
	wanted := len(others) == 1 && others[0].Name == "standard" && others[0].Provisioner == "rancher.io/local-path"
	if wanted == isDefault(classes.Items[ours]) {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%t"}}}`, defaultKey, wanted)
	_, err = api.Patch(ctx, Class, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func isDefault(class storagev1.StorageClass) bool {
	return class.Annotations[defaultKey] == "true" || class.Annotations[betaDefaultKey] == "true"
}

// handBack waits for its input to end, and then leaves new claims to kind's own class.
const handBack = "cat >/dev/null; exec kubectl --kubeconfig=/etc/kubernetes/admin.conf annotate --overwrite storageclass " + Class + " " + defaultKey + "=false"

// guard keeps handBack running on the control plane. Its input ends when this process does, however that happens,
// so a cluster that stays is not left with a default class that nobody serves.
func (p *Provisioner) guard(ctx context.Context, _ *queue) (func(), error) {
	input, lease, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	life, kill := context.WithCancel(context.WithoutCancel(ctx))
	serving, leave := context.WithCancel(life)
	var running sync.WaitGroup
	running.Go(func() {
		for again := true; again; { // The command ends early if its node is restarted.
			cmd := p.Command(life, p.ControlPlane, "sh", "-c", handBack)
			cmd.Stdin = input
			_ = cmd.Run()
			again = clock.Sleep(serving, time.Second) == nil
		}
	})
	return func() {
		leave()
		lease.Close()
		defer time.AfterFunc(handBackBudget, kill).Stop()
		running.Wait()
		kill()
		input.Close()
	}, nil
}
