package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LastEvents describes an object's most recent events, at most n, oldest first. It is for explaining
// another failure, so its own failure becomes a line.
func (c *Client) LastEvents(ctx context.Context, o metav1.Object, n int) []string {
	list, err := c.Typed.CoreV1().Events(o.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(o.GetUID())})
	if err != nil {
		return []string{"its events could not be read: " + err.Error()}
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return EventTime(a).Compare(EventTime(b)) })
	var lines []string
	for _, e := range list.Items[max(0, len(list.Items)-n):] {
		lines = append(lines, EventText(e))
	}
	return lines
}

// EventTime is when an event was last seen.
func EventTime(e corev1.Event) time.Time {
	if e.LastTimestamp.IsZero() {
		return e.EventTime.Time
	}
	return e.LastTimestamp.Time
}

// EventText is an event on one line.
func EventText(e corev1.Event) string {
	return fmt.Sprintf("%s %s: %s", e.Type, e.Reason, strings.Join(strings.Fields(e.Message), " "))
}
