package merge

import (
	"bytes"
	"iter"
	"slices"
)

// Shared counts the places at which two databases' trees have equal records, and those at which they differ.
func Shared(a, b *Database) (equal, different int) {
	cursors := [2]func() (*record, bool){}
	for i, db := range []*Database{a, b} {
		var stop func()
		cursors[i], stop = iter.Pull(db.treeRecords)
		defer stop()
	}
	x, moreX := cursors[0]()
	y, moreY := cursors[1]()
	for moreX && moreY {
		order := x.place().Compare(y.place())
		switch {
		case order != 0 || x.condition != sound || y.condition != sound:
		case bytes.Equal(a.bytesOf(x), b.bytesOf(y)):
			equal++
		default:
			different++
		}
		if order <= 0 {
			x, moreX = cursors[0]()
		}
		if order >= 0 {
			y, moreY = cursors[1]()
		}
	}
	return equal, different
}

// treeRecords yields, in order, those of the commit with the most nodes.
func (db *Database) treeRecords(yield func(*record) bool) {
	if len(db.Commits) == 0 {
		return
	}
	for _, n := range slices.MaxFunc(db.Commits, func(a, b *Commit) int { return len(a.nodes) - len(b.nodes) }).nodes {
		for i := 0; n.leaf != nil && i < len(n.leaf.records); i++ {
			if !yield(&n.leaf.records[i]) {
				return
			}
		}
	}
}
