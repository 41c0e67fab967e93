// Package recognize tells backups from the other files in a store, by reading only their beginnings.
package recognize

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"compress/gzip"
	"io"
	"path"
	"slices"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/requorum/requorum/snapshot/internal/archive"
)

// searchBytes is how far into an archive a database must begin.
const searchBytes = 16 << 20

// Content returns a file's layers if a database lies within, and otherwise nil. That is no proof of a good backup.
// For what no identity opens, the name decides. The error is one of reading the file, never one in its content.
func Content(name string, file io.ReaderAt, size int64, identities []age.Identity) (archive.Format, error) {
	watched := &watcher{ReaderAt: file}
	s := search{name: name, identities: identities, tries: 1000}
	whole := io.NewSectionReader(watched, 0, size)
	format := s.peel(whole, whole, 0)
	return format, watched.err
}

type watcher struct {
	io.ReaderAt
	err error
}

func (w *watcher) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.ReaderAt.ReadAt(p, offset)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}

type search struct {
	name       string
	identities []age.Identity
	tries      int
}

// peel takes whole only for the outermost layer, as a zip file is read from its end.
func (s *search) peel(r io.Reader, whole *io.SectionReader, depth int) archive.Format {
	if s.tries--; s.tries < 0 || depth > archive.MaxDepth {
		return nil
	}
	buffered := bufio.NewReaderSize(io.LimitReader(r, searchBytes), archive.SniffBytes)
	head, _ := buffered.Peek(archive.SniffBytes)
	kind, _ := archive.Sniff(head)
	var inner archive.Format
	switch kind {
	case archive.Snapshot:
		return archive.Format{kind}
	case archive.Gzip:
		if expanded, err := gzip.NewReader(buffered); err == nil {
			inner = s.peel(expanded, nil, depth+1)
		}
	case archive.Zstd:
		if expanded, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(archive.MaxWindowBytes)); err == nil {
			defer expanded.Close()
			inner = s.peel(expanded, nil, depth+1)
		}
	case archive.Age:
		if plain, err := age.Decrypt(archive.Unarmored(buffered, head), s.identities...); err == nil {
			inner = s.peel(plain, nil, depth+1)
		} else if depth == 0 && Suggestive(s.name) {
			return archive.Format{kind}
		}
	case archive.Tar:
		inner = s.inTar(tar.NewReader(buffered), depth+1)
	case archive.Zip:
		inner = s.inZip(whole, depth+1)
	}
	if inner == nil {
		return nil
	}
	return slices.Insert(inner, 0, kind)
}

func (s *search) inTar(entries *tar.Reader, depth int) archive.Format {
	for s.tries > 0 {
		header, err := entries.Next()
		if err != nil {
			break
		}
		// A data directory's log may come first, and be longer than the search.
		if matched, _ := path.Match("????????????????-????????????????.wal", path.Base(header.Name)); matched {
			return archive.Format{archive.DataDir}
		}
		if format := s.peel(entries, nil, depth); format != nil {
			return format
		}
	}
	return nil
}

func (s *search) inZip(whole *io.SectionReader, depth int) archive.Format {
	if whole == nil {
		return nil
	}
	entries, err := zip.NewReader(whole, whole.Size())
	if err != nil {
		// A cut zip file has lost its table, but must not pass for somebody else's.
		if Suggestive(s.name) {
			return archive.Format{}
		}
		return nil
	}
	for _, entry := range entries.File[:min(len(entries.File), s.tries)] {
		if content, err := entry.Open(); err == nil {
			format := s.peel(content, nil, depth)
			if content.Close(); format != nil {
				return format
			}
		}
	}
	return nil
}
