package merge

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// run is a span of which one source has every record, but for those that a compaction has removed.
type run struct {
	span
	compacted int64
}

// runsOf splits records wherever a revision is missing that no compaction explains.
type runsOf struct {
	compacted int64
	runs      []run
	open      bool
	last      keyspace.Place
}

func (b *runsOf) add(r *record) {
	if !b.open || !r.follows(b.last, b.compacted) {
		b.runs = append(b.runs, run{span{from: r.place()}, b.compacted})
	}
	b.open, b.last = true, r.place()
	b.runs[len(b.runs)-1].to = after(b.last)
}

// end says that no record lies between the last one and a place.
func (b *runsOf) end(at keyspace.Place) {
	if b.open && at.Compare(b.last) > 0 && adjoins(b.last, at, b.compacted) {
		b.runs[len(b.runs)-1].to = at
	}
	b.open = false
}

func (r *Records) treeRuns() (runs []run) {
	for _, c := range r.commits() {
		if c.astray {
			continue
		}
		b := runsOf{compacted: c.compacted, open: true, runs: []run{{compacted: c.compacted}}}
		for _, n := range c.nodes {
			if !c.trusts(n) {
				b.end(n.low)
				continue
			}
			for i := range n.leaf.records {
				b.add(&n.leaf.records[i])
			}
		}
		b.end(start(max(b.last.Revision, c.compacted) + 1))
		runs = append(runs, b.runs...)
	}
	return runs
}

func (r *Records) findHoles(runs []run) {
	var covered, remembered []span
	r.top = r.compacted
	for _, s := range runs {
		covered = append(covered, s.span)
		remembered = append(remembered, s.within(span{start(s.compacted + 1), s.to}))
		r.top = max(r.top, s.last())
	}
	end := start(r.top + 1)
	r.holes, r.forgotten = union(covered).gapsBefore(end), union(remembered).gapsBefore(end)
	// A loose leaf does not say whether its last revision went on in the next.
	if !r.hasTransactions() {
		r.holes, r.forgotten = slices.DeleteFunc(r.holes, r.endsAPut), slices.DeleteFunc(r.forgotten, r.endsAPut)
	}
}

// hasTransactions reports whether any revision has a put and another change. None of Kubernetes' has.
func (r *Records) hasTransactions() bool {
	for i, c := range r.changes {
		afterPut := i > 0 && r.changes[i-1].revision == c.revision && !r.changes[i-1].deleted
		if c.key != noKey && c.sub > 0 && (afterPut || !c.deleted) {
			return true
		}
	}
	return false
}

// endsAPut reports whether a span is only the rest of a revision that began with a put.
func (r *Records) endsAPut(s span) bool {
	group := r.at(s.from.Revision)
	return s.from.Sub == 1 && s.to == start(s.from.Revision+1) && len(group) == 1 && !group[0].deleted
}

// carveHoles takes loose records only inside a hole, or in the place of a torn one. Elsewhere the trees have the last
// word: free pages also hold keys that were deleted long ago.
func (r *Records) carveHoles(ctx context.Context) (leaves []*leaf, runs []run, _ error) {
	wanted := slices.Clone(r.holes)
	for _, c := range r.changes {
		if c.condition != sound {
			wanted = append(wanted, span{c.place(), after(c.place())})
		}
	}
	if r.openEnded {
		wanted = append(wanted, span{start(r.top + 1), start(keyspace.MaxCounter)})
	}
	wanted = union(wanted)
	for _, db := range r.databases {
		if len(wanted) == 0 {
			break
		}
		// A snapshot's free pages may have been written after the snapshot began.
		limit := span{to: start(keyspace.MaxCounter)}
		if db.knowsEnd() {
			limit.to = start(max(db.Commits[0].Revision, db.Commits[0].compacted) + 1)
		}
		err := db.carve(ctx, func(records []record) {
			b := runsOf{compacted: r.compacted}
			for i := range records {
				b.add(&records[i])
			}
			for _, whole := range b.runs {
				for _, hole := range wanted.overlapping(whole.within(limit)) {
					part := whole.within(limit).within(hole)
					first := sort.Search(len(records), func(i int) bool { return records[i].place().Compare(part.from) >= 0 })
					end := sort.Search(len(records), func(i int) bool { return records[i].place().Compare(part.to) >= 0 })
					if !part.empty() {
						runs = append(runs, run{part, r.compacted})
						leaves = append(leaves, &leaf{database: db, records: records[first:end], loose: true})
					}
				}
			}
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return leaves, runs, nil
}

// checkHistories is the last guard against a tree that hides a hole: a change since the compaction must follow a put.
func (r *Records) checkHistories() {
	var hidden []span
	r.eachWithPrevious(func(previous, c *change) {
		if c.revision <= r.compacted || previous != nil && !previous.deleted {
			return
		}
		parsed := c.parse()
		before := span{start(cmp.Or(parsed.CreateRevision, 2)), c.place()}
		if created := !c.deleted && parsed.Version == 1; !created && len(r.holes.overlapping(before)) == 0 {
			hidden, c.disputed = append(hidden, before), true
		}
	})
	r.holes = union(slices.Concat(r.holes, hidden))
}
