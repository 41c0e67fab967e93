package steps

import (
	"context"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/snapshot"
)

// Promote gives a learner its vote, once the learner serves all that the cluster has.
var Promote = engine.Register(engine.Step{
	Action: journal.Promote,
	Text:   "promote %s, compare hashes, release the gate",
	Do:     promote,
	Failed: giveUpJoin,
})

func promote(ctx context.Context, e *engine.Env, step journal.Step) error {
	joiner := *e.Run.Host(step.Member)
	// A resumed run knows only that the learner once served.
	if err := awaitCaughtUp(ctx, e, joiner.Name); err != nil {
		return err
	}
	err := e.AwaitCluster(ctx, "etcd to promote "+joiner.Name, func(ctx context.Context, etcd *clients.Etcd) error {
		members, entry, err := throughGate(ctx, e, etcd, joiner)
		if err != nil || !entry.Learner {
			return err
		}
		learner, err := e.Etcd(joiner.Name)
		if err == nil {
			_, err = learner.ReadLocal(ctx) // etcd would promote a learner that has just died
		}
		if err != nil {
			return err
		}
		return leader(ctx, e, etcd, members).Promote(ctx, entry.ID)
	})
	if err != nil {
		return err
	}
	if err := e.AwaitQuorum(ctx, joiner.Name); err != nil {
		return err
	}
	pair, err := clientsOf(e, joiner.Name, e.Contact())
	if err != nil {
		return err
	}
	if _, err := equalHashes(ctx, e, pair); err != nil || e.Run.ChangesOneMember() {
		return err // a change of one member keeps the gate until it is verified
	}
	return e.ReleaseGate(ctx)
}

// leader finds the leader's client, as some releases drop the caller's login when a follower forwards a promotion.
func leader(ctx context.Context, e *engine.Env, contact *clients.Etcd, members []snapshot.Member) *clients.Etcd {
	if entry, status := leaderIn(ctx, contact, members); status != nil {
		if etcd, err := e.Session.EtcdOf(entry); err == nil {
			return etcd
		}
	}
	return contact
}
