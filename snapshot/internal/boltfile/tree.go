package boltfile

import (
	"bytes"
	"fmt"
	"slices"
)

const (
	pageFlags      = 8
	pageCount      = 10
	pageOverflow   = 12
	pageHeaderSize = 16
	elementSize    = 16
	bucketHeader   = 16

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketLeaf   = 0x01

	maxDepth = 32
	// A node holds a few values, and etcd advises requests of 10 MiB at most.
	maxNodeBytes = 256 << 20
)

// Visitor is given a pair that is valid only during the call.
type Visitor func(key, value []byte) error

type element struct {
	key, value []byte
	child      uint64
}

// walker goes through one tree, checking all that bbolt takes on trust.
type walker struct {
	tx      *Tx
	buckets bool // the tree is the root, whose values are buckets
	from    []byte
	reverse bool
	visit   Visitor
	claimed pageSet // the pages met so far
	buffers [maxDepth][]byte
	// keepPages keeps what was visited valid. mapped is then the file, if it can be mapped.
	keepPages bool
	mapped    []byte
	// flaws, if set, collects those of the bucket called name.
	flaws *[]Flaw
	name  string
	// packed is the length of the node last parsed, or 0 if there was a gap before or between its pairs.
	packed int
}

// extend returns the size bytes at offset, of which it is given the first.
func (w *walker) extend(page []byte, offset int64, size int) ([]byte, error) {
	if w.mapped != nil {
		return w.mapped[offset:][:size:size], nil
	}
	have := len(page)
	page = slices.Grow(page, size-have)[:size]
	if _, err := w.tx.file.file.ReadAt(page[have:], offset+int64(have)); err != nil {
		return nil, Corrupt("page %d cannot be read (%v)", offset/w.tx.meta.pageSize(), err)
	}
	return page, nil
}

func (w *walker) read(id uint64, depth int) ([]byte, error) {
	m := &w.tx.meta
	if id < 2 || id >= m.pages() || depth >= maxDepth {
		return nil, Corrupt("its tree points to the impossible page %d", id)
	}
	size, offset := int(m.pageSize()), int64(id)*m.pageSize()
	page, err := w.extend(w.buffers[depth][:0], offset, size)
	if err != nil {
		return nil, err
	}
	span := 1 + uint64(native.Uint32(page[pageOverflow:]))
	if native.Uint64(page) != id || id+span > m.pages() || span*uint64(size) > maxNodeBytes {
		return nil, Corrupt("page %d, at byte %d, was overwritten", id, offset)
	}
	for p := id; p < id+span; p++ {
		if w.claimed.has(p) {
			return nil, Corrupt("page %d is used twice", p)
		}
		w.claimed.add(p)
	}
	if page, err = w.extend(page, offset, int(span)*size); !w.keepPages {
		w.buffers[depth] = page
	}
	return page, err
}

// elements parses a node whose keys must lie in [low, high).
func (w *walker) elements(page, low, high []byte) (elements []element, leaf, ok bool) {
	if len(page) < pageHeaderSize {
		return nil, false, false
	}
	flags, count := native.Uint16(page[pageFlags:]), int(native.Uint16(page[pageCount:]))
	leaf = flags == leafPage
	branch := flags == branchPage && count > 0
	if !leaf && !branch || pageHeaderSize+count*elementSize > len(page) {
		return nil, false, false
	}
	elements = make([]element, count)
	free := uint64(pageHeaderSize + count*elementSize)
	gap := false
	for i := range elements {
		at := pageHeaderSize + i*elementSize
		word := func(n int) uint64 { return uint64(native.Uint32(page[at+4*n:])) }
		e := &elements[i]
		start, keySize, valueSize := uint64(at)+word(0), word(1), uint64(0)
		if leaf {
			start, keySize, valueSize = uint64(at)+word(1), word(2), word(3)
			if (word(0)&bucketLeaf != 0) != w.buckets {
				return nil, false, false
			}
		} else {
			e.child = native.Uint64(page[at+8:])
		}
		end := start + keySize + valueSize
		if keySize == 0 || start < free || end > uint64(len(page)) {
			return nil, false, false
		}
		gap = gap || start != free
		e.key, e.value, free = page[start:start+keySize], page[start+keySize:end], end
		order := bytes.Compare(e.key, low)
		if order < 0 || order == 0 && i > 0 || high != nil && bytes.Compare(e.key, high) >= 0 {
			return nil, false, false
		}
		low = e.key
	}
	if w.packed = int(free); gap {
		w.packed = 0
	}
	return elements, leaf, true
}

