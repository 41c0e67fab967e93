package salvage

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/snapshot/internal/applier"
	"github.com/requorum/requorum/snapshot/internal/merge"
	"github.com/requorum/requorum/snapshot/internal/raftlog"
)

// rules is etcd's auth and alarms, which may refuse a request that the log holds.
type rules struct {
	// db has them as they are at the end of the log.
	db *database
	// auth is the commit that the users and roles come from, or nil. authTail are their changes since.
	auth     *merge.Commit
	authTail []*pb.InternalRaftRequest
	// authChanged and alarmsChanged are the last entries that touched either.
	authChanged, alarmsChanged uint64
	// switched says that the log turns auth on or off, and everUsed that anything shows a user.
	switched, everUsed bool
	// seenRevision is the highest revision of the users and roles that a request names, before their first change.
	seenRevision uint64
	// missedEnable says that auth was turned on between the commit and the log's start. staleAlarm says that a commit
	// from before the log's start has an alarm.
	missedEnable, staleAlarm bool
}

func readRules(ctx context.Context, commits []*merge.Commit, log *raftlog.Log, span *raftlog.Span) (*rules, error) {
	r := &rules{db: emptyDatabase(), auth: firstWith(commits, authBuckets...)}
	alarmed := firstWith(commits, "alarm")
	if alarmed != nil && alarmed.Index < span.Base {
		r.staleAlarm, alarmed = len(alarmed.Buckets["alarm"].Pairs) > 0, nil
	}
	r.load(r.auth, authBuckets...)
	wasOff := r.auth != nil && r.auth.Index < span.Base && !r.db.accounts.enabled
	r.load(alarmed, "alarm")
	r.load(firstWith(commits, "cluster"), "cluster")
	r.everUsed = slices.ContainsFunc(commits, func(c *merge.Commit) bool {
		part := rules{db: emptyDatabase()}
		part.load(c, authBuckets...)
		return part.db.accounts.enabled || len(part.db.accounts.users) > 0
	})
	var outline raftlog.Outline
	err := log.Each(ctx, span, 0, func(e raftlog.Entry) error {
		if outline.Read(e) {
			if r.everUsed = r.everUsed || outline.AuthRevision > 1; r.authChanged == 0 && outline.AuthRevision > 1 {
				r.seenRevision = max(r.seenRevision, outline.AuthRevision)
			}
			return nil
		}
		c, err := e.Command()
		switch request := c.Request; {
		case raftlog.ChangesAuth(request):
			r.authChanged, r.everUsed = e.Index, true
			r.switched = r.switched || request.AuthEnable != nil || request.AuthDisable != nil
			if r.auth != nil && e.Index > r.auth.Index {
				r.db.accounts.apply(request)
				r.authTail = append(r.authTail, request)
			}
		case request.GetAlarm().GetAction() != pb.AlarmRequest_GET:
			if r.alarmsChanged = e.Index; alarmed == nil || e.Index > alarmed.Index {
				r.db.alarms.apply(request.Alarm)
			}
		}
		return err
	})
	// Only a request that was made with auth on names a revision of the users.
	r.missedEnable = wasOff && r.seenRevision > 0
	return r, err
}

func (r *rules) load(commit *merge.Commit, buckets ...string) {
	for _, name := range buckets {
		for i := 0; commit != nil && i < len(commit.Buckets[name].Pairs); i++ {
			pair := commit.Buckets[name].Pairs[i]
			r.db.take(name, pair.Key, pair.Value) // merge has checked the pair
		}
	}
}

// judge is sure only of root's requests. It leaves another user's permissions for the records to show.
func (r *rules) judge(index uint64, request *pb.InternalRaftRequest) merge.Verdict {
	raised := func(kind string) bool {
		return slices.ContainsFunc(r.db.alarms.list(), func(a Alarm) bool { return a.Kind == kind })
	}
	accounts, header := r.db.accounts, request.GetHeader()
	switch {
	case index < r.alarmsChanged:
		return merge.MayPass
	case len(r.db.alarms) > 0 && (raised(alarmCorrupt) || raised(alarmNoSpace) && needsSpace(request)):
		return merge.Refused
	case r.staleAlarm:
		return merge.MayPass
	case request.LeaseGrant != nil:
		return merge.Passed
	case r.auth == nil && r.everUsed, r.missedEnable, r.switched && index < r.authChanged:
		return merge.MayPass
	case !accounts.enabled:
		return merge.Passed
	case index > r.authChanged && len(r.authTail) == 0 && accounts.users[header.GetUsername()].root &&
		header.GetAuthRevision() >= r.db.authRevision:
		return merge.Passed
	}
	return merge.MayPass
}

// needsSpace is etcd's test, which does not look into a nested transaction.
func needsSpace(request *pb.InternalRaftRequest) bool {
	ops := slices.Concat(request.GetTxn().GetSuccess(), request.GetTxn().GetFailure())
	return request.Put != nil || request.LeaseGrant != nil ||
		slices.ContainsFunc(ops, func(op *pb.RequestOp) bool { return op.GetRequestPut() != nil })
}

// applyAuth has etcd's own code make the changes to users and roles that only the log has.
func (r *rules) applyAuth(db *applier.DB, serverVersion string) error {
	semantics := semanticsOf(Disk{ClusterVersion: r.db.clusterVersion}, serverVersion)
	for _, request := range r.authTail {
		if _, err := db.Apply(request, semantics); err != nil {
			return err
		}
	}
	return nil
}
