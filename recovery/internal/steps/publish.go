package steps

import (
	"context"
	"slices"
	"time"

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
	leader, index, known := leaderIn(ctx, etcd, members)
	if host := e.Host(e.Contact()); host != nil && listed && known {
		_ = host.TriggerSnapshotToLearner(ctx, e.Run.ClusterID, leader, index, learner.ID)
	}
}

// triggerSnapshotAtStart has the leader cut that snapshot when the learner opens its port. It waits for neither.
func triggerSnapshotAtStart(ctx context.Context, e *engine.Env, members []snapshot.Member, joiner string) {
	etcd, err := e.Etcd(e.Contact())
	if err != nil {
		return
	}
	asking, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	learner, _ := e.EntryOf(members, joiner)
	leader, _, known := leaderIn(asking, etcd, members)
	if host := e.Host(joiner); host != nil && known {
		go host.TriggerSnapshotAtStart(ctx, e.Run.ClusterID, leader, learner) //nolint:errcheck // see the top of the file
	}
}

// leaderIn returns the leader's entry in a member list, and the commit index.
func leaderIn(
	ctx context.Context, etcd *clients.Etcd, members []snapshot.Member,
) (leader snapshot.Member, index uint64, known bool) {
	status, _ := etcd.Status(ctx)
	i := slices.IndexFunc(members, func(m snapshot.Member) bool { return m.ID == status.GetLeader() })
	if i < 0 {
		return leader, 0, false
	}
	return members[i], status.RaftIndex, true
}
