package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/minio/minio-go/v7"
)

// windowBytes is the least that one request reads, so that many small reads are not many requests.
const windowBytes = 256 << 10

// Fetch implements Store.
func (s *S3) Fetch(ctx context.Context, object Object, spare string, progress func(done, total int64)) (string, error) {
	file, err := os.OpenFile(spare, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	err = s.copyRange(ctx, &meter{Writer: file, total: object.Bytes, progress: progress}, object, 0, object.Bytes)
	return spare, errors.Join(err, file.Close())
}

// copyRange goes on from where a broken response stopped.
func (s *S3) copyRange(ctx context.Context, w io.Writer, object Object, from, to int64) error {
	for fruitless := 0; from < to; {
		var options minio.GetObjectOptions
		if err := options.SetRange(from, to-1); err != nil {
			return err
		}
		body, info, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+object.Name, options)
		if err != nil {
			return s.explain("read", object.Name, err)
		}
		if info.ETag != object.version && object.version != "" || info.Size >= 0 && info.Size != to-from {
			body.Close()
			return fmt.Errorf("%s changed while it was read; try again", s.Locate(object.Name))
		}
		n, err := io.CopyN(w, body, to-from)
		body.Close()
		if from += n; n > 0 {
			fruitless = 0
		}
		if fruitless++; err != nil && (fruitless == attempts || ctx.Err() != nil || errors.As(err, new(*fs.PathError))) {
			return s.explain("read", object.Name, err)
		}
	}
	return nil
}

type meter struct {
	io.Writer
	done, total int64
	progress    func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.Writer.Write(p)
	m.done += int64(n)
	m.progress(m.done, m.total)
	return n, err
}

// Open implements Store.
func (s *S3) Open(ctx context.Context, object Object) (Reader, error) {
	return &window{size: object.Bytes, fill: func(w io.Writer, from, to int64) error { return s.copyRange(ctx, w, object, from, to) }}, nil
}

// window keeps the stretch of an object that was read last.
type window struct {
	fill        func(w io.Writer, from, to int64) error
	size, start int64
	held        bytes.Buffer
}

func (w *window) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 || offset >= w.size {
		return 0, io.EOF
	}
	end := min(offset+int64(len(p)), w.size)
	if offset < w.start || end > w.start+int64(w.held.Len()) {
		w.start = offset
		w.held.Reset()
		if err := w.fill(&w.held, offset, min(max(end, offset+windowBytes), w.size)); err != nil {
			return 0, err
		}
	}
	return bytes.NewReader(w.held.Bytes()).ReadAt(p, offset-w.start)
}

func (w *window) Close() error { return nil }
