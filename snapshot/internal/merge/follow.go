package merge

import (
	"bytes"
	"context"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/snapshot/internal/keyspace"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// Log is an unbroken part of the log.
type Log struct {
	*raftlog.Log
	Span *raftlog.Span
	// Judge says whether etcd's auth and alarms let a request through.
	Judge func(index uint64, request *pb.InternalRaftRequest) Verdict
}

// Verdict is what auth and alarms made of a request.
type Verdict int

// The verdicts.
const (
	Passed Verdict = iota
	MayPass
	Refused
)

// trust is how well a key's state is known.
type trust uint8

const (
	unsure trust = iota
	// pending states are right if the guesses are, which the next anchor may prove.
	pending
	certain
)

// state is a key at one moment.
type state struct {
	exists bool
	trust  trust
	// counted says that created and version are exact. They cannot be where the key's earlier records are gone.
	counted bool
	// modified is also set for a deletion.
	created, modified, version, lease int64
	// replaced is the highest revision that the key had before. guarded says that the last write compared with it.
	replaced int64
	guarded  bool

	// The value is a change's, or else that of a put in an entry.
	value *change
	entry uint64
	put   int
	hash  uint64
}

// tracked is a key that the log has written, or may have.
type tracked struct {
	state
	// exposedAt is the last revision, of those that have no record, at which the key may have been written.
	exposedAt int64
	touched   bool
}

// follower goes through the log beside the records. The records keep its revisions right, and it fills their holes.
type follower struct {
	*Records
	ctx      context.Context
	log      Log
	requests *requests
	leases   *leases
	anchors  []anchor
	// first is the revision of the first anchor, before which nothing is known of the log's revisions.
	first int64
	// gaps are the holes and the torn records. unexplained is the last revision of a hole that the log does not fill.
	gaps        spans
	unexplained int64
	sorted      []int32

	// revision is that after the last entry, and proven the last that did not rest on a guess.
	revision, proven int64
	// lastSettled is the revision at which a record last agreed with the log.
	lastSettled int64
	// guessing says that there has been a guess since then, and spoiled that no count can prove it.
	guessing, spoiled bool
	touched           []int32
	tracked           map[int32]*tracked
	// recorded has each key's last record up to the proven revision. Those before changes[next] have been seen.
	recorded []*change
	next     int
}

// follow reads the whole log, if it has anything to add.
func (r *Records) follow(ctx context.Context, log Log, leases *leases) (*follower, error) {
	f := &follower{Records: r, ctx: ctx, log: log, leases: leases, tracked: map[int32]*tracked{}}
	var err error
	if f.requests, err = r.readRequests(ctx, log); err != nil {
		return nil, err
	}
	if f.anchors = r.findAnchors(f.requests); len(f.anchors) == 0 {
		f.anchors = r.anchorAtIndex(log)
	}
	f.prepare()
	if len(f.anchors) == 0 && !f.reachesEnd() {
		f.revision = r.top
		return f, nil // the whole log is older than the records
	}
	rest := f.anchors
	if len(rest) > 0 && rest[0].index == log.Span.Base {
		f.settle(rest[0].revision, false)
		rest = rest[1:]
	}
	err = log.Each(ctx, log.Span, 0, func(e raftlog.Entry) error {
		c, err := e.Command()
		if err != nil {
			return err
		}
		if c.Request != nil {
			f.take(e.Index, c.Request)
		}
		if len(rest) > 0 && rest[0].index == e.Index {
			f.settle(rest[0].revision, f.revision == rest[0].revision && !f.spoiled)
			rest = rest[1:]
		}
		return nil
	})
	if f.revision < r.top && f.reachesEnd() {
		f.spoiled = true
	}
	f.settle(max(f.revision, r.top), !f.guessing && !f.spoiled)
	return f, err
}

// reachesEnd reports whether the log goes as far as every member's database.
func (f *follower) reachesEnd() bool {
	return f.log.Span.Last() > f.log.Span.Base && !slices.ContainsFunc(f.databases, func(db *Database) bool {
		return db.OfMember && db.Index() > f.log.Span.Last()
	})
}

// explained returns the revisions whose entries are known.
func (f *follower) explained() span {
	switch {
	case len(f.anchors) == 0:
		return span{}
	case f.reachesEnd():
		return span{start(f.first), start(math.MaxInt64)}
	}
	return span{start(f.first), start(f.anchors[len(f.anchors)-1].revision + 1)}
}

func (f *follower) prepare() {
	f.leases.firstMention = f.requests.firstMention
	f.first, f.revision, f.guessing, f.spoiled = f.top, f.top, true, true
	if len(f.anchors) > 0 {
		f.first = f.anchors[0].revision
		f.revision = max(1, f.first-f.anchors[0].writes)
		f.checkAgainstLog(f.requests, f.first+1, min(f.top, f.explained().last()))
	}
	gaps := append(slices.Clone(f.holes), span{start(f.top + 1), start(math.MaxInt64)})
	for i := range f.changes {
		c := &f.changes[i]
		if c.condition != sound || c.unlogged || c.disputed {
			gaps = append(gaps, span{c.place(), after(c.place())})
		}
		if lease := c.parse().Lease; lease != 0 {
			f.requests.leased[lease] = append(f.requests.leased[lease], c.key)
		}
	}
	f.gaps, f.unexplained = union(gaps), f.holes.lastUpTo(f.first)
	f.recorded = make([]*change, len(f.keys))
	f.lastSettled = f.revision
	f.advance(f.revision)
}

// advance takes a revision as proven.
func (f *follower) advance(revision int64) {
	for ; f.next < len(f.changes) && f.changes[f.next].revision <= revision; f.next++ {
		if c := &f.changes[f.next]; c.key != noKey && !c.unlogged {
			f.recorded[c.key] = c
		}
	}
	f.revision, f.proven = revision, revision
}

func (f *follower) lastRecord(key int32) *change {
	if key == noKey || int(key) >= len(f.recorded) {
		return nil
	}
	return f.recorded[key]
}

func (c *change) state() state {
	if c.deleted || c.removed || c.leftover {
		return state{modified: c.revision, replaced: c.revision - 1}
	}
	parsed := c.parse()
	return state{
		exists: true, counted: true, value: c, hash: c.content().value, replaced: c.revision - 1,
		created: parsed.CreateRevision, modified: c.revision, version: parsed.Version, lease: parsed.Lease,
	}
}

// knowsEveryKey reports whether a key of which there is no record and no entry is surely absent.
func (f *follower) knowsEveryKey() bool {
	return len(f.anchors) > 0 && f.unexplained == 0 && f.proven >= max(f.first, f.compacted)
}

// stateOf asks the log's last word on a key, and where that is unsure, the records.
func (f *follower) stateOf(key int32) state {
	t := f.tracked[key]
	if t != nil && t.trust != unsure {
		return t.state
	}
	var s state
	var liveAt int64
	c := f.lastRecord(key)
	if c != nil {
		s, liveAt = c.state(), c.liveAt
	}
	// Since the first anchor, only the entries can have changed the key.
	forgotten := f.forgotten.lastUpTo(f.first)
	if t != nil {
		forgotten = max(forgotten, t.exposedAt, f.forgotten.lastUpTo(min(f.proven, f.compacted)))
	}
	switch {
	case len(f.anchors) == 0 || f.proven < f.first || t != nil && t.touched:
	case c == nil || c.removed:
		if f.knowsEveryKey() && (t == nil || t.exposedAt == 0) {
			s.trust = certain
		}
	case forgotten <= liveAt && c.condition == sound && !c.disputed && !c.leftover:
		s.trust = certain
	}
	if s.trust == unsure && t != nil && (c == nil || t.modified >= c.revision) {
		return t.state
	}
	return s
}

// take follows one request.
func (f *follower) take(index uint64, request *pb.InternalRaftRequest) {
	verdict := f.log.Judge(index, request)
	defer f.leases.follow(index, request, verdict)
	if request.Put == nil && request.DeleteRange == nil && request.Txn == nil && request.LeaseRevoke == nil {
		return
	}
	o, group := f.evaluate(index, request, verdict), f.groupAt(f.revision+1)
	if !o.takes && !o.guessed {
		return
	}
	inStep := !f.guessing && !f.spoiled && len(group) > 0
	if inStep && o.guessed && !f.couldMake(request, group) {
		f.doubt(f.reach(request)) // until the next revision has found its own entry
		return
	}
	matches := o.takes && o.makes(group)
	f.guessing = f.guessing || o.guessed && (!inStep || !matches)
	f.spoiled = f.spoiled || !matches || o.unprovable
	if o.guessed || f.spoiled {
		f.doubt(f.reach(request))
	}
	if !o.takes {
		return
	}
	f.apply(o)
	if matches {
		f.adopt(group)
	}
	if inStep && !f.spoiled {
		f.settle(f.revision, true)
	} else if !f.guessing && !f.spoiled {
		f.advance(f.revision)
	}
}

// groupAt returns the records of a revision that can be compared with an entry.
func (f *follower) groupAt(revision int64) (group []*change) {
	changes := f.at(revision)
	for i := range changes {
		if c := &changes[i]; c.key != noKey && !c.unlogged && c.condition == sound {
			group = append(group, c)
		}
	}
	return group
}

// makes reports whether the outcome has each of a revision's records. Others may be lost, or compacted away.
func (o outcome) makes(group []*change) bool {
	made := map[content]bool{}
	for _, e := range o.effects {
		if e.exists {
			made[content{e.key, e.hash, e.lease}] = true
		} else {
			made[content{key: e.key}] = true
		}
	}
	return !slices.ContainsFunc(group, func(c *change) bool {
		if c.deleted {
			return !made[content{key: c.key}]
		}
		return !made[c.content()]
	})
}

// couldMake reports whether any outcome of a request would begin as a revision does.
func (f *follower) couldMake(request *pb.InternalRaftRequest, group []*change) bool {
	first := group[0]
	puts, deletes := raftlog.Mutations(request)
	switch {
	case first.deleted && request.LeaseRevoke != nil && f.stateOf(first.key).trust != certain:
		return true // the key may have had any lease
	case first.deleted:
		return (len(deletes) > 0 || request.LeaseRevoke != nil) && slices.Contains(f.reach(request), first.key)
	}
	parsed := first.parse()
	return slices.ContainsFunc(puts, func(put *pb.PutRequest) bool {
		return bytes.Equal(put.Key, parsed.Key) && (put.IgnoreValue || bytes.Equal(put.Value, parsed.Value))
	})
}

// touch returns a key's entry, and notes that the key may have changed since the last proof.
func (f *follower) touch(key int32) *tracked {
	s, t := f.stateOf(key), f.tracked[key]
	if t == nil {
		t = &tracked{}
		f.tracked[key] = t
	}
	if t.state = s; !t.touched {
		t.touched, f.touched = true, append(f.touched, key)
	}
	return t
}

func (f *follower) doubt(keys []int32) {
	for _, key := range keys {
		t := f.touch(key)
		t.trust = min(t.trust, pending)
	}
}

func (f *follower) apply(o outcome) {
	f.revision++
	for _, want := range o.compared {
		// With no anchor the revisions are made up, and must only stay above those that clients have seen.
		if len(f.anchors) == 0 && want >= f.revision && want < keyspace.MaxCounter/8 {
			f.revision = want + 1
		}
	}
	for _, e := range o.effects {
		t := f.touch(e.key)
		e.replaced, e.guarded = o.compared[e.key]
		if !e.guarded {
			e.replaced = t.replaced
		}
		if e.modified, e.trust = f.revision, certain; (f.guessing || f.spoiled) && (e.exists || !o.runs) {
			e.trust = pending
		}
		if e.created == 0 || e.created > e.modified {
			e.created = e.modified
		}
		t.state = e.state
	}
}

// adopt takes from a revision's records what the log cannot know.
func (f *follower) adopt(group []*change) {
	for _, c := range group {
		if t := f.tracked[c.key]; !c.deleted && t.exists {
			parsed := c.parse()
			t.created, t.version, t.counted, t.value = parsed.CreateRevision, parsed.Version, true, c
		}
	}
}

// settle ends a stretch of the log at a revision that is known. right says that the stretch has led there.
func (f *follower) settle(revision int64, right bool) {
	exposedAt := f.gaps.lastUpTo(revision)
	if exposedAt <= f.lastSettled {
		exposedAt = 0
	}
	contradicted := !right && !f.guessing
	for _, key := range f.touched {
		t := f.tracked[key]
		t.touched, t.exposedAt = false, max(t.exposedAt, exposedAt)
		switch {
		case right && t.trust == pending:
			t.trust = certain
		case t.trust == pending || contradicted:
			t.trust = unsure
		}
		t.created, t.modified = min(t.created, revision), min(t.modified, revision)
	}
	f.touched, f.guessing, f.spoiled, f.lastSettled = f.touched[:0], false, false, revision
	f.advance(revision)
}

// valueOf returns an existing key's value.
func (f *follower) valueOf(s state) ([]byte, error) {
	switch {
	case !s.exists:
		return nil, nil
	case s.value != nil:
		return s.value.parse().Value, nil
	}
	entry, err := f.log.At(f.ctx, f.log.Span, s.entry)
	if err != nil {
		return nil, err
	}
	c, err := entry.Command()
	if err != nil {
		return nil, err
	}
	puts, _ := raftlog.Mutations(c.Request)
	return puts[s.put].Value, nil
}
