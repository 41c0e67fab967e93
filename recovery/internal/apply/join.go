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

// admitted waits for the gate, and returns the membership with the joiner's entry in it.
func (a *applier) admitted(ctx context.Context, joiner journal.Host) (members []snapshot.Member, entry snapshot.Member, _ error) {
	err := a.awaitEtcd(ctx, a.anchor(), "the scaling gate", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		if members, entry, err = a.throughGate(ctx, etcd, joiner); err != nil || a.run.OpenShift != nil {
			return err
		}
		return gate.Admissible(members, joiner.PeerURLs)
	})
	return members, entry, err
}

// throughGate holds the gate for a joiner that has been admitted, and returns the membership with its entry.
func (a *applier) throughGate(ctx context.Context, etcd *clients.Etcd, joiner journal.Host) (members []snapshot.Member, entry snapshot.Member, err error) {
	if err = a.hold(ctx, etcd, joiner.Name, joiner.PeerURLs); err == nil {
		members, err = etcd.Members(ctx)
	}
	entry, listed := a.entry(members, joiner.Name)
	if err == nil && !listed {
		err = wait.Final(fmt.Errorf("something else has removed %s from the cluster", joiner.Name))
	}
	return members, entry, err
}

func (a *applier) startJoiner(ctx context.Context, joiner journal.Host) error {
	members, own, err := a.admitted(ctx, joiner)
	if err != nil {
		return err
	}
	a.publish(members)
	if joiner.SelfStarting {
		return a.awaitSelfStart(ctx, joiner)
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

// awaitSelfStart learns the joiner's client URL, which it announces once it runs.
func (a *applier) awaitSelfStart(ctx context.Context, joiner journal.Host) error {
	err := a.awaitEtcd(ctx, a.anchor(), joiner.Name+" to start itself", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		if _, a.selfStarted, err = a.throughGate(ctx, etcd, joiner); err == nil && a.selfStarted.Name == "" {
			return errors.New("it has not announced itself")
		}
		return err
	})
	if err != nil {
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
		members, entry, err := a.throughGate(ctx, etcd, joiner)
		if err != nil || !entry.Learner {
			return err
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
	pair, err := a.clientsOf(joiner.Name, a.anchor())
	if err != nil {
		return err
	}
	if _, err := a.equalHashes(ctx, pair); err != nil || a.run.Remedy.OfMember() {
		return err // a change of one member keeps its turn until it is verified
	}
	return a.releaseGate(ctx)
}

// leader finds the leader's client, as some releases drop the caller's login when a follower forwards a promotion.
func (a *applier) leader(ctx context.Context, anchor *clients.Etcd, members []snapshot.Member) *clients.Etcd {
	status, _ := anchor.Status(ctx)
	for _, entry := range members {
		if entry.ID == status.GetLeader() {
			if etcd, err := a.session.EtcdOf(entry); err == nil {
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
