package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/requorum/requorum/snapshot/internal/bad"
	"github.com/requorum/requorum/snapshot/internal/flow"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func ended(err error) bool { return err == io.EOF } //nolint:errorlint // a wrapped EOF is a failure

func (u *unpacker) fail(err error) error {
	u.failure = cmp.Or(u.failure, err)
	return u.failure
}

// input reads the backup as it is stored. A failure to read is not its fault.
func (u *unpacker) input(r io.Reader, size int64) io.Reader {
	var done int64
	step := u.meter(size)
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		done += int64(n)
		step(n)
		switch {
		case ended(err) && done < size:
			err = u.fail(bad.Errorf("%s is truncated at %d of %d bytes; fetch it again or use another backup", u.name, done, size))
		case err != nil && !ended(err):
			err = u.fail(fmt.Errorf("read %s: %w", u.name, err))
		}
		return n, cmp.Or(u.ctx.Err(), err)
	})
}

// meter reports the progress through the outermost layer.
func (u *unpacker) meter(size int64) func(n int) {
	if u.metered || u.opts.Progress == nil {
		return func(int) {}
	}
	u.metered = true
	var done, reported int64
	return func(n int) {
		if done += int64(n); done-reported >= flow.StretchBytes || done >= size && reported < size {
			reported = done
			u.opts.Progress(min(done, cmp.Or(size, done)), size)
		}
	}
}

// bounded reads what a layer expands to, and blames the layer for any failure.
func (u *unpacker) bounded(r io.Reader, layer Kind, limit int64) io.Reader {
	var done int64
	return readerFunc(func(p []byte) (int, error) {
		n, err := r.Read(p)
		switch done += int64(n); {
		case done > limit:
			return 0, u.fail(u.tooBig(limit))
		case err != nil && !ended(err):
			return n, u.broken(layer, err)
		}
		return n, cmp.Or(u.ctx.Err(), err)
	})
}

func (u *unpacker) broken(layer Kind, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return u.fail(bad.Errorf("%s is truncated: its %s data ends too early; use another backup", u.name, layer))
	}
	return u.fail(bad.Errorf("%s is corrupt or truncated: its %s data cannot be read (%.200q); use another backup", u.name, layer, err.Error()))
}

func (u *unpacker) tooBig(limit int64) error {
	return bad.Errorf("%s expands past the limit of %s; if it really is that large, unpack it by hand", u.name, humanize.IBytes(uint64(limit)))
}
