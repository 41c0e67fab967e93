package merge

import (
	"maps"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/lease/leasepb"
	"google.golang.org/protobuf/proto"
)

// leases follows the lease bucket through the log. The last entry about a lease decides whether it exists.
type leases struct {
	// stored has the TTL of each lease in the bucket. whole says that those were all, as of the entry index.
	stored map[int64]int64
	index  uint64
	whole  bool

	firstMention map[int64]uint64
	logged       map[int64]loggedLease
}

type loggedLease struct {
	ttl int64
	// revoked is for the last entry, and guessed says that etcd may have refused that entry.
	revoked, guessed bool
	// granted says that the first entry was a grant.
	granted bool
}

// newLeases takes the bucket of the first commit that has all of it, or else what there is in any.
func newLeases(commits []*Commit) *leases {
	l := &leases{stored: map[int64]int64{}, logged: map[int64]loggedLease{}}
	for _, c := range commits {
		bucket := c.Buckets["lease"]
		for _, pair := range bucket.Pairs {
			var lease leasepb.Lease
			_ = proto.Unmarshal(pair.Value, &lease) // Read has checked it
			l.stored[lease.ID] = lease.TTL
		}
		if bucket.Whole {
			l.whole, l.index = true, c.Index
			break
		}
	}
	return l
}

func (l *leases) exists(id int64) (exists, known bool) {
	if logged, ok := l.logged[id]; ok {
		return !logged.revoked || logged.guessed, !logged.guessed
	}
	_, stored := l.stored[id]
	if first := l.firstMention[id]; l.whole && (first == 0 || first > l.index) {
		return stored, true
	}
	return true, false
}

// grantedInLog reports whether the log has every put that was made with a lease.
func (l *leases) grantedInLog(id int64) bool { return l.logged[id].granted }

func (l *leases) follow(index uint64, request *pb.InternalRaftRequest, verdict Verdict) {
	// etcd refuses a lease that would last for centuries.
	const maxTTL = 9_000_000_000
	switch grant := request.LeaseGrant; {
	case verdict == Refused:
	case grant != nil && grant.TTL <= maxTTL:
		exists, known := l.exists(grant.ID)
		if exists && known {
			return
		}
		lease := loggedLease{ttl: grant.TTL, guessed: verdict == MayPass, granted: true}
		if stored, ok := l.stored[grant.ID]; ok && index <= l.index {
			lease.ttl = stored
		}
		l.logged[grant.ID] = lease
	case request.LeaseRevoke != nil:
		lease := l.logged[request.LeaseRevoke.ID]
		lease.revoked, lease.guessed = true, verdict == MayPass
		l.logged[request.LeaseRevoke.ID] = lease
	}
}

// final returns the TTL of each lease at the end. A lease that may have been revoked is kept, and so expires.
func (l *leases) final() map[int64]int64 {
	ttls := maps.Clone(l.stored)
	for id, lease := range l.logged {
		switch {
		case lease.revoked && !lease.guessed:
			delete(ttls, id)
		case lease.ttl > 0:
			ttls[id] = lease.ttl
		}
	}
	return ttls
}
