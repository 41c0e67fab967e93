// Package parallel does the same thing to several hosts at once.
package parallel

import (
	"errors"
	"fmt"
	"sync"
)

// Each runs do for all items and joins their errors. One failure does not interrupt the others.
func Each[T any](items []T, do func(T) error) error {
	errs := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() {
			defer func() {
				if fault := recover(); fault != nil {
					errs[i] = fmt.Errorf("a bug in requorum: %v", fault)
				}
			}()
			errs[i] = do(item)
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
