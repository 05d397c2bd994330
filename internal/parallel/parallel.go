// Package parallel does one thing to many at once.
package parallel

import (
	"errors"
	"sync"
)

// Map calls fn for every item at once. One failure stops no other call: it returns all the results, in
// the items' order, and all the errors.
func Map[T, R any](items []T, fn func(T) (R, error)) ([]R, error) {
	results, errs := make([]R, len(items)), make([]error, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { results[i], errs[i] = fn(item) })
	}
	wg.Wait()
	return results, errors.Join(errs...)
}

// Each is [Map] with no results.
func Each[T any](items []T, fn func(T) error) error {
	_, err := Map(items, func(item T) (struct{}, error) { return struct{}{}, fn(item) })
	return err
}

// First keeps one of the errors from [Map] or [Each], for when they all say much the same.
func First(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()[0]
	}
	return err
}
