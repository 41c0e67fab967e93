package merge

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// Records is the key bucket, as far as the databases hold it between them.
type Records struct {
	databases []*Database
	// changes are in the order of their places.
	changes []change
	// keys has each key once. A change names its key by the index here.
	keys  []string
	keyID map[string]int32

	// compacted is the newest compaction, and top the newest revision, that any database shows.
	compacted, top int64
	// holes may have held the last record of a key. forgotten may have held any record, such as a deletion.
	holes, forgotten spans
	// openEnded says that there may have been later records than top.
	openEnded bool
}

// change is a record, with what all its copies say of it.
type change struct {
	*record
	leaf *leaf
	// liveAt is a revision up to which no compaction had removed the record.
	liveAt int64
	key    int32
	// copies counts the runs that hold the record.
	copies int16
	// removed says that a compaction has dropped the record from another run.
	removed bool
	// disputed says that the databases contradict each other on the record.
	disputed bool
	// foreign says that a member's compaction would have removed the key's earlier record for this one, and has not.
	foreign bool
	// leftover says that the record is only in old versions of leaves whose last versions are probably all there.
	leftover bool
	// unlogged says that the log should have written the record, and did not.
	unlogged bool
}

// noKey is that of the marker which a restore leaves.
const noKey = -1

// Merge joins the records of databases of one history. The first that is of a member, or else the newest, has the end.
func Merge(ctx context.Context, databases []*Database) (*Records, error) {
	r := &Records{databases: databases, keyID: map[string]int32{}, compacted: 1}
	for _, c := range r.commits() {
		r.compacted = max(r.compacted, c.compacted)
	}
	r.collect(nil)
	if r.markStaleLeaves() {
		r.collect(nil)
	}
	runs := r.treeRuns()
	r.findHoles(runs)
	r.openEnded = !r.knowsEnd()
	loose, looseRuns, err := r.carveHoles(ctx)
	if err != nil {
		return nil, err
	}
	if len(loose) > 0 {
		r.collect(loose)
		runs = append(runs, looseRuns...)
		r.findHoles(runs)
	}
	r.markForeign()
	r.markRemoved(runs)
	r.markLeftovers(loose)
	r.checkHistories()
	return r, ctx.Err()
}

// Revision returns the newest that any database shows.
func (r *Records) Revision() int64 { return r.top }

// Disputed reports whether the databases contradict each other, or themselves.
func (r *Records) Disputed() bool {
	return slices.ContainsFunc(r.changes, func(c change) bool { return c.disputed })
}

// Contradicted reports whether a backup has changes that a member, by all signs, never had.
func (r *Records) Contradicted(db *Database) bool {
	return slices.ContainsFunc(r.changes, func(c change) bool { return c.foreign && c.leaf.database == db })
}

func (r *Records) commits() (all []*Commit) {
	for _, db := range r.databases {
		all = append(all, db.Commits...)
	}
	return all
}

func (c *Commit) trusts(n node) bool { return !c.astray && n.leaf != nil && !n.leaf.stale }

// knowsEnd reports whether the newest commit of all still has its last leaf.
func (r *Records) knowsEnd() bool {
	candidates := slices.DeleteFunc(slices.Clone(r.databases), func(db *Database) bool { return !db.OfMember })
	if len(candidates) == 0 {
		candidates = r.databases
	}
	var known, unknown uint64
	for _, db := range candidates {
		if db.knowsEnd() {
			known = max(known, db.Index()+1)
		} else {
			unknown = max(unknown, db.Index()+1)
		}
	}
	return known > unknown
}

func (db *Database) knowsEnd() bool {
	return db.Headers == 2 && db.Commits[0].endsWhole() && db.Commits[0].Index == db.Index()
}

func (c *change) parse() *keyspace.Record { return c.leaf.database.parse(c.record) }

