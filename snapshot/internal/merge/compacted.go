package merge

import (
	"slices"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// A compaction removes a deleted key's records and then its deletion, so an old copy of a page can bring the key back.
// This file finds the records that were removed.

// markStaleLeaves finds the leaves that hold what their own tree's compaction has removed. A write of such a leaf was
// lost, so it is no witness of what is live.
func (r *Records) markStaleLeaves() (found bool) {
	r.eachWithPrevious(func(previous, c *change) {
		if c.deleted && c.revision < c.leaf.finished {
			c.leaf.stale = true
		}
		if previous != nil && c.revision <= previous.leaf.finished && c.revision > previous.revision {
			if c.liveAt >= previous.liveAt {
				previous.leaf.stale = true
			} else {
				previous.disputed = true
			}
		}
	})
	for _, c := range r.commits() {
		for _, n := range c.nodes {
			if n.leaf != nil && n.leaf.stale {
				c.faultf("page %d holds older data", n.leaf.page)
				found = true
			}
		}
	}
	return found
}

// markForeign finds what a backup from before a rollback has, in the revisions that the restore skipped. A member's
// leaf that is older than its tree looks the same.
func (r *Records) markForeign() {
	r.eachWithPrevious(func(previous, c *change) {
		if previous != nil && !c.leaf.database.OfMember && previous.liveAt >= c.liveAt {
			outlived := previous.leaf.database.OfMember && c.revision <= previous.leaf.finished
			c.foreign = outlived && c.revision > previous.revision || previous.foreign
		} else if previous != nil && c.leaf.database == previous.leaf.database {
			c.foreign = previous.foreign
		}
	})
}

// markRemoved finds the records that some run passes over.
func (r *Records) markRemoved(runs []run) {
	type edge struct {
		at    keyspace.Place
		delta int
	}
	var edges []edge
	for _, s := range runs {
		if !s.empty() {
			edges = append(edges, edge{s.from, 1}, edge{s.to, -1})
		}
	}
	slices.SortFunc(edges, func(a, b edge) int { return a.at.Compare(b.at) })
	covering := 0
	for i := range r.changes {
		c := &r.changes[i]
		for ; len(edges) > 0 && edges[0].at.Compare(c.place()) <= 0; edges = edges[1:] {
			covering += edges[0].delta
		}
		c.removed = min(covering, 1<<14) > int(c.copies)
	}
	// A put can only have been removed for a later change. If none can be missing, one of the sources is wrong.
	superseded := map[*change]bool{}
	r.eachWithPrevious(func(previous, c *change) {
		if previous != nil && previous.removed && c.revision <= r.compacted {
			superseded[previous] = true
		}
	})
	for i := range r.changes {
		c := &r.changes[i]
		if c.removed && !c.deleted && c.key != noKey && !superseded[c] && r.outlivedCompaction(c) {
			c.removed, c.disputed = false, true
		}
	}
}

// outlivedCompaction reports whether no deletion of the change's key can have been compacted away.
func (r *Records) outlivedCompaction(c *change) bool {
	return r.forgotten.lastUpTo(r.compacted) <= c.liveAt
}

// markLeftovers is for the holes that a lost branch has left. The leaves are then probably all there, so a record that
// is only in old versions of leaves was probably deleted.
func (r *Records) markLeftovers(loose []*leaf) {
	dead := map[keyspace.Place]bool{}
	r.eachWithPrevious(func(previous, c *change) {
		if previous != nil && c.revision <= r.compacted {
			dead[previous.place()] = true
		}
		if c.removed || c.deleted && c.revision < r.compacted {
			dead[c.place()] = true
		}
	})
	current := map[keyspace.Place]bool{}
	for _, l := range loose {
		if !slices.ContainsFunc(l.records, func(rec record) bool { return dead[rec.place()] }) {
			for _, rec := range l.records {
				current[rec.place()] = true
			}
		}
	}
	for _, s := range r.lostBranches() {
		changes := r.between(s.within(span{to: start(r.compacted + 1)}))
		for i := range changes {
			c := &changes[i]
			c.leftover = c.leaf.loose && c.liveAt == c.revision && !current[c.place()]
		}
	}
}

// lostBranches lists the spans of the branches that were lost, in files that still have all their pages and in which
// no compaction was under way.
func (r *Records) lostBranches() spans {
	var lost []span
	for _, c := range r.commits() {
		for i, n := range c.nodes {
			if n.leaf == nil && n.branch && c.finished == r.compacted && len(c.Database.image.Faults) == 0 {
				lost = append(lost, c.spanOf(i))
			}
		}
	}
	return union(lost)
}