func (w *walker) descend(id uint64, depth int, low, high []byte) error {
	page, err := w.read(id, depth)
	if err != nil {
		return err
	}
	elements, leaf, ok := w.elements(page, low, high)
	if !ok {
		return Corrupt("page %d, at byte %d, is malformed", id, int64(id)*w.tx.meta.pageSize())
	}
	// bbolt writes a node's pairs end to end, and keeps no empty node in a bucket.
	if w.packed == 0 || len(elements) == 0 && !w.buckets {
		w.flaw(fmt.Sprintf("page %d", id), elements, low)
	}
	// bbolt finds a node in its parent by its first key. Without a match it would list the node twice.
	if depth > 0 && len(elements) > 0 && !bytes.Equal(elements[0].key, low) {
		w.note(fmt.Sprintf("page %d starts with another key than its parent says", id), low)
	}
	if leaf {
		w.checkLaterPages(id, page, elements)
		return w.visitLeaf(elements)
	}
	for i := range elements {
		if w.reverse {
			i = len(elements) - 1 - i
		}
		next := high
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		if next != nil && bytes.Compare(next, w.from) <= 0 {
			continue
		}
		if err := w.descend(elements[i].child, depth+1, elements[i].key, next); err != nil {
			return err
		}
	}
	return nil
}

// checkLaterPages finds a page of a large leaf that was never written. Inside one value, nothing else would show that.
func (w *walker) checkLaterPages(id uint64, node []byte, elements []element) {
	size := int(w.tx.meta.pageSize())
	for at := size; w.flaws != nil && at < w.packed; at += size {
		page, later := node[at:at+size], id+uint64(at/size)
		blank := page[0] == 0 && w.packed-at >= minZeros && !allZeros(node[at-zerosSlack-1:at]) && allZeros(page)
		if blank || startsAnything(page, later) {
			// The first record whose value reaches the page.
			i := slices.IndexFunc(elements, func(e element) bool { return cap(node)-cap(e.value)+len(e.value) > at })
			w.note(fmt.Sprintf("page %d, in the middle of a value, was overwritten", later), elements[i].key)
		}
	}
}

func (w *walker) visitLeaf(elements []element) error {
	if w.reverse {
		slices.Reverse(elements)
	}
	for _, e := range elements {
		if bytes.Compare(e.key, w.from) < 0 {
			continue
		}
		if err := w.visit(e.key, e.value); err != nil {
			return err
		}
	}
	return nil
}

// bucket walks the bucket that a value of the root tree describes.
func (w *walker) bucket(name, value []byte) error {
	if len(value) < bucketHeader {
		return Corrupt("bucket %.40q is malformed", name)
	}
	if root := native.Uint64(value); root != 0 {
		return w.descend(root, 0, nil, nil)
	}
	elements, leaf, ok := w.elements(value[bucketHeader:], nil, nil)
	if !ok || !leaf {
		return Corrupt("bucket %.40q is malformed", name)
	}
	if w.packed != len(value)-bucketHeader {
		w.flaw(fmt.Sprintf("bucket %.40q", name), elements, nil)
	}
	return w.visitLeaf(elements)
}

func (tx *Tx) eachBucket(claimed pageSet, flaws *[]Flaw, visit Visitor) error {
	root := walker{tx: tx, buckets: true, claimed: claimed, flaws: flaws, visit: visit}
	return unlessStop(root.descend(tx.meta.root(), 0, nil, nil))
}

func (tx *Tx) walk(bucket string, w *walker) error {
	w.tx, w.claimed = tx, pageSet{}
	return tx.eachBucket(w.claimed, nil, func(name, value []byte) error {
		if string(name) != bucket {
			return nil
		}
		return w.bucket(name, value)
	})
}

func (tx *Tx) each(bucket string, from []byte, visit Visitor) error {
	return tx.walk(bucket, &walker{from: from, visit: visit})
}

// Each visits a bucket in order. One that does not exist is empty.
func (tx *Tx) Each(bucket string, visit Visitor) error { return tx.each(bucket, nil, visit) }

// HasBuckets reports whether all the named buckets exist.
func (tx *Tx) HasBuckets(names ...string) (bool, error) {
	found := 0
	err := tx.EachBucket(func(name string) {
		if slices.Contains(names, name) {
			found++
		}
	})
	return found == len(names), err
}

// EachBucket visits the names of the buckets.
func (tx *Tx) EachBucket(visit func(name string)) error {
	return tx.eachBucket(pageSet{}, nil, func(name, _ []byte) error {
		visit(string(name))
		return nil
	})
}

// LastKey returns a bucket's greatest key, or nil if it has none.
func (tx *Tx) LastKey(bucket string) (key []byte, err error) {
	err = tx.walk(bucket, &walker{reverse: true, visit: func(k, _ []byte) error {
		key = bytes.Clone(k)
		return ErrStop
	}})
	return key, err
}
