// Package merge makes one set of live keys from databases that are each damaged, and from the log.
//
// A record of the key bucket describes itself, and is the same on every member, so records are merged and pages never.
// The work has four parts: read what each tree still leads to (database.go), fill the holes with records found in any
// page (carve.go, records.go), follow the log through the holes that are left and on to its end (anchors.go,
// follow.go), and decide what is known of each key (result.go).
package merge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/requorum/requorum/snapshot/internal/boltfile"
	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

const keyBucket = "key"

// smallBuckets are all of etcd's but the key bucket.
var smallBuckets = []string{
	"meta", "lease", "alarm", "cluster", "members", "members_removed", "auth", "authUsers", "authRoles",
}

// Database is what can be read of one file.
type Database struct {
	Name string
	// OfMember says that the file lies beside the log, so that its indexes are that log's.
	OfMember bool
	// Commits has one for each header, the newer first, and then at most one that no header leads to.
	Commits []*Commit
	// Headers counts the valid ones.
	Headers int

	image *boltfile.Image
	// leaves has those of the key bucket by their page, as two commits share most.
	leaves map[uint64]*leaf
}

// Commit is a database as one of its roots has it.
type Commit struct {
	Database *Database
	// Header is the page of its header, or boltfile.NoHeader.
	Header int
	// Index is the consistent index, and Term that entry's, which etcd 3.4 does not store.
	Index, Term uint64
	// Revision is that of the last record that the tree leads to.
	Revision int64
	// Faults are clauses. A commit with none is whole, as far as its file can show.
	Faults  []string
	Buckets map[string]Bucket

	// A compaction was scheduled at compacted, and had ended at finished.
	compacted, finished int64
	nodes               []node
	// astray says that the tree is not the commit's own, so what it lacks means nothing.
	astray bool
}

// Bucket is one of the small buckets.
type Bucket struct {
	Pairs []boltfile.Pair
	Whole bool
}

// node is a leaf of the key bucket's tree or, with a nil leaf, a node that was lost.
type node struct {
	low    keyspace.Place
	leaf   *leaf
	branch bool
}

// leaf is records that were written side by side.
type leaf struct {
	database    *Database
	page, pages uint64
	records     []record
	// A tree's leaf holds only what had outlived these compactions. Both are 0 for a loose leaf.
	compacted, finished int64
	// loose says that no tree leads to the leaf, and stale that a later version of it was written.
	loose, stale bool
}

// condition is how far a record's value can be trusted.
type condition uint8

const (
	sound condition = iota
	// suspect values may be torn, and broken ones are.
	suspect
	broken
)

// record is one pair of the key bucket. There can be millions, so it only says where the pair is.
type record struct {
	revision  int64
	offset    int64
	sub, size int32
	deleted   bool
	condition condition
}

func (r *record) place() keyspace.Place {
	return keyspace.Place{Revision: r.revision, Sub: int64(r.sub)}
}

