package boltfile

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"

	"github.com/requorum/requorum/snapshot/internal/fileio"
)

// sectorBytes is how etcd tells: a database is whole sectors, so 32 bytes more are a hash.
const sectorBytes = 512

// SnapshotShape describes etcd's snapshot file: a bbolt database, then its SHA-256.
type SnapshotShape struct {
	Size int64
	// Hash is nil for a raw copy.
	Hash []byte
	// HashEnd is Size, unless the file was padded, as tar, dd and some stores do.
	HashEnd int64
}

// MeasureSnapshot checks that the file at path is an etcd database and has all its
// pages, without reading them. name stands for it in errors.
func MeasureSnapshot(ctx context.Context, path, name string) (SnapshotShape, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return SnapshotShape{}, fileio.BadIfUnreadable(err)
	case !info.Mode().IsRegular():
		return SnapshotShape{}, fileio.Badf("%s is not a regular file", name)
	case info.Size() == 0:
		return SnapshotShape{}, fileio.Badf("%s is empty; use another backup", name)
	}
	f, err := os.Open(path)
	if err != nil {
		return SnapshotShape{}, fileio.BadIfUnreadable(err)
	}
	defer f.Close()
	shape := SnapshotShape{Size: info.Size()}
	err = New(f).View(ctx, func(tx *Tx) error {
		switch extra := shape.Size - tx.Size(); {
		case extra > 0 && extra < sha256.Size:
			return Corrupt("it is truncated inside the hash at its end")
		case shape.Size%sectorBytes == sha256.Size:
			shape.HashEnd = shape.Size
		case shape.Size%sectorBytes != 0:
			return Corrupt("it ends in neither a hash nor a whole page, so it was truncated or had bytes added")
		default:
			if shape.HashEnd, err = paddedHashEnd(ctx, f, tx, shape.Size); err != nil {
				return err
			}
		}
		if shape.HashEnd > 0 {
			shape.Hash = make([]byte, sha256.Size)
			if _, err := f.ReadAt(shape.Hash, shape.HashEnd-sha256.Size); err != nil {
				return err
			}
		}
		if has, err := tx.HasBuckets("key", "meta"); has || err != nil {
			return err
		}
		return fileio.Badf("%s is a bbolt database, but not one of etcd", name)
	})
	return shape, BadIfCorrupt(name, err)
}

// paddedHashEnd looks past a database's pages for a hash that only zeros follow, and returns 0 if there is none. A raw
// copy has nothing there but zeros and whole pages.
func paddedHashEnd(ctx context.Context, f *os.File, tx *Tx, size int64) (int64, error) {
	// A hash has about one zero byte in 256, and the header of a page is mostly zeros.
	const maxZeros = 6
	in := bufio.NewReaderSize(io.NewSectionReader(f, tx.Size(), size-tx.Size()), 1<<20)
	var sector, zeros [sectorBytes]byte
	var end int64
	for at := tx.Size(); at < size; at += sectorBytes {
		if _, err := io.ReadFull(in, sector[:]); cmp.Or(err, ctx.Err()) != nil {
			return 0, cmp.Or(err, ctx.Err())
		}
		switch hash, rest := sector[:sha256.Size], sector[sha256.Size:]; {
		case sector == zeros:
		case end == 0 && bytes.Count(hash, zeros[:1]) <= maxZeros && bytes.Equal(rest, zeros[sha256.Size:]):
			end = at + sha256.Size
		default:
			return end, nil
		}
	}
	return end, nil
}

// BadIfCorrupt turns a *CorruptError into a fileio.ErrBad that names the file.
func BadIfCorrupt(name string, err error) error {
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		return fileio.Badf("%s is corrupt: %s; use another backup, or \"requorum snapshot salvage\"", name, corrupt.Reason)
	}
	return err
}

// HashVerifier checks the hash of the snapshot that is written to it, whose length it need not know.
type HashVerifier struct {
	hash hash.Hash
	// tail is the last bytes, which may turn out to be the hash.
	tail []byte
}

// NewHashVerifier returns a HashVerifier that has seen nothing.
func NewHashVerifier() *HashVerifier { return &HashVerifier{hash: sha256.New()} }

func (v *HashVerifier) Write(p []byte) (int, error) {
	keep := min(len(p), sha256.Size)
	release := max(0, len(v.tail)+keep-sha256.Size)
	v.hash.Write(v.tail[:release])
	v.hash.Write(p[:len(p)-keep])
	v.tail = append(append(v.tail[:0], v.tail[release:]...), p[len(p)-keep:]...)
	return len(p), nil
}

// Finish checks the hash, and returns the SHA-256 of the whole file.
func (v *HashVerifier) Finish() ([]byte, error) {
	if !bytes.Equal(v.hash.Sum(nil), v.tail) {
		return nil, Corrupt("its content does not match the SHA-256 hash at its end")
	}
	v.hash.Write(v.tail)
	return v.hash.Sum(nil), nil
}
