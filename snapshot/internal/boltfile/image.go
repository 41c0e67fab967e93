package boltfile

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/requorum/requorum/snapshot/internal/fileio"
)

// Image is a database at rest that may be damaged anywhere. Where a Tx stops at the first fault, an Image reads on.
type Image struct {
	// Bytes is the file. A page that the disk cannot read is zeros here.
	Bytes    []byte
	PageSize int
	// Faults are clauses about the file as a whole.
	Faults []string

	metas [2]meta
}

// MapImage maps a file, until Close. It returns a *CorruptError if no part of the file looks like a database.
func MapImage(file *os.File) (*Image, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.Size() == 0:
		return nil, Corrupt("it is empty")
	case info.Size() > maxBytes:
		return nil, Corrupt("it has %d bytes, which is more than any etcd holds", info.Size())
	}
	mapped, unreadable, err := fileio.MmapReadable(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", file.Name(), err)
	}
	im, err := NewImage(mapped)
	if err != nil {
		fileio.Munmap(mapped)
		return nil, err
	}
	if unreadable > 0 {
		im.Faults = append(im.Faults, fmt.Sprintf("the disk cannot read %d of its bytes", unreadable))
	}
	return im, nil
}

// Close ends the mapping that MapImage made.
func (im *Image) Close() { fileio.Munmap(im.Bytes) }

// NewImage is MapImage for bytes in memory.
func NewImage(content []byte) (*Image, error) {
	im := &Image{Bytes: content, metas: readMetas(bytes.NewReader(content))}
	var claimed uint64
	for id, m := range im.metas {
		if !m.valid() {
			im.Faults = append(im.Faults, fmt.Sprintf("its header on page %d is invalid", id))
			continue
		}
		im.PageSize, claimed = int(m.pageSize()), max(claimed, m.pages())
	}
	if im.PageSize = cmp.Or(im.PageSize, guessPageSize(content)); im.PageSize == 0 {
		return nil, Corrupt("no page of it is that of a bbolt database")
	}
	if claimed > im.Pages() {
		im.Faults = append(im.Faults, fmt.Sprintf("it is truncated at %d of %d pages", im.Pages(), claimed))
	}
	return im, nil
}

// guessPageSize finds the first page that carries its own number. It returns 0 if there is none.
func guessPageSize(content []byte) int {
	for at := minPageSize; at < len(content); at += minPageSize {
		if page := content[at:]; startsNode(page) {
			size := uint64(at) / native.Uint64(page)
			if size >= minPageSize && size <= maxPageSize && size&(size-1) == 0 && uint64(at)%size == 0 {
				return int(size)
			}
		}
	}
	return 0
}

// Pages counts the whole pages in the file.
func (im *Image) Pages() uint64 { return uint64(len(im.Bytes) / im.PageSize) }

// StartsNode reports whether a page is the first of a leaf, a branch or a freelist, wherever that belongs.
func (im *Image) StartsNode(id uint64) bool {
	return startsAnything(im.Bytes[id*uint64(im.PageSize):], id)
}

func startsAnything(page []byte, id uint64) bool {
	if len(page) < pageHeaderSize {
		return false
	}
	flags := native.Uint16(page[pageFlags:])
	numbered := native.Uint64(page) == id && (flags == leafPage || flags == branchPage || flags == freelistPage)
	return numbered || startsNode(page)
}

// startsNode goes by the first key, which bbolt puts right behind the list of elements.
func startsNode(page []byte) bool {
	if len(page) < pageHeaderSize+elementSize {
		return false
	}
	id, count := native.Uint64(page), uint32(native.Uint16(page[pageCount:]))
	if id < 2 || id > maxBytes/minPageSize || count == 0 {
		return false
	}
	switch first := page[pageHeaderSize:]; native.Uint16(page[pageFlags:]) {
	case leafPage:
		return native.Uint32(first[4:]) == count*elementSize
	case branchPage:
		return native.Uint32(first) == count*elementSize
	}
	return false
}

// Root is the list of the buckets, as of one commit.
type Root struct {
	// Header is the page of the header that leads to the root. It is NoHeader for one from StrayRoots.
	Header int
	// Fault says why some buckets are missing, or is empty.
	Fault string

	buckets map[string][]byte
}

// NoHeader marks a root that no header leads to.
const NoHeader = -1

// Roots returns the root of each valid header, the newer first.
func (im *Image) Roots() (roots []Root) {
	for id, m := range im.metas {
		if m.valid() && int(m.pageSize()) == im.PageSize {
			roots = append(roots, im.root(id, m.root()))
		}
	}
	if len(roots) == 2 && im.metas[1].txID() > im.metas[0].txID() {
		slices.Reverse(roots)
	}
	return roots
}

// StrayRoots looks through every page for the roots that earlier commits have left. It keeps only the small buckets
// that lie inside a root, since the pages below may have been reused unnoticed.
func (im *Image) StrayRoots() (roots []Root) {
	const maxRoots = 256
	for id := uint64(2); id < im.Pages() && len(roots) < maxRoots; id++ {
		page := im.Bytes[id*uint64(im.PageSize):]
		isLeaf := startsNode(page) && native.Uint16(page[pageFlags:]) == leafPage
		if isLeaf && native.Uint32(page[pageHeaderSize:])&bucketLeaf != 0 {
			root := im.root(NoHeader, id)
			root.Fault = cmp.Or(root.Fault, "no header leads to its root")
			maps.DeleteFunc(root.buckets, func(_ string, value []byte) bool {
				return len(value) < bucketHeader || native.Uint64(value) != 0
			})
			roots = append(roots, root)
		}
	}
	return roots
}

func (im *Image) root(header int, page uint64) Root {
	root := Root{Header: header, buckets: map[string][]byte{}}
	im.walk(page, true, func(leaf Leaf) {
		root.Fault = cmp.Or(root.Fault, leaf.Fault)
		for _, pair := range leaf.Pairs {
			root.buckets[string(pair.Key)] = pair.Value
		}
	})
	return root
}

// Walk visits a bucket's leaves in order, and each node that has been lost in their place.
func (im *Image) Walk(root Root, bucket string, visit func(Leaf)) {
	value := root.buckets[bucket]
	malformed := Leaf{Fault: fmt.Sprintf("bucket %q is malformed", bucket)}
	switch {
	case value == nil && root.Fault != "":
		visit(Leaf{Fault: root.Fault, Branch: true})
	case value == nil:
	case len(value) < bucketHeader:
		visit(malformed)
	case native.Uint64(value) != 0:
		im.walk(native.Uint64(value), false, visit)
	default:
		w := walker{}
		elements, leaf, ok := w.elements(value[bucketHeader:], nil, nil)
		if !ok || !leaf || w.packed != len(value)-bucketHeader {
			visit(malformed)
			return
		}
		visit(Leaf{Pairs: pairsOf(elements)})
	}
}

// Offset returns where a part of Bytes begins.
func (im *Image) Offset(part []byte) int { return cap(im.Bytes) - cap(part) }
