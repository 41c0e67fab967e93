package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/wait"
	"github.com/requorum/requorum/snapshot"
)

// admit adds a learner, or adopts the one that an interrupted attempt added.
func (a *applier) admit(ctx context.Context, step journal.Step) error {
	joiner := a.run.Host(step.Member)
	if err := errors.Join(a.connected(joiner.Name), a.evictLeftOut(ctx)); err != nil {
		return err
	}
	if err := a.awaitQuorum(ctx, a.run.Names(a.votes)...); err != nil {
		return err
	}
	// etcd admits nobody until every voter has been connected for five seconds.
	return a.awaitEtcd(ctx, a.anchor(), "etcd to admit "+joiner.Name, func(ctx context.Context, etcd *clients.Etcd) error {
		members, err := a.throughGate(ctx, etcd, *joiner)
		if _, listed := a.entry(members, joiner.Name); err != nil || listed {
			return err
		}
		return etcd.AddLearner(ctx, joiner.PeerURLs)
	})
}

// throughGate holds the gate for this joiner, and returns a membership that has no other join open.
func (a *applier) throughGate(ctx context.Context, etcd *clients.Etcd, joiner journal.Host) (_ []snapshot.Member, err error) {
	if a.turn != nil {
		if err := a.turn.Check(ctx); errors.Is(err, gate.ErrLost) {
			a.dropTurn()
		} else if err != nil {
			return nil, err
		}
	}
	if a.turn == nil {
		if a.turn, err = gate.Take(ctx, etcd, gate.Holder{Run: a.run.ID, Member: joiner.Name, PeerURLs: joiner.PeerURLs}); err != nil {
			return nil, err
		}
	}
	members, err := etcd.Members(ctx)
	if err != nil {
		return nil, err
	}
	return members, gate.Admissible(members, joiner.PeerURLs)
}

// admitted waits for the gate, and returns the membership with the joiner's entry in it.
func (a *applier) admitted(ctx context.Context, joiner journal.Host) (members []snapshot.Member, entry snapshot.Member, _ error) {
	err := a.awaitEtcd(ctx, a.anchor(), "the scaling gate", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		members, err = a.throughGate(ctx, etcd, joiner)
		return err
	})
	entry, listed := a.entry(members, joiner.Name)
	if err == nil && !listed {
		err = fmt.Errorf("something else has removed %s from the cluster", joiner.Name)
	}
	return members, entry, err
}

func (a *applier) startJoiner(ctx context.Context, joiner journal.Host) error {
	members, own, err := a.admitted(ctx, joiner)
	if err != nil {
		return err
	}
	var cluster []manifests.Peer
	for _, m := range members {
		if m.ID == own.ID {
			m.Name = joiner.Name
		}
		cluster = append(cluster, manifests.Peer{Name: m.Name, URLs: m.PeerURLs})
	}
	if err := a.launch(ctx, cluster, joiner.Name); err != nil {
		return err
	}
	return a.awaitCaughtUp(ctx, joiner.Name)
}

func (a *applier) promote(ctx context.Context, step journal.Step) error {
	joiner := *a.run.Host(step.Member)
	// A resumed run knows only that the learner once served.
	if err := a.awaitCaughtUp(ctx, joiner.Name); err != nil {
		return err
	}
	err := a.awaitEtcd(ctx, a.anchor(), "etcd to promote "+joiner.Name, func(ctx context.Context, etcd *clients.Etcd) error {
		members, err := a.throughGate(ctx, etcd, joiner)
		entry, listed := a.entry(members, joiner.Name)
		switch {
		case err != nil || listed && !entry.Learner:
			return err
		case !listed:
			return wait.Final(fmt.Errorf("something else has removed %s from the cluster", joiner.Name))
		}
		learner, err := a.etcd(joiner.Name)
		if err == nil {
			_, err = learner.ReadLocal(ctx) // etcd would promote a learner that has just died
		}
		if err != nil {
			return err
		}
		return a.leader(ctx, etcd, members).Promote(ctx, entry.ID)
	})
	if err != nil {
		return err
	}
	if err := a.awaitQuorum(ctx, joiner.Name); err != nil {
		return err
	}
	if _, err := a.equalHashes(ctx, joiner.Name, a.anchor()); err != nil {
		return err
	}
	return a.releaseGate(ctx)
}

// leader finds the leader's client, as some releases drop the caller's login when a follower forwards a promotion.
func (a *applier) leader(ctx context.Context, anchor *clients.Etcd, members []snapshot.Member) *clients.Etcd {
	status, _ := anchor.Status(ctx)
	for _, name := range a.run.Names(a.votes) {
		if entry, _ := a.entry(members, name); entry.ID == status.GetLeader() {
			if etcd, err := a.etcd(name); err == nil {
				return etcd
			}
		}
	}
	return anchor
}

// abandonJoin frees the gate of a failed joiner. It fails if the joiner already has its vote.
func (a *applier) abandonJoin(ctx context.Context, name string) error {
	if err := a.connected(a.anchor()); err != nil {
		return err
	}
	etcd, err := a.etcd(a.anchor())
	if err != nil {
		return err
	}
	attempt, cancel := context.WithTimeout(ctx, wait.TryPatience)
	defer cancel()
	members, err := etcd.Members(attempt)
	if err != nil {
		return fmt.Errorf("the cluster does not answer either: %w", err)
	}
	if entry, listed := a.entry(members, name); listed && !entry.Learner {
		return fmt.Errorf("%s is a voter now, so the run cannot go on without it", name)
	}
	// The learner is removed before the next join or the verification, once the journal says that it was given up.
	return a.releaseGate(ctx)
}

func (a *applier) releaseGate(ctx context.Context) error {
	a.dropTurn()
	return a.awaitEtcd(ctx, a.anchor(), "the scaling gate's release", func(ctx context.Context, etcd *clients.Etcd) error {
		return gate.Clear(ctx, etcd, a.run.ID)
	})
}

func (a *applier) dropTurn() {
	if a.turn != nil {
		a.turn.Drop()
		a.turn = nil
	}
}
