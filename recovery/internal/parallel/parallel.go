// Package parallel does the same thing to several hosts at once.
package parallel

import (
	"errors"
	"fmt"
	"sync"
)

// Map runs do for all items, and returns their results in order and their errors joined. One failure does not interrupt the others.
func Map[T, Result any](items []T, do func(T) (Result, error)) ([]Result, error) {
	results, errs := make([]Result, len(items)), make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() {
			defer func() {
				if fault := recover(); fault != nil {
					errs[i] = fmt.Errorf("a bug in requorum: %v", fault)
				}
			}()
			results[i], errs[i] = do(item)
		})
	}
	running.Wait()
	return results, errors.Join(errs...)
}

// Each is Map for work that has no result.
func Each[T any](items []T, do func(T) error) error {
	_, err := Map(items, func(item T) (struct{}, error) { return struct{}{}, do(item) })
	return err
}
