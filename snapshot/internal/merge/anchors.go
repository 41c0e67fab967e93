package merge

import (
	"bytes"
	"context"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"

	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// A log does not say at which revision an entry took effect, or whether it did. An anchor is an entry for which a
// record says so: no other entry puts the same key, value and lease.
type anchor struct {
	index    uint64
	revision int64
	// writes counts the entries up to this one that may have taken a revision.
	writes int64
	// wants is the mod revision that the entry requires of its key, or noGuard.
	wants int64
}

const noGuard = -1

// content is what a client chose for a key.
type content struct {
	key   int32
	value uint64
	lease int64
}

// requests is a first reading of the log.
type requests struct {
	// puts has the entry that asks for each content, with the index 0 if several do.
	puts map[content]anchor
	// inheriting are the keys to which an entry gives their old value or lease.
	inheriting map[int32]bool
	// leased has the keys that any record or entry attaches to each lease.
	leased map[int64][]int32
	// firstMention is the first entry that grants or revokes each lease.
	firstMention map[int64]uint64
	// writesUpTo counts, for each commit's consistent index, the entries that may have taken a revision.
	writesUpTo map[uint64]int64
	writes     int64
}

func (r *Records) readRequests(ctx context.Context, log Log) (*requests, error) {
	all := &requests{
		puts: map[content]anchor{}, inheriting: map[int32]bool{},
		leased: map[int64][]int32{}, firstMention: map[int64]uint64{}, writesUpTo: map[uint64]int64{},
	}
	for _, c := range r.commits() {
		all.writesUpTo[c.Index] = 0
	}
	var outline raftlog.Outline
	err := log.Each(ctx, log.Span, 0, func(e raftlog.Entry) error {
		if !outline.Read(e) {
			c, err := e.Command()
			if err != nil {
				return err
			}
			outline.Describe(c.Request)
			if id := c.Request.GetLeaseGrant().GetID() | c.Request.GetLeaseRevoke().GetID(); all.firstMention[id] == 0 {
				all.firstMention[id] = e.Index
			}
			if c.Request.GetLeaseRevoke() != nil {
				all.writes++
			}
		}
		if len(outline.Puts)+len(outline.Deletes) > 0 {
			all.writes++
		}
		for _, put := range outline.Puts {
			all.seePut(r.intern(put.Key), put, anchor{index: e.Index, writes: all.writes, wants: guardOf(&outline, put.Key)})
		}
		if _, wanted := all.writesUpTo[e.Index]; wanted {
			all.writesUpTo[e.Index] = all.writes
		}
		return nil
	})
	return all, err
}

func (all *requests) seePut(key int32, put raftlog.Put, entry anchor) {
	if put.IgnoreValue || put.IgnoreLease {
		all.inheriting[key] = true
	}
	if put.Lease != 0 {
		all.leased[put.Lease] = append(all.leased[put.Lease], key)
	}
	c := content{key, xxhash.Sum64(put.Value), put.Lease}
	if earlier, seen := all.puts[c]; seen && earlier.index != entry.index {
		entry.index = 0
	}
	all.puts[c] = entry
}

func guardOf(o *raftlog.Outline, key []byte) int64 {
	var c pb.Compare
	single := o.Simple && o.ThenPuts == len(o.Puts) && len(o.Compares) == 1 && proto.Unmarshal(o.Compares[0], &c) == nil
	if single && c.Target == pb.Compare_MOD && c.Result == pb.Compare_EQUAL && bytes.Equal(c.Key, key) {
		return c.GetModRevision()
	}
	return noGuard
}

func (c *change) content() content {
	parsed := c.parse()
	return content{c.key, xxhash.Sum64(parsed.Value), parsed.Lease}
}

// findAnchors returns them in order.
func (r *Records) findAnchors(all *requests) []anchor {
	var candidates []anchor
	// An entry takes one revision at most, so no older record can be the log's.
	window := r.between(span{start(r.top - all.writes), start(r.top + 1)})
	for i := range window {
		c := &window[i]
		if c.deleted || c.key == noKey || c.condition == broken || all.inheriting[c.key] {
			continue
		}
		a := all.puts[c.content()]
		// An entry that the database had not reached can only be a second write of the same value.
		db := c.leaf.database
		mayHold := a.index <= db.Index() || c.leaf.loose && db.OfMember && !db.knowsEnd()
		if a.revision = c.revision; a.index == 0 || !mayHold || a.wants >= c.revision {
			continue
		}
		// Once one record is known to be the log's, all later ones are.
		if len(candidates) > 0 || all.isOwnRecord(a, c) {
			candidates = append(candidates, a)
		}
	}
	candidates = slices.CompactFunc(candidates, func(a, b anchor) bool { return a.revision == b.revision })
	return longestChain(candidates)
}

// isOwnRecord tells an entry's record from an older one with the same value, which is all that there is if the entry's
// own is lost. Either the entry's guard shows that, or a commit is too few writes away.
func (all *requests) isOwnRecord(a anchor, c *change) bool {
	if a.wants > 0 || a.wants == 0 && c.parse().Version == 1 {
		return true
	}
	return slices.ContainsFunc(c.leaf.database.Commits, func(commit *Commit) bool {
		revisionsSince := max(commit.Revision, commit.compacted) - c.revision
		return commit.endsWhole() && commit.Index >= a.index && revisionsSince <= all.writesUpTo[commit.Index]-a.writes
	})
}

// longestChain drops the candidates that matched by chance. Among true anchors, the number of entries that took no
// revision never falls.
func longestChain(candidates []anchor) (chain []anchor) {
	idle := func(i int) int64 { return candidates[i].writes - candidates[i].revision }
	var ends []int // of the best chain of each length
	before := make([]int, len(candidates))
	for i := range candidates {
		length := sort.Search(len(ends), func(n int) bool { return idle(ends[n]) > idle(i) })
		if before[i] = -1; length > 0 {
			before[i] = ends[length-1]
		}
		if length == len(ends) {
			ends = append(ends, i)
		}
		ends[length] = i
	}
	if len(ends) > 0 {
		for i := ends[len(ends)-1]; i >= 0; i = before[i] {
			chain = append(chain, candidates[i])
		}
	}
	slices.Reverse(chain)
	return chain
}

// anchorAtIndex is for a log whose values all repeat. It goes by the consistent index of a member's database.
func (r *Records) anchorAtIndex(log Log) []anchor {
	for _, db := range r.databases {
		inLog := db.Index() >= log.Span.Base && db.Index() <= log.Span.Last()
		if db.OfMember && db.knowsEnd() && inLog && max(db.Commits[0].Revision, db.Commits[0].compacted) == r.top {
			return []anchor{{index: db.Index(), revision: r.top}}
		}
	}
	return nil
}

// checkAgainstLog holds the records of these revisions to the log, which has checksums.
func (r *Records) checkAgainstLog(all *requests, first, last int64) {
	window := r.between(span{start(first), start(last + 1)})
	for i := range window {
		c := &window[i]
		if c.deleted || c.key == noKey {
			continue
		}
		if _, requested := all.puts[c.content()]; requested {
			c.condition, c.disputed = sound, false
		} else if !all.inheriting[c.key] {
			c.unlogged = true
		}
	}
}
