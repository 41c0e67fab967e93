package engine

import (
	"errors"
	"slices"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/auth"
	"go.etcd.io/etcd/server/v3/etcdserver/apply"
)

// Rules says how much of a transaction a release checks for permission. The
// check is made when an entry is applied, so today's rules could refuse a
// write that an older server acknowledged.
type Rules int

const (
	// UnknownRules are those of a release that was not given.
	UnknownRules Rules = iota
	// ChecksTopLevel ignores nested transactions.
	ChecksTopLevel
	// ChecksNested ignores a put's lease and its PrevKv.
	ChecksNested
	// ChecksAll is what the linked release does.
	ChecksAll
)

// ErrRulesDiffer is returned for a transaction that only some releases allow.
var ErrRulesDiffer = errors.New("some releases allow this transaction and others deny it")

// tightenedIn has, by minor release, the first patches with ChecksNested and ChecksAll.
var tightenedIn = map[int64][2]int64{4: {42, 44}, 5: {28, 30}, 6: {9, 11}}

// RulesOf returns the rules of a release of etcd 3.
func RulesOf(v semver.Version) Rules {
	patches, listed := tightenedIn[v.Minor]
	switch {
	case v.Minor >= 7 || listed && v.Patch >= patches[1]:
		return ChecksAll
	case listed && v.Patch >= patches[0]:
		return ChecksNested
	}
	return ChecksTopLevel
}

func requester(r *pb.InternalRaftRequest) *auth.AuthInfo {
	return &auth.AuthInfo{Username: r.GetHeader().GetUsername(), Revision: r.GetHeader().GetAuthRevision()}
}

// dropReads removes a transaction's outermost reads, and reports whether any
// was forbidden or of a revision that the store does not have.
func (a *applier) dropReads(r *pb.InternalRaftRequest) (bad bool) {
	isRead := func(op *pb.RequestOp) bool {
		get := op.GetRequestRange()
		if get == nil {
			return false
		}
		missing := get.Revision != 0 && (get.Revision < a.keys.FirstRev() || get.Revision > a.keys.Rev())
		bad = bad || missing || a.auth.IsRangePermitted(requester(r), get.Key, get.RangeEnd) != nil
		return true
	}
	r.Txn.Success, r.Txn.Failure = slices.DeleteFunc(r.Txn.Success, isRead), slices.DeleteFunc(r.Txn.Failure, isRead)
	return bad
}

// honourOldRules makes r root's request if rules allow it and today's do not.
func (a *applier) honourOldRules(r *pb.InternalRaftRequest, rules Rules) error {
	who := requester(r)
	allowedToday := apply.CheckTxnAuth(a.auth, who, a.leases, r.Txn) == nil
	if rules == ChecksAll || allowedToday || !a.allowedOnce(who, r.Txn, rules == ChecksNested) {
		return nil
	}
	if rules == UnknownRules {
		return ErrRulesDiffer
	}
	// While auth is on, root exists and has the root role.
	r.Header = &pb.RequestHeader{ID: r.GetHeader().GetID(), Username: "root", AuthRevision: a.auth.Revision()}
	return nil
}

func (a *applier) allowedOnce(who *auth.AuthInfo, txn *pb.TxnRequest, nested bool) bool {
	mayRead := func(key, end []byte) bool { return a.auth.IsRangePermitted(who, key, end) == nil }
	for _, c := range txn.GetCompare() {
		if !mayRead(c.GetKey(), c.GetRangeEnd()) {
			return false
		}
	}
	for _, op := range slices.Concat(txn.GetSuccess(), txn.GetFailure()) {
		allowed := true
		if get := op.GetRequestRange(); get != nil {
			allowed = mayRead(get.Key, get.RangeEnd)
		} else if put := op.GetRequestPut(); put != nil {
			allowed = a.auth.IsPutPermitted(who, put.Key) == nil
		} else if del := op.GetRequestDeleteRange(); del != nil {
			allowed = a.auth.IsDeleteRangePermitted(who, del.Key, del.RangeEnd) == nil && (!del.PrevKv || mayRead(del.Key, del.RangeEnd))
		} else if nested {
			allowed = a.allowedOnce(who, op.GetRequestTxn(), nested)
		}
		if !allowed {
			return false
		}
	}
	return true
}
