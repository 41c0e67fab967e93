package boltfile

import (
	"math"
	"math/bits"
	"os"
)

// pageSet is a sparse bitmap of page numbers.
type pageSet map[uint64]uint64

func (s pageSet) has(page uint64) bool { return s[page/64]&(1<<(page%64)) != 0 }
func (s pageSet) add(page uint64)      { s[page/64] |= 1 << (page % 64) }

// InUse returns the size of the headers and of the pages that Check met.
func (tx *Tx) InUse() int64 {
	pages := 2
	for _, word := range tx.claimed {
		pages += bits.OnesCount64(word)
	}
	return int64(pages) * tx.meta.pageSize()
}

// Seal finishes dst, a copy of the first Size bytes of a database that has
// passed Check. It gets two good headers and no freelist: bbolt rebuilds that
// from the tree, where a stored one that is wrong would have it overwrite data.
func (tx *Tx) Seal(dst *os.File) error {
	for id := range uint64(2) {
		m := tx.meta
		clear(m[:pageHeaderSize])
		native.PutUint64(m[:], id)
		native.PutUint16(m[pageFlags:], metaPage)
		native.PutUint64(m[metaFreelist:], math.MaxUint64)
		native.PutUint64(m[metaChecksum:], m.sum())
		if _, err := dst.WriteAt(m[:], int64(id)*m.pageSize()); err != nil {
			return err
		}
	}
	return nil
}
