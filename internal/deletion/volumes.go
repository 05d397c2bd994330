package deletion

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/parallel"
	"github.com/treacle-test/treacle/internal/wait"
)

// volumeWatch follows the volumes that a deletion waits for, with a watch on each. An event only prompts a fresh
// read, and a volume whose watch is down is read at every look, so a failed watch costs requests and nothing else.
type volumeWatch struct {
	client  *kube.Client
	life    context.Context
	cancel  func()
	running sync.WaitGroup
	gone    chan struct{}
	watched map[types.UID]*watched
}

type watched struct {
	live  atomic.Bool // A watch is running, or starting.
	fresh atomic.Bool // The watch has been up, and silent, since the last read began.
	last  []kube.Object
}

func newVolumeWatch(ctx context.Context, client *kube.Client) *volumeWatch {
	life, cancel := context.WithCancel(ctx)
	return &volumeWatch{client: client, life: life, cancel: cancel, gone: make(chan struct{}, 1), watched: map[types.UID]*watched{}}
}

func (w *volumeWatch) stop() {
	w.cancel()
	w.running.Wait()
}

// current returns those of the volumes among some objects that still exist, as they are now.
func (w *volumeWatch) current(ctx context.Context, objects []kube.Object) ([]kube.Object, error) {
	volumes := slices.DeleteFunc(slices.Clone(objects), func(o kube.Object) bool { return o.Resource != volumeResource })
	for _, v := range volumes {
		if w.watched[v.GetUID()] == nil {
			w.watched[v.GetUID()] = &watched{}
		}
	}
	found, err := parallel.Map(volumes, func(v kube.Object) ([]kube.Object, error) { return w.read(ctx, v, w.watched[v.GetUID()]) })
	return slices.Concat(found...), parallel.First(err)
}

func (w *volumeWatch) read(ctx context.Context, volume kube.Object, state *watched) ([]kube.Object, error) {
	if state.live.Swap(true) {
		if state.fresh.Swap(true) {
			return state.last, nil
		}
	} else {
		w.running.Go(func() { w.follow(volume, state) })
	}
	now, err := w.client.Get(ctx, volumeResource, "", volume.GetName())
	state.last = nil
	if err != nil {
		state.fresh.Store(false)
		return nil, kube.IgnoreGone(err)
	}
	if now.GetUID() == volume.GetUID() {
		state.last = []kube.Object{now}
	}
	return state.last, nil
}

func (w *volumeWatch) follow(volume kube.Object, state *watched) {
	defer state.live.Store(false)
	defer state.fresh.Store(false)
	only := fields.OneTermEqualSelector("metadata.name", volume.GetName()).String()
	events, err := w.client.For(volume).Watch(w.life, metav1.ListOptions{FieldSelector: only})
	if err != nil {
		return
	}
	defer events.Stop()
	defer context.AfterFunc(w.life, events.Stop)()
	state.fresh.Store(false) // The volume may have gone before the watch began.
	for event := range events.ResultChan() {
		state.fresh.Store(false)
		if event.Type == watch.Deleted {
			select {
			case w.gone <- struct{}{}:
			default:
			}
		}
	}
}

// pause is [wait.Pause], cut short when a volume goes. A volume is usually the last thing that a teardown waits for.
func (w *volumeWatch) pause(ctx context.Context) bool {
	nap, wake := context.WithCancel(ctx)
	defer wake()
	w.running.Go(func() {
		select {
		case <-w.gone:
			wake()
		case <-nap.Done():
		}
	})
	wait.Pause(nap)
	return ctx.Err() == nil
}
