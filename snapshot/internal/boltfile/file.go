// Package boltfile reads a bbolt database that may be broken or in use.
//
// bbolt itself takes a lock, which a running etcd holds and a starting one
// needs, and follows pointers through a memory map, where a bad page ends the
// process. This reader takes no lock, checks every offset, and survives a
// page that cannot be read.
package boltfile

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// ErrBusy says that the database changed during every attempt to read it.
var ErrBusy = errors.New("the database keeps changing while it is read")

// CorruptError describes a fault in the file itself.
type CorruptError struct{ Reason string }

func (e *CorruptError) Error() string { return e.Reason }

// Corrupt returns a *CorruptError.
func Corrupt(format string, args ...any) error {
	return &CorruptError{fmt.Sprintf(format, args...)}
}

// bbolt writes structs as they are in memory.
var native = binary.NativeEndian

// A meta page, as offsets from the start of the page.
const (
	metaMagic    = 16
	metaVersion  = 20
	metaPageSize = 24
	metaRoot     = 32
	metaFreelist = 48
	metaPages    = 56
	metaTxID     = 64
	metaChecksum = 72
	metaSize     = 80

	magic       = 0xED0CDAED
	minPageSize = 1 << 10
	maxPageSize = 1 << 16

	// maxBytes is ten times what the largest etcd installations run.
	maxBytes = 1 << 40
	// A read takes microseconds and a commit two syncs, so few attempts collide.
	maxAttempts = 1000
)

type meta [metaSize]byte

func (m *meta) pageSize() int64 { return int64(native.Uint32(m[metaPageSize:])) }
func (m *meta) root() uint64    { return native.Uint64(m[metaRoot:]) }
func (m *meta) pages() uint64   { return native.Uint64(m[metaPages:]) }
func (m *meta) txID() uint64    { return native.Uint64(m[metaTxID:]) }

func (m *meta) sum() uint64 {
	h := fnv.New64a()
	_, _ = h.Write(m[metaMagic:metaChecksum])
	return h.Sum64()
}

func (m *meta) valid() bool {
	size := m.pageSize()
	return native.Uint32(m[metaMagic:]) == magic && native.Uint32(m[metaVersion:]) == 2 &&
		native.Uint64(m[metaChecksum:]) == m.sum() &&
		size >= minPageSize && size <= maxPageSize && size&(size-1) == 0
}

// ClaimedSize reports whether head starts like a database, and how long its
// first header says that it is, or 0 if that header is not whole and valid.
func ClaimedSize(head []byte) (size int64, ok bool) {
	var m meta
	if copy(m[:], head); m.valid() {
		size = int64(min(m.pages(), maxBytes/minPageSize)) * m.pageSize()
	}
	return size, native.Uint32(m[metaMagic:]) == magic
}

// File is an open database.
type File struct {
	file *os.File
	// skips has a header that is not to be used.
	skips [2]bool
}

// New reads the database in f, which the caller closes.
func New(f *os.File) *File { return &File{file: f} }

// AtHeader is New for the commit of one header, even if the other is newer.
func AtHeader(f *os.File, page int) *File {
	return &File{file: f, skips: [2]bool{page != 0, page != 1}}
}

func (f *File) metas() [2]meta { return readMetas(f.file) }

// readMetas returns both meta pages. One that cannot be read is not valid.
func readMetas(file io.ReaderAt) (m [2]meta) {
	_, _ = file.ReadAt(m[0][:], 0)
	if m[0].valid() {
		_, _ = file.ReadAt(m[1][:], m[0].pageSize())
		return m
	}
	for size := int64(minPageSize); size <= maxPageSize; size *= 2 {
		var second meta
		if _, _ = file.ReadAt(second[:], size); second.valid() && second.pageSize() == size {
			m[1] = second
			break
		}
	}
	return m
}

// Tx is the database as of one commit.
type Tx struct {
	file  *File
	metas [2]meta
	meta  meta
	// claimed is the pages that Check found in use.
	claimed pageSet
	flaws   []Flaw
}

func (f *File) begin(metas [2]meta) (*Tx, error) {
	m := metas[0]
	secondIsNewer := metas[1].valid() && metas[1].txID() > m.txID()
	if !f.skips[1] && (f.skips[0] || !m.valid() || secondIsNewer) {
		m = metas[1]
	}
	if !m.valid() {
		return nil, Corrupt("it has no valid header, so it is not a bbolt database or its start was overwritten")
	}
	if m.pages() < 3 || m.pages() > maxBytes/uint64(m.pageSize()) {
		return nil, Corrupt("its header claims %d pages", m.pages())
	}
	info, err := f.file.Stat()
	if err != nil {
		return nil, err
	}
	tx := &Tx{file: f, metas: metas, meta: m}
	if info.Size() < tx.Size() {
		return nil, Corrupt("it is truncated at %d of %d bytes", info.Size(), tx.Size())
	}
	return tx, nil
}

// Size is the length of the part of the file that is in use.
func (tx *Tx) Size() int64 { return int64(tx.meta.pages()) * tx.meta.pageSize() }

// LostHeader reports whether one of the two meta pages is invalid.
func (tx *Tx) LostHeader() bool { return !tx.metas[0].valid() || !tx.metas[1].valid() }

// Stale reports whether there has been a commit since tx began. Until then no
// writer touches the pages of tx; afterwards anything read may be garbage.
func (tx *Tx) Stale() bool { return tx.file.metas() != tx.metas }

// View calls fn until no commit has overlapped a call. fn should be quick, and
// must start afresh each time.
func (f *File) View(ctx context.Context, fn func(*Tx) error) error {
	for range maxAttempts {
		if err := ctx.Err(); err != nil {
			return err
		}
		metas := f.metas()
		tx, err := f.begin(metas)
		if err == nil {
			err = fn(tx)
		}
		if f.metas() == metas {
			return err
		}
	}
	return ErrBusy
}

// ErrStop is returned by a visitor to end a walk without an error.
var ErrStop = errors.New("stop")

// Scan visits a bucket in order, however long that takes. It reads in short batches, each from one commit, so it sees
// every pair that is there throughout.
func (f *File) Scan(ctx context.Context, bucket string, visit Visitor) error {
	const batchBytes = 128 << 10
	var from, arena []byte
	var ends []int
	for more := true; more; {
		budget := 2 * batchBytes
		err := f.View(ctx, func(tx *Tx) error {
			arena, ends, more = arena[:0], ends[:0], false
			budget /= 2
			return tx.each(bucket, from, func(k, v []byte) error {
				arena = append(append(arena, k...), v...)
				ends = append(ends, len(arena)-len(v), len(arena))
				if more = len(arena) > budget; more {
					return ErrStop
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
		for i, start := 0, 0; i < len(ends); i, start = i+2, ends[i+1] {
			key := arena[start:ends[i]]
			if err := visit(key, arena[ends[i]:ends[i+1]]); err != nil {
				return unlessStop(err)
			}
			from = append(append(from[:0], key...), 0)
		}
	}
	return nil
}

func unlessStop(err error) error {
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}
