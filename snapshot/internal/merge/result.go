package merge

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
)

// Fate says how a key may differ from what its clients were told.
type Fate string

// The fates.
const (
	// Missing keys are left out: their value cannot be read.
	Missing Fate = "missing"
	// LeftOut keys were probably deleted.
	LeftOut Fate = "probably-deleted"
	// MaybeDeleted keys are kept, though they come from a page or a backup that may be older than their deletion.
	MaybeDeleted Fate = "maybe-deleted"
	// Older keys have an earlier value, since their last cannot be read.
	Older Fate = "older-value"
	// MaybeTorn keys are kept, though a part of their value seems to have been overwritten.
	MaybeTorn Fate = "maybe-torn"
	// Disputed keys are those on which the sources contradict each other.
	Disputed Fate = "disputed"
	// Guessed keys are as the log's last request left them if it succeeded, which cannot be proved.
	Guessed Fate = "guessed"
	// Recounted keys have the right value and mod revision. Their version and create revision start again.
	Recounted Fate = "recounted"
	// NewLease keys have lost their lease, and have a new one of an hour.
	NewLease Fate = "new-lease"
)

const newLeaseSeconds = 3600

// Hole is a range of revisions whose records cannot be read, and that the log does not fill.
type Hole struct {
	// To is 0 if nothing says where the hole ends.
	From, To int64
	// Pages counts the nodes of the first database that were lost there.
	Pages int
	// Recent says that the hole is newer than the last compaction. It can then hide the change or the deletion of any
	// key. An older hole only hides keys that had not changed since.
	Recent bool
}

// Result is the live keys and the leases, with all that is uncertain about them.
type Result struct {
	Revision int64
	// Keys does not count the reserved ones.
	Keys     int64
	Holes    []Hole
	Affected map[string]Fate
	// LeasesLost says that leases without keys may be missing.
	LeasesLost bool
	// Used has the databases from which a live key was taken.
	Used map[*Database]bool

	follower *follower
	// live has the keys that exist, by their revisions.
	live   []liveKey
	leases map[int64]int64
}

// liveKey is a record as it is, or else what the log has made of the key.
type liveKey struct {
	revision int64
	key      int32
	record   *change
	logged   *state
}

// Resolve follows the log, and decides each key. commits are those to take the leases from, best first.
func (r *Records) Resolve(ctx context.Context, log Log, commits []*Commit) (*Result, error) {
	leases := newLeases(commits)
	leases.whole = leases.whole && leases.index >= log.Span.Base
	f, err := r.follow(ctx, log, leases)
	if err != nil {
		return nil, err
	}
	result := &Result{
		Revision: max(f.revision, r.top), Affected: map[string]Fate{}, Used: map[*Database]bool{},
		LeasesLost: !leases.whole, follower: f, leases: leases.stored, Holes: f.listHoles(),
	}
	if f.reachesEnd() {
		result.leases = leases.final()
	}
	result.live = make([]liveKey, 0, len(r.keys))
	f.findStaleLeaves()
	earlier, unlogged := f.fallbacks()
	for id := range int32(len(r.keys)) {
		key, fate := f.decide(id, earlier[id], unlogged[id])
		result.add(key, fate)
	}
	slices.SortFunc(result.live, func(a, b liveKey) int { return cmp.Compare(a.revision, b.revision) })
	return result, ctx.Err()
}

func (result *Result) add(k liveKey, fate Fate) {
	name := result.follower.keys[k.key]
	var lease int64
	switch {
	case k.record != nil:
		k.revision, lease, result.Used[k.record.leaf.database] = k.record.revision, k.record.parse().Lease, true
	case k.logged != nil:
		k.revision, lease = k.logged.modified, k.logged.lease
	}
	// Without its lease, a key would never expire.
	if _, exists := result.leases[lease]; lease != 0 && !exists {
		result.leases[lease], fate = newLeaseSeconds, cmp.Or(fate, NewLease)
	}
	if keyspace.IsReservedKey([]byte(name)) {
		return
	}
	if fate != "" {
		result.Affected[name] = fate
	}
	if k.revision > 0 {
		result.live, result.Keys = append(result.live, k), result.Keys+1
		result.Revision = max(result.Revision, k.revision)
	}
}

// fallbacks finds the last sound put before each broken one, and each last record that the log did not write.
func (f *follower) fallbacks() (earlier, unlogged map[int32]*change) {
	earlier, unlogged = map[int32]*change{}, map[int32]*change{}
	f.eachWithPrevious(func(previous, c *change) {
		switch {
		case c.condition != broken || previous == nil || previous.deleted:
			delete(earlier, c.key)
		case previous.condition == sound:
			earlier[c.key] = previous
		}
		if delete(unlogged, c.key); c.unlogged {
			unlogged[c.key] = c
		}
	})
	return earlier, unlogged
}

// findStaleLeaves finds the trees' leaves that hold a record which the log has surely replaced before the compaction.
func (f *follower) findStaleLeaves() {
	for key, t := range f.tracked {
		c := f.lastRecord(key)
		if c != nil && t.trust == certain && c.revision < t.modified && t.modified <= c.leaf.finished && !c.removed {
			c.leaf.stale = true
		}
	}
}

