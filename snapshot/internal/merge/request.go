package merge

import (
	"bytes"
	"cmp"
	"slices"
	"sort"

	"github.com/cespare/xxhash/v2"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// etcd's own applier cannot be used on a base with holes. A comparison with a missing key would fail there, and every
// later revision would then be off by one. So this file repeats etcd's rules, with a third answer: unknown.

// outcome is what a request does to the keys.
type outcome struct {
	effects []effect
	// takes says that the request takes a revision.
	takes bool
	// guessed says that the outcome rests on something unknown. A guess leans towards taking a revision, so that
	// counting the revisions can prove all the guesses right.
	guessed bool
	// unprovable says that the request may have taken a revision in another way.
	unprovable bool
	// runs says that the request surely did what it asks for. Only what a deletion found may be unknown.
	runs bool
	// compared is the mod revision that the request wants of each key.
	compared map[int32]int64
}

// effect is a key's state after a request, without its revision.
type effect struct {
	key int32
	state
}

// evaluation is one request under way.
type evaluation struct {
	*follower
	outcome
	entry uint64
	puts  []*pb.PutRequest
	// fails says that etcd rejects the whole request.
	fails bool
}

func (f *follower) evaluate(index uint64, request *pb.InternalRaftRequest, verdict Verdict) outcome {
	e := evaluation{follower: f, entry: index, outcome: outcome{compared: map[int32]int64{}, guessed: verdict == MayPass}}
	e.runs = verdict == Passed && request.Txn == nil && request.LeaseRevoke == nil
	e.puts, _ = raftlog.Mutations(request)
	switch {
	case verdict == Refused:
	case request.LeaseRevoke != nil:
		e.revoke(request.LeaseRevoke.ID)
	default:
		e.operation(request.Put, request.DeleteRange, request.Txn)
	}
	if e.fails {
		e.effects, e.takes = nil, false
	}
	return e.outcome
}

func (e *evaluation) operation(put *pb.PutRequest, deletion *pb.DeleteRangeRequest, txn *pb.TxnRequest) {
	switch {
	case put != nil:
		e.put(put)
	case deletion != nil && len(deletion.RangeEnd) == 0:
		e.delete(e.intern(deletion.Key))
	case deletion != nil:
		e.deleteRange(string(deletion.Key), string(deletion.RangeEnd))
	case txn != nil:
		for _, op := range e.branch(txn) {
			// A read at a revision may fail the transaction, and on some members only.
			e.guessed = e.guessed || op.GetRequestRange().GetRevision() != 0
			e.operation(op.GetRequestPut(), op.GetRequestDeleteRange(), op.GetRequestTxn())
		}
	}
}

func mutates(ops []*pb.RequestOp) bool {
	puts, deletes := raftlog.Mutations(&pb.InternalRaftRequest{Txn: &pb.TxnRequest{Success: ops}})
	return len(puts)+len(deletes) > 0
}

// answer is that to a comparison.
type answer int

const (
	no answer = iota
	probablyNot
	unknown
	probably
	yes
)

func (e *evaluation) branch(txn *pb.TxnRequest) []*pb.RequestOp {
	all := yes
	for _, c := range txn.Compare {
		all = min(all, e.compare(c))
	}
	taken, other := txn.Success, txn.Failure
	if all < unknown || all == unknown && !mutates(taken) {
		taken, other = other, taken
	}
	if all != no && all != yes && (mutates(taken) || mutates(other)) {
		e.guessed = true
		e.unprovable = e.unprovable || mutates(other)
	}
	return taken
}

func (e *evaluation) compare(c *pb.Compare) answer {
	if len(c.RangeEnd) > 0 {
		return unknown
	}
	key := e.intern(c.Key)
	s := e.stateOf(key)
	want, isGuard := c.GetModRevision(), c.Target == pb.Compare_MOD && c.Result == pb.Compare_EQUAL
	if isGuard {
		e.compared[key] = want
	}
	switch {
	case s.trust != certain && isGuard:
		return s.hasRevision(want)
	case s.trust == unsure:
		return unknown
	}
	order, known := e.order(c, s)
	holds := map[pb.Compare_CompareResult]bool{
		pb.Compare_EQUAL: order == 0, pb.Compare_NOT_EQUAL: order != 0,
		pb.Compare_GREATER: order > 0, pb.Compare_LESS: order < 0,
	}[c.Result] && (s.exists || c.Target != pb.Compare_VALUE)
	switch {
	case !known:
		return unknown
	case s.trust == certain && holds:
		return yes
	case s.trust == certain:
		return no
	case holds:
		return probably
	}
	return probablyNot
}

// hasRevision needs no exact revision. A client compares with a revision that it has read, so a newer one than the
// last write replaced is that write's own.
func (s state) hasRevision(want int64) answer {
	switch {
	case s.guarded && want == s.replaced && (s.exists || want > 0):
		return no // the last write wanted the same, and has either failed or changed the key
	case want > s.replaced, want == 0 && (!s.exists || s.entry == 0):
		return unknown
	}
	return probablyNot
}

// order compares a key's state with what a comparison wants.
func (e *evaluation) order(c *pb.Compare, s state) (order int, known bool) {
	if !s.exists {
		s = state{counted: true}
	}
	switch c.Target {
	case pb.Compare_MOD:
		return cmp.Compare(s.modified, c.GetModRevision()), true
	case pb.Compare_CREATE:
		return cmp.Compare(s.created, c.GetCreateRevision()), s.counted || c.GetCreateRevision() <= 0
	case pb.Compare_VERSION:
		return cmp.Compare(s.version, c.GetVersion()), s.counted || c.GetVersion() <= 0
	case pb.Compare_LEASE:
		return cmp.Compare(s.lease, c.GetLease()), true
	}
	value, err := e.valueOf(s)
	return bytes.Compare(value, c.GetValue()), err == nil
}

// current returns a key's state after the request's earlier operations.
func (e *evaluation) current(key int32) state {
	for _, earlier := range slices.Backward(e.effects) {
		if earlier.key == key {
			return earlier.state
		}
	}
	return e.stateOf(key)
}

func (e *evaluation) put(put *pb.PutRequest) {
	key := e.intern(put.Key)
	before := e.current(key)
	s := state{
		exists: true, lease: put.Lease, hash: xxhash.Sum64(put.Value), entry: e.entry, put: slices.Index(e.puts, put),
		version: 1, counted: before.trust != unsure,
	}
	if before.exists {
		s.created, s.version, s.counted = before.created, before.version+1, s.counted && before.counted
	}
	// A key that the request has found absent starts afresh, whatever was known of it.
	if want, compared := e.compared[key]; compared && want == 0 && before.trust != certain {
		s.created, s.version, s.counted = 0, 1, true
	} else if compared && want > 0 && !before.exists && before.trust != certain {
		s.created, s.version, s.counted = want, 2, false
	}
	if put.IgnoreValue || put.IgnoreLease {
		e.guessed = e.guessed || before.trust != certain
		e.unprovable = e.unprovable || before.trust == unsure
		e.fails = e.fails || !before.exists
	}
	if put.IgnoreValue {
		s.hash, s.entry, s.put, s.value = before.hash, before.entry, before.put, before.value
	}
	if put.IgnoreLease {
		s.lease = before.lease
	} else if put.Lease != 0 {
		exists, known := e.leases.exists(put.Lease)
		e.guessed, e.fails = e.guessed || !known, e.fails || !exists
	}
	e.effects, e.takes = append(e.effects, effect{key: key, state: s}), true
}

func (e *evaluation) delete(key int32) {
	if before := e.current(key); before.trust != certain || before.exists {
		e.drop(key, before)
	}
}

func (e *evaluation) drop(key int32, before state) {
	e.effects = append(e.effects, effect{key: key})
	e.takes, e.guessed = true, e.guessed || before.trust != certain
}

func (e *evaluation) deleteRange(from, end string) {
	for _, key := range e.keysIn(from, end) {
		if before := e.stateOf(key); before.trust != certain || before.exists {
			e.drop(key, before)
		}
	}
	e.guessUnknownKeys(!e.knowsEveryKey())
}

// guessUnknownKeys is for a deletion that may find only keys which no record and no entry names.
func (e *evaluation) guessUnknownKeys(possible bool) {
	if possible && !e.takes {
		e.takes, e.guessed = true, true
	}
}

func (e *evaluation) revoke(id int64) {
	exists, known := e.leases.exists(id)
	if e.guessed = e.guessed || !known; !exists {
		return
	}
	for _, key := range e.leasedTo(id) {
		switch before := e.stateOf(key); {
		case before.exists && before.lease == id, before.trust == unsure && !before.exists:
			e.drop(key, before)
		case before.trust != certain:
			e.guessed = true
		}
	}
	e.guessUnknownKeys(!e.leases.grantedInLog(id) && !e.knowsEveryKey())
}

// keysIn lists the known keys in one of etcd's ranges.
func (f *follower) keysIn(from, end string) []int32 {
	if f.sorted == nil {
		for id := range f.keys {
			f.sorted = append(f.sorted, int32(id))
		}
		slices.SortFunc(f.sorted, func(a, b int32) int { return cmp.Compare(f.keys[a], f.keys[b]) })
	}
	rest := f.sorted[sort.Search(len(f.sorted), func(i int) bool { return f.keys[f.sorted[i]] >= from }):]
	return rest[:sort.Search(len(rest), func(i int) bool { return end != "\x00" && f.keys[rest[i]] >= end })]
}

func (f *follower) leasedTo(id int64) []int32 {
	f.requests.leased[id] = slices.Compact(slices.Sorted(slices.Values(f.requests.leased[id])))
	return f.requests.leased[id]
}

// reach lists the keys that a request could change, on either branch.
func (f *follower) reach(request *pb.InternalRaftRequest) (keys []int32) {
	puts, deletes := raftlog.Mutations(request)
	for _, put := range puts {
		keys = append(keys, f.intern(put.Key))
	}
	for _, deletion := range deletes {
		if len(deletion.RangeEnd) == 0 {
			keys = append(keys, f.intern(deletion.Key))
		} else {
			keys = append(keys, f.keysIn(string(deletion.Key), string(deletion.RangeEnd))...)
		}
	}
	if request.LeaseRevoke != nil {
		for _, key := range f.leasedTo(request.LeaseRevoke.ID) {
			if s := f.stateOf(key); s.trust != certain || s.lease == request.LeaseRevoke.ID {
				keys = append(keys, key)
			}
		}
	}
	return keys
}