// Read walks every tree of an image. It returns a *boltfile.CorruptError for a database that is not etcd's.
func Read(ctx context.Context, name string, image *boltfile.Image) (*Database, error) {
	db := &Database{Name: name, image: image, leaves: map[uint64]*leaf{}}
	for _, root := range image.Roots() {
		db.Commits, db.Headers = append(db.Commits, db.readCommit(root)), db.Headers+1
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	if len(db.Commits) > 0 && db.Commits[0].Whole() && len(db.Commits[0].Buckets["meta"].Pairs) == 0 {
		return nil, boltfile.Corrupt("it is a bbolt database, but holds nothing of etcd's")
	}
	if !slices.ContainsFunc(db.Commits, (*Commit).hasSmallBuckets) {
		var strays []*Commit
		for _, root := range image.StrayRoots() {
			strays = append(strays, db.readCommit(root))
		}
		if len(strays) > 0 {
			db.Commits = append(db.Commits, slices.MaxFunc(strays, func(a, b *Commit) int {
				return cmp.Or(cmp.Compare(a.compacted, b.compacted), cmp.Compare(a.Index, b.Index))
			}))
		}
	}
	db.compareCommits()
	return db, ctx.Err()
}

// Whole reports whether no fault was found in the commit.
func (c *Commit) Whole() bool { return len(c.Faults) == 0 }

func (c *Commit) hasSmallBuckets() bool {
	return !slices.ContainsFunc(smallBuckets, func(name string) bool { return !c.Buckets[name].Whole })
}

func (c *Commit) faultf(format string, args ...any) {
	const maxFaults = 1000
	if fault := fmt.Sprintf(format, args...); len(c.Faults) < maxFaults && !slices.Contains(c.Faults, fault) {
		c.Faults = append(c.Faults, fault)
	}
}

// Faults lists what is wrong with the file, and with its newest commit.
func (db *Database) Faults() []string {
	if len(db.Commits) == 0 {
		return db.image.Faults
	}
	return slices.Concat(db.image.Faults, db.Commits[0].Faults)
}

// Index is the highest consistent index in the file, or 0 if none can be read.
func (db *Database) Index() (index uint64) {
	for _, c := range db.Commits {
		index = max(index, c.Index)
	}
	return index
}

// Revision is the highest that any tree leads to, or was compacted at.
func (db *Database) Revision() (revision int64) {
	for _, c := range db.Commits {
		if c.Revision > 0 || c.compacted > 1 {
			revision = max(revision, c.Revision, c.compacted)
		}
	}
	return revision
}

func (db *Database) readCommit(root boltfile.Root) *Commit {
	c := &Commit{Database: db, Header: root.Header, Buckets: map[string]Bucket{}}
	for _, name := range smallBuckets {
		bucket := Bucket{Whole: true}
		db.image.Walk(root, name, func(l boltfile.Leaf) {
			for _, pair := range l.Pairs {
				if keyspace.WellFormed(name, pair.Key, pair.Value) {
					bucket.Pairs = append(bucket.Pairs, pair)
				} else {
					l.Fault = fmt.Sprintf("a record in bucket %q is malformed", name)
				}
			}
			if l.Fault != "" {
				bucket.Whole = false
				c.faultf("%s", l.Fault)
			}
		})
		c.Buckets[name] = bucket
	}
	for _, pair := range c.Buckets["meta"].Pairs {
		switch string(pair.Key) {
		case "consistent_index":
			c.Index, _ = keyspace.ParseCounter(pair.Value)
		case "term":
			c.Term, _ = keyspace.ParseCounter(pair.Value)
		case "finishedCompactRev":
			c.finished, _ = keyspace.ParseRevision(pair.Value)
		case "scheduledCompactRev":
			c.compacted, _ = keyspace.ParseRevision(pair.Value)
		}
	}
	// Revision 1 is that of the empty cluster, and has no record.
	c.compacted = max(c.compacted, c.finished, 1)
	db.image.Walk(root, keyBucket, c.addNode)
	c.checkSequence()
	return c
}

func (c *Commit) addNode(l boltfile.Leaf) {
	n := node{branch: l.Branch}
	n.low, _ = keyspace.ParsePlace(l.Low)
	if l.Fault != "" {
		c.faultf("%s", l.Fault)
	} else if n.leaf = c.Database.readLeaf(l); n.leaf == nil {
		c.faultf("page %d has a malformed record", l.Page)
	} else {
		n.leaf.compacted, n.leaf.finished = max(n.leaf.compacted, c.compacted), max(n.leaf.finished, c.finished)
		for _, r := range n.leaf.records {
			if c.Revision = r.revision; r.condition != sound {
				c.faultf("the value of revision %d, on page %d, is torn", r.revision, l.Page)
			}
		}
	}
	c.nodes = append(c.nodes, n)
}

// readLeaf returns nil if a record is malformed. The others are then found by carve.
func (db *Database) readLeaf(l boltfile.Leaf) *leaf {
	if known := db.leaves[l.Page]; known != nil {
		return known
	}
	read := &leaf{database: db, page: l.Page, pages: l.Pages, records: make([]record, len(l.Pairs))}
	for i, pair := range l.Pairs {
		var ok bool
		if read.records[i], ok = db.readRecord(pair.Key, pair.Value); !ok {
			return nil
		}
	}
	if last := len(read.records) - 1; last >= 0 && (l.Overwritten || db.endsEarly(&read.records[last])) {
		read.records[last].condition = max(read.records[last].condition, suspect)
	}
	if l.Page != 0 {
		db.leaves[l.Page] = read
	}
	return read
}

func (db *Database) readRecord(k, v []byte) (_ record, ok bool) {
	var parsed keyspace.Record
	if keyspace.ParseRecord(&parsed, k, v) != nil || parsed.Sub > math.MaxInt32 {
		return record{}, false
	}
	r := record{
		revision: parsed.Revision, sub: int32(parsed.Sub), deleted: parsed.Deleted,
		offset: int64(db.image.Offset(v)), size: int32(len(v)),
	}
	switch value := parsed.Value; {
	case len(value) == 0:
	case keyspace.Undecodable(value):
		r.condition = broken
	case boltfile.HasBlankSector(value, db.image.Offset(value)), db.image.HasEndOfPage(value), holdsRecord(value):
		r.condition = suspect
	}
	return r, true
}

// endsEarly reports whether a leaf's last value runs into the zeros behind an older and shorter leaf.
func (db *Database) endsEarly(last *record) bool {
	value := db.parse(last).Value
	return len(value) > 0 && boltfile.EndsInForeignZeros(value, db.image.Offset(value))
}

// parse returns a record's contents. Their slices point into the file.
func (db *Database) parse(r *record) *keyspace.Record {
	const tombstoneSize = keySize + 1
	parsed, size := &keyspace.Record{}, int64(keySize)
	if r.deleted {
		size = tombstoneSize
	}
	_ = keyspace.ParseRecord(parsed, db.image.Bytes[r.offset-size:r.offset], db.bytesOf(r)) // it was parsed before
	return parsed
}

// bytesOf returns a record's KeyValue message.
func (db *Database) bytesOf(r *record) []byte { return db.image.Bytes[r.offset:][:r.size] }

// checkSequence finds a leaf that is an older version of itself, by the revisions that it lacks.
func (c *Commit) checkSequence() {
	var last keyspace.Place
	afterLoss := false
	for i, n := range c.nodes {
		if n.leaf == nil {
			afterLoss = true
			continue
		}
		for j := range n.leaf.records {
			r := &n.leaf.records[j]
			if !afterLoss && !r.follows(last, c.compacted) {
				c.faultf("the revisions before %d are missing", r.revision)
				c.astray = c.astray || i == 0 && j == 0
			}
			last, afterLoss = r.place(), false
		}
	}
}

// follows reports whether nothing can be missing before a record, except what a compaction has removed.
func (r *record) follows(last keyspace.Place, compacted int64) bool {
	isMarker := r.size == 0 // a restore has raised the revision
	return isMarker || adjoins(last, r.place(), compacted)
}

func adjoins(last, next keyspace.Place, compacted int64) bool {
	return next.Revision <= compacted || next == after(last) ||
		next == keyspace.Place{Revision: max(last.Revision, compacted) + 1}
}

func after(p keyspace.Place) keyspace.Place {
	return keyspace.Place{Revision: p.Revision, Sub: p.Sub + 1}
}

// endsWhole reports whether the tree still leads to its last leaf.
func (c *Commit) endsWhole() bool {
	if len(c.nodes) == 0 || c.astray {
		return !c.astray
	}
	last := c.nodes[len(c.nodes)-1].leaf
	return last != nil && !last.stale
}

// compareCommits finds a tree whose top page is that of another time: it ends before an earlier commit's does.
func (db *Database) compareCommits() {
	for _, c := range db.Commits {
		for _, earlier := range db.Commits {
			// A compaction can take away the last revision, if that was a deletion.
			endsEarlier := c.Revision < earlier.Revision && (earlier.Revision > c.compacted || earlier.compacted == c.compacted)
			if earlier.Index <= c.Index && endsEarlier && c.endsWhole() && earlier.finished == c.finished {
				c.astray = true
				c.faultf("its keys end at revision %d, though an earlier commit has reached %d", c.Revision, earlier.Revision)
			}
		}
	}
}