// decide returns a key with neither a record nor a state if it does not exist.
func (f *follower) decide(key int32, earlier, unlogged *change) (liveKey, Fate) {
	c, t := f.lastRecord(key), f.tracked[key]
	logIsNewer := t != nil && (c == nil || t.modified >= c.revision)
	if unlogged != nil && (t == nil || t.modified < unlogged.revision && t.exposedAt < unlogged.revision) {
		k, fate := f.byRecord(key, unlogged, nil)
		return k, cmp.Or(fate, Disputed)
	}
	if logIsNewer && t.trust == certain && f.reachesEnd() {
		return f.byProvenLog(key, c, t)
	}
	exposed := t != nil && t.exposedAt > 0 &&
		(c == nil || t.exposedAt > c.liveAt || t.exposedAt >= c.revision && c.condition != sound)
	switch {
	case logIsNewer && (exposed || c != nil && t.modified > c.revision && !c.removed && f.mayBeDeleted(c)):
		if !t.exists {
			return liveKey{key: key}, LeftOut
		}
		return liveKey{key: key, logged: &t.state}, Guessed
	case c == nil:
		return liveKey{key: key}, ""
	}
	k, fate := f.byRecord(key, c, earlier)
	if exposed {
		fate = cmp.Or(fate, Guessed)
	}
	return k, fate
}

func (f *follower) byProvenLog(key int32, c *change, t *tracked) (liveKey, Fate) {
	inGap := len(f.gaps.overlapping(span{start(t.modified), start(t.modified + 1)})) > 0
	switch {
	case !t.exists:
		return liveKey{key: key}, ""
	case !inGap && (c == nil || c.revision != t.modified):
		return liveKey{key: key, logged: &t.state}, Disputed // a tree should have had the record
	case t.counted:
		return liveKey{key: key, logged: &t.state}, ""
	case c != nil && c.revision == t.modified && c.condition == sound:
		return liveKey{key: key, record: c}, ""
	}
	return liveKey{key: key, logged: &t.state}, Recounted
}

func (f *follower) byRecord(key int32, c, earlier *change) (liveKey, Fate) {
	absent, kept := liveKey{key: key}, liveKey{key: key, record: c}
	switch {
	case c.foreign && (c.deleted || c.removed):
		return absent, Disputed
	case c.deleted:
		return absent, ""
	// The key was deleted or written again, and only a hole can hide that write.
	case c.removed && !c.leaf.loose && f.unexplained > c.liveAt:
		return absent, LeftOut
	case c.removed:
		return absent, ""
	case c.leftover && f.mayBeDeleted(c):
		return absent, LeftOut
	case c.condition == broken && earlier != nil:
		return liveKey{key: key, record: earlier}, Older
	case c.condition == broken:
		return absent, Missing
	case c.condition == suspect:
		return kept, MaybeTorn
	case c.disputed, c.foreign:
		return kept, Disputed
	case f.mayBeDeleted(c):
		return kept, MaybeDeleted
	}
	return kept, ""
}

// mayBeDeleted reports whether a later change of the key can have been compacted away unseen.
func (f *follower) mayBeDeleted(c *change) bool {
	liveAt, until := c.liveAt, f.compacted
	if c.leaf.stale {
		liveAt = c.revision
	}
	if f.tracked[c.key] == nil && len(f.anchors) > 0 && f.reachesEnd() {
		until = min(until, f.first)
	}
	return f.forgotten.lastUpTo(until) > liveAt
}

// listHoles makes one hole of those that only loose records lie between.
func (f *follower) listHoles() (holes []Hole) {
	finished := f.compacted
	for _, c := range f.commits() {
		if c.compacted == f.compacted {
			finished = min(finished, c.finished)
		}
	}
	var open spans
	explained := f.explained()
	for _, whole := range f.holes {
		for _, s := range union([]span{{whole.from, explained.from}, {explained.to, whole.to}}) {
			if s = s.within(whole); s.empty() {
				continue
			}
			inTree := func(c change) bool { return !c.leaf.loose }
			if n := len(open); n > 0 && !slices.ContainsFunc(f.between(span{open[n-1].to, s.from}), inTree) {
				open[n-1].to = s.to
			} else {
				open = append(open, s)
			}
		}
	}
	lost := f.lostNodes()
	for _, s := range open {
		holes = append(holes, Hole{s.from.Revision, s.last(), len(lost.overlapping(s)), s.last() > finished})
	}
	if len(f.anchors) == 0 && f.reachesEnd() || f.openEnded && !f.reachesEnd() {
		holes = append(holes, Hole{From: f.top + 1, Recent: true})
	}
	return holes
}

func (r *Records) lostNodes() (lost spans) {
	commits := r.commits()
	if len(commits) == 0 {
		return nil
	}
	for i, n := range commits[0].nodes {
		if !commits[0].trusts(n) {
			lost = append(lost, commits[0].spanOf(i))
		}
	}
	return lost
}

// spanOf returns the places that belong below one of the commit's nodes.
func (c *Commit) spanOf(node int) span {
	if node+1 < len(c.nodes) {
		return span{c.nodes[node].low, c.nodes[node+1].low}
	}
	return span{c.nodes[node].low, start(keyspace.MaxCounter)}
}

// Each visits the live keys, oldest first.
func (result *Result) Each(visit func(key string, value []byte)) error {
	for _, k := range result.live {
		kv, err := result.keyValue(k)
		if err != nil {
			return err
		}
		visit(result.follower.keys[k.key], kv.Value)
	}
	return nil
}

// Names knows the prefixes of the Kubernetes objects, also of those that are missing.
func (result *Result) Names() keyspace.Names {
	return keyspace.NamesAmong(maps.Keys(result.follower.keyID))
}
