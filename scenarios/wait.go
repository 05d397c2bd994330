package scenarios

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/jsonpath"

	"github.com/treacle-test/treacle/framework"
	"github.com/treacle-test/treacle/internal/kube"
	"github.com/treacle-test/treacle/internal/scenario"
	"github.com/treacle-test/treacle/internal/selection"
	"github.com/treacle-test/treacle/internal/yamlfile"
)

func (r *run) wait(ctx context.Context, w *scenario.Wait, key string) error {
	within := budget(w.Within)
	switch {
	case w.Held != "":
		return r.fault(w.Held).WaitHeld(ctx, within)
	case w.Condition != "":
		return r.f.WaitFor(ctx, w.Object.String(), w.Condition, within)
	case w.Recovered:
		return r.recovery(ctx, within)
	}
	return kube.Await(ctx, within, w.String(), func(ctx context.Context) (string, error) {
		switch {
		case w.Ready != nil:
			return r.notReady(ctx, *w.Ready, key)
		case w.Hit != "":
			return r.notHit(ctx, w.Hit)
		case w.Gone != nil:
			o, err := r.f.Get(ctx, w.Gone.String())
			if err == nil {
				return fmt.Sprintf("it exists, with the finalizers %q", o.GetFinalizers()), nil
			}
			if errors.Is(err, framework.ErrNotFound) {
				return "", nil
			}
			return "", err
		default:
			return r.fieldDiffers(ctx, w)
		}
	})
}

// recovery waits until each load has had a second, or two requests if that is longer, with no error.
func (r *run) recovery(ctx context.Context, within time.Duration) error {
	return kube.Await(ctx, within, "a second in which no request fails", func(ctx context.Context) (string, error) {
		for _, l := range r.running() {
			for from := time.Now(); ; {
				if err := sleep(ctx, time.Second); err != nil {
					return "", err
				}
				f, err := l.Window(ctx, from, time.Now())
				if err != nil || f.Errors > 0 {
					return fmt.Sprintf("%d of the %d requests of the load %s failed: %s", f.Errors, f.Requests, l.Name(), strings.Join(f.Causes, "; ")), err
				}
				if f.Requests >= 2 {
					break
				}
			}
		}
		return "", nil
	})
}

func (r *run) notReady(ctx context.Context, p scenario.Pods, key string) (string, error) {
	pods, whyNone, err := r.where(ctx, p)
	if whyNone != "" || err != nil {
		return whyNone, err
	}
	want := len(pods)
	if p.SameAs != "" && p.Where == nil {
		want = len(r.fault(p.SameAs).pods)
	}
	if p.StatefulSet != "" && p.Ordinal == nil && p.Where == nil {
		set, err := r.f.Get(ctx, "statefulset/"+p.StatefulSet)
		if err != nil {
			return "", err
		}
		want = int(kube.Object{Unstructured: set}.Number("spec", "replicas"))
	}
	want = len(selection.Draw(p.Pick, make([]*corev1.Pod, want), r.random(key)))
	ready, others := 0, ""
	for _, pod := range pods {
		if kube.Ready(pod) {
			ready++
		} else {
			others += fmt.Sprintf("; %s is %s", pod.Name, kube.Phase(pod))
		}
	}
	if ready >= want {
		return "", nil
	}
	return fmt.Sprintf("%d of %d are ready%s", ready, want, others), nil
}

func (r *run) notHit(ctx context.Context, name string) (string, error) {
	stats, err := r.fault(name).Stats(ctx)
	why := "no hit"
	for _, s := range stats {
		if s.Hits > 0 {
			return "", err
		}
		why += fmt.Sprintf("\n  on %s: %s", s.Volume, s.WhyNoHits())
	}
	return why, err
}

// fieldPath parses a JSONPath, with kubectl's braces or without.
func fieldPath(field string) (*jsonpath.JSONPath, error) {
	path := jsonpath.New("field").AllowMissingKeys(true)
	if err := path.Parse("{." + strings.TrimLeft(strings.Trim(field, "{} "), "$.") + "}"); err != nil {
		return nil, fmt.Errorf("field: %s is not a JSONPath such as .status.phase: %w", yamlfile.Quote(field), err)
	}
	return path, nil
}

func (r *run) fieldDiffers(ctx context.Context, w *scenario.Wait) (string, error) {
	o, err := r.f.Get(ctx, w.Object.String())
	if errors.Is(err, framework.ErrNotFound) {
		return "it does not exist", nil
	}
	if err != nil {
		return "", err
	}
	path, err := fieldPath(w.Field)
	if err != nil {
		return "", err
	}
	var got strings.Builder
	if err := path.Execute(&got, o.Object); err != nil {
		return err.Error(), nil //nolint:nilerr // such as an index that is not there yet
	}
	if got.String() == *w.Equals {
		return "", nil
	}
	return fmt.Sprintf("it is %q", firstKiB(got.String())), nil
}
