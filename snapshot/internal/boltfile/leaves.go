package boltfile

import (
	"bytes"
	"fmt"
)

// Pair is a key and its value. Both point into an Image.
type Pair struct{ Key, Value []byte }

// Leaf is a leaf of a damaged tree or, if it has a Fault, a node that was lost with all below it.
type Leaf struct {
	// Page is 0 for a bucket that lies inside the root. Pages counts those that the leaf takes.
	Page, Pages uint64
	// Low is the first key, as the parent has it. It is nil for a tree's top node.
	Low   []byte
	Pairs []Pair
	// Fault is a clause, such as "page 7 was overwritten".
	Fault string
	// Branch says that the lost node had other nodes below it, or may have had.
	Branch bool
	// Overwritten says that the leaf's last page has other bytes than zeros behind the last value.
	Overwritten bool
}

// tolerantWalk goes through one tree. It enters no page twice, so a cycle ends it as any other fault does.
type tolerantWalk struct {
	*Image
	buckets bool
	entered pageSet
	// leafDepth is that of the deepest leaf. In a sound tree all are equally deep.
	leafDepth int
	// budget is how many more pages may be looked at. Only a tree that points to bad pages over and over uses it up.
	budget int64
	visit  func(Leaf)
}

func (im *Image) walk(top uint64, buckets bool, visit func(Leaf)) {
	w := tolerantWalk{Image: im, buckets: buckets, leafDepth: -1}
	// The first pass only finds the depth of the leaves.
	for _, w.visit = range []func(Leaf){func(Leaf) {}, visit} {
		w.entered, w.budget = pageSet{}, 4*int64(im.Pages())
		w.descend(top, 0, nil, nil)
	}
}

func (w *tolerantWalk) descend(id uint64, depth int, low, high []byte) {
	lost := func(format string, args ...any) {
		w.visit(Leaf{Page: id, Low: low, Fault: fmt.Sprintf(format, args...), Branch: depth != w.leafDepth})
	}
	node, fault := w.node(id, depth)
	if fault != "" {
		lost("page %d %s", id, fault)
		return
	}
	parser := walker{buckets: w.buckets}
	elements, leaf, ok := parser.elements(node, low, high)
	switch {
	case !ok || parser.packed == 0 || len(elements) == 0 && !w.buckets:
		lost("page %d is malformed, or holds other data", id)
	case depth > 0 && (len(elements) == 0 || !bytes.Equal(elements[0].key, low)), leaf && depth < w.leafDepth:
		lost("page %d holds older data", id)
	case leaf:
		w.entered.add(id)
		w.leafDepth = depth
		w.visit(Leaf{
			Page: id, Pages: uint64(len(node) / w.PageSize), Low: low, Pairs: pairsOf(elements),
			Overwritten: !allZeros(node[parser.packed:]),
		})
	default:
		w.entered.add(id)
		for i, child := range elements {
			next := high
			if i+1 < len(elements) {
				next = elements[i+1].key
			}
			w.descend(child.child, depth+1, child.key, next)
		}
	}
}

// node returns a node's pages, or else what is wrong with the first.
func (w *tolerantWalk) node(id uint64, depth int) (_ []byte, fault string) {
	switch {
	case id >= w.Pages():
		return nil, "lies past the end of the file"
	case id < 2 || depth >= maxDepth || w.entered.has(id) || w.budget < 0:
		return nil, "is used twice"
	}
	node := w.Bytes[id*uint64(w.PageSize):]
	span := 1 + uint64(native.Uint32(node[pageOverflow:]))
	switch {
	case native.Uint64(node) != id || span*uint64(w.PageSize) > maxNodeBytes:
		return nil, "was overwritten"
	case id+span > w.Pages():
		return nil, "runs past the end of the file"
	}
	w.budget -= int64(span)
	for next := id + 1; next < id+span; next++ {
		if w.StartsNode(next) {
			return nil, fmt.Sprintf("continues on page %d, which holds other data", next)
		}
	}
	return node[:span*uint64(w.PageSize)], ""
}

func pairsOf(elements []element) []Pair {
	pairs := make([]Pair, len(elements))
	for i, e := range elements {
		pairs[i] = Pair{e.key, e.value}
	}
	return pairs
}

func allZeros(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// EndsNode reports whether only zeros lie between an offset and the end of its page, as behind a node's last value.
func (im *Image) EndsNode(offset int) bool {
	return allZeros(im.Bytes[offset:min(len(im.Bytes), (offset+im.PageSize-1)/im.PageSize*im.PageSize)])
}

// Zeros count as a blank page or sector if there are minZeros of them, and at most zerosSlack before its start.
const minZeros, zerosSlack = 8, 2

// HasBlankSector reports whether a value, which lies at an offset of its file, looks as if a sector of it was never
// written: zeros begin just where a sector does. A value's own zeros seldom do.
func HasBlankSector(value []byte, offset int) bool {
	for at := sectorBytes - offset%sectorBytes; at < len(value); at += sectorBytes {
		if value[at] != 0 {
			continue
		}
		sector := value[at:min(len(value), at+sectorBytes)]
		switch {
		case !allZeros(sector), at > zerosSlack && allZeros(value[at-zerosSlack-1:at]):
		case len(sector) >= minZeros, bytes.IndexByte(value[:at], 0) < 0:
			return true
		}
	}
	return false
}

// EndsInForeignZeros reports whether a value ends in zeros though it has none in its first sector, as text has none.
// One zero is not enough, as that may end a string.
func EndsInForeignZeros(value []byte, offset int) bool {
	first := sectorBytes - offset%sectorBytes
	return first < len(value) && bytes.HasSuffix(value, []byte{0, 0}) && bytes.IndexByte(value[:first], 0) < 0
}

// HasEndOfPage reports whether a value has the zeros that filled an older node: they stop just where a page does.
func (im *Image) HasEndOfPage(value []byte) bool {
	const filling = 32
	for at := im.PageSize - im.Offset(value)%im.PageSize; at < len(value); at += im.PageSize {
		if value[at] != 0 && at >= filling && allZeros(value[at-filling:at]) {
			return true
		}
	}
	return false
}
