package flow

import (
	"cmp"
	"os"
)

// Flusher syncs a new file while that is written, which leaves little for the sync at the end.
// Write-back alone would stop at the disk's own cache, and a virtual disk's can hold the whole file.
type Flusher struct {
	due     chan struct{}
	outcome chan error
}

// NewFlusher must be finished before file is closed.
func NewFlusher(file *os.File) *Flusher {
	f := &Flusher{due: make(chan struct{}, 1), outcome: make(chan error, 1)}
	go func() {
		var err error
		for range f.due {
			err = cmp.Or(err, file.Sync())
		}
		f.outcome <- err
	}()
	return f
}

// Flush has all that is written so far synced, and does not wait for that.
func (f *Flusher) Flush() {
	select {
	case f.due <- struct{}{}:
	default:
	}
}

// Finish waits for the last Flush. Its error must be heeded: the kernel
// reports a failed write once, so a later sync would succeed.
func (f *Flusher) Finish() error {
	close(f.due)
	return <-f.outcome
}
