package steps

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/snapshot"
)

// A new member serves after applying its own publish entry. If the leader's snapshot already contains that entry, the
// member waits 7 s to retry. So the leader is made to cut the snapshot first. Where that fails, a join is only slower.

// triggerSnapshot tells the leader that a learner which has just been added needs a snapshot.
func triggerSnapshot(ctx context.Context, e *engine.Env, etcd *clients.Etcd, joiner string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	members, _ := etcd.Members(ctx)
	learner, listed := e.EntryOf(members, joiner)
	leader, status := leaderIn(ctx, etcd, members)
	if host := e.Host(e.Contact()); host != nil && listed && status != nil {
		_ = host.TriggerSnapshotToLearner(ctx, e.Run.ClusterID, leader, status.RaftIndex, learner.ID)
	}
}

// triggerSnapshotAtStart has the leader cut that snapshot when the learner opens its port. It waits for neither.
//
// A small snapshot must not come so soon. A learner that applies a snapshot closes its peer connections, and would lose
// a publish request that is still on its way. restartIfStalled sees to the small ones.
func triggerSnapshotAtStart(ctx context.Context, e *engine.Env, members []snapshot.Member, joiner string) {
	etcd, err := e.Etcd(e.Contact())
	if err != nil {
		return
	}
	asking, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	learner, _ := e.EntryOf(members, joiner)
	leader, status := leaderIn(asking, etcd, members)
	if host := e.Host(joiner); host != nil && status != nil && status.DbSize > restartSizeLimit {
		go host.TriggerSnapshotAtStart(ctx, e.Run.ClusterID, leader, learner) //nolint:errcheck // see the top of the file
	}
}

// leaderIn returns the leader's entry in a member list, and the status that named the leader, or nil if none did.
func leaderIn(
	ctx context.Context, etcd *clients.Etcd, members []snapshot.Member,
) (snapshot.Member, *etcdserverpb.StatusResponse) {
	status, _ := etcd.Status(ctx)
	i := slices.IndexFunc(members, func(m snapshot.Member) bool { return m.ID == status.GetLeader() })
	if i < 0 {
		return snapshot.Member{}, nil
	}
	return members[i], status
}
