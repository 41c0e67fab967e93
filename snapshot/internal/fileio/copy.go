package fileio

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
)

const (
	bufferBytes = 512 << 10
	// buffers is enough to keep the hash busy while a write waits for the disk. They are made only as the hash lags.
	buffers = 32
	// ProgressBytes is the distance between two reports of progress.
	ProgressBytes = 8 << 20
)

// Copy writes src to dst, and meanwhile to hash, which cannot fail. step is
// given the bytes copied since its last call. hash and step may be nil.
func Copy(ctx context.Context, dst io.Writer, src io.Reader, hash io.Writer, step func(n int64)) error {
	if hash == nil {
		hash = io.Discard
	}
	full, free := make(chan []byte, buffers), make(chan []byte, buffers)
	go func() {
		defer close(free)
		for buf := range full {
			_, _ = hash.Write(buf)
			free <- buf[:cap(buf)]
		}
	}()
	defer func() {
		close(full)
		for open := true; open; {
			_, open = <-free
		}
	}()
	var unreported int64
	for made, more := 0, true; more; {
		var buf []byte
		if made < buffers && len(free) == 0 {
			buf, made = make([]byte, bufferBytes), made+1
		} else {
			buf = <-free
		}
		n, err := fill(ctx, buf, src)
		if more = err == nil; !more && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure
			return err
		}
		full <- buf[:n]
		if _, err := dst.Write(buf[:n]); err != nil {
			return err
		}
		if unreported += int64(n); step != nil && (unreported >= ProgressBytes || !more) {
			step(unreported)
			unreported = 0
		}
	}
	return ctx.Err()
}

// fill differs from io.ReadFull in that a source's own io.ErrUnexpectedEOF
// cannot be taken for its end.
func fill(ctx context.Context, buf []byte, src io.Reader) (n int, err error) {
	for err = ctx.Err(); err == nil && n < len(buf); {
		var got int
		got, err = src.Read(buf[n:])
		n += got
	}
	return n, err
}

// Clone copies the next n bytes of src inside the kernel, which shares their
// blocks if the file system can.
func Clone(ctx context.Context, dst, src *os.File, n int64, step func(n int64)) error {
	for n > 0 {
		done, err := io.CopyN(dst, src, min(n, ProgressBytes))
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		step(done)
		n -= done
	}
	return nil
}

// Progress is told how many bytes of some work are done.
type Progress = func(done, total int64)

// Meter turns the steps of Copy into calls of progress, which may be nil. A
// total that proves too small is raised.
func Meter(progress Progress, total int64) func(n int64) {
	var done int64
	return func(n int64) {
		if done += n; progress != nil {
			progress(done, max(done, total))
		}
	}
}

// Flusher syncs a new file while that is written, which leaves little for the sync at the end.
// Write-back alone would stop at the disk's own cache, and a virtual disk's can hold the whole file.
type Flusher struct {
	due     chan struct{}
	outcome chan error
}

// NewFlusher starts a Flusher. Call Finish before file is closed.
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

// Flush starts a sync of all that is written so far, and does not wait for it.
func (f *Flusher) Flush() {
	select {
	case f.due <- struct{}{}:
	default:
	}
}

// Finish waits for the last Flush. Check its error: the kernel reports a failed write once, so a later sync would
// succeed.
func (f *Flusher) Finish() error {
	close(f.due)
	return <-f.outcome
}
