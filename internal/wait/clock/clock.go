// Package clock lets time pass. It is apart from package wait so that loads can use it without linking Kubernetes.
package clock

import (
	"context"
	"time"
)

// Sleep returns after d, or sooner if ctx ends. It returns nil only if ctx has not ended.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