func (r *Records) intern(key []byte) int32 {
	if len(key) == 0 {
		return noKey
	}
	id, known := r.keyID[string(key)]
	if !known {
		id = int32(len(r.keys))
		r.keys = append(r.keys, string(key))
		r.keyID[r.keys[id]] = id
	}
	return id
}

// collect lists the records of the trees and of these loose leaves, each place once.
func (r *Records) collect(loose []*leaf) {
	holders, leaves, count := map[*leaf]int16{}, slices.Clone(loose), 0
	for _, c := range r.commits() {
		for _, n := range c.nodes {
			if !c.trusts(n) {
				continue
			}
			if holders[n.leaf]++; holders[n.leaf] == 1 {
				leaves = append(leaves, n.leaf)
			}
		}
	}
	for _, l := range leaves {
		count += len(l.records)
	}
	all := slices.Grow(r.changes[:0], count)
	for _, l := range leaves {
		for i := range l.records {
			rec := &l.records[i]
			all = append(all, change{record: rec, leaf: l, liveAt: max(rec.revision, l.compacted), copies: max(holders[l], 1)})
		}
	}
	slices.SortStableFunc(all, func(a, b change) int { return a.place().Compare(b.place()) })
	r.changes = all[:0]
	for len(all) > 0 {
		n := 1
		for n < len(all) && all[n].place() == all[0].place() {
			n++
		}
		best := chooseCopy(all[:n])
		best.key = r.intern(best.parse().Key)
		r.changes, all = append(r.changes, best), all[n:]
	}
}

// chooseCopy takes the soundest copy of one record, a tree's before a loose one, and then the most common.
func chooseCopy(copies []change) change {
	const maxCompared = 16
	if len(copies) == 1 {
		return copies[0]
	}
	rank := func(c change) int {
		if c.leaf.loose {
			return 2*int(c.condition) + 1
		}
		return 2 * int(c.condition)
	}
	slices.SortStableFunc(copies, func(a, b change) int { return rank(a) - rank(b) })
	equals := copies[:sort.Search(min(len(copies), maxCompared), func(i int) bool {
		return rank(copies[i]) > rank(copies[0])
	})]
	// A file has one vote, however many of its pages hold the record.
	voters := func(c change) map[*Database]bool {
		agreeing := map[*Database]bool{}
		for _, other := range equals {
			if bytes.Equal(c.leaf.database.bytesOf(c.record), other.leaf.database.bytesOf(other.record)) {
				agreeing[other.leaf.database] = true
			}
		}
		return agreeing
	}
	best := slices.MaxFunc(equals, func(a, b change) int { return len(voters(a)) - len(voters(b)) })
	best.disputed = slices.ContainsFunc(equals, func(c change) bool {
		differs := !bytes.Equal(c.leaf.database.bytesOf(c.record), best.leaf.database.bytesOf(best.record))
		return differs && len(voters(c)) == len(voters(best))
	})
	best.copies = 0
	for _, c := range copies {
		best.copies, best.liveAt = min(best.copies+c.copies, 1<<14), max(best.liveAt, c.liveAt)
	}
	return best
}

// eachWithPrevious visits each change of a key, with the one before it or nil.
func (r *Records) eachWithPrevious(visit func(previous, c *change)) {
	last := make([]*change, len(r.keys))
	for i := range r.changes {
		if c := &r.changes[i]; c.key != noKey {
			visit(last[c.key], c)
			last[c.key] = c
		}
	}
}

// between returns the changes in a span.
func (r *Records) between(s span) []change {
	search := func(p keyspace.Place) int {
		return sort.Search(len(r.changes), func(i int) bool { return r.changes[i].place().Compare(p) >= 0 })
	}
	first := search(s.from)
	return r.changes[first:max(first, search(s.to))]
}

func (r *Records) at(revision int64) []change {
	return r.between(span{start(revision), start(revision + 1)})
}

// OpenEnded reports whether the newest database has lost its end, so that only a log can say what came last.
func (r *Records) OpenEnded() bool { return r.openEnded }
