package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// StartMember starts the survivor as a cluster of one, or a joiner as a learner.
var StartMember = engine.Register(engine.Step{
	Action:   journal.StartMember,
	Text:     "configure and start %s",
	Do:       start,
	Resume:   revive,
	UndoneBy: []*engine.Step{PutBack},
	Failed:   giveUpJoin,
})

func start(ctx context.Context, e *engine.Env, step journal.Step) error {
	host := e.Run.Host(step.Member)
	if host.Role != journal.Survivor {
		return startJoiner(ctx, e, *host)
	}
	if err := launch(ctx, e, []manifests.Peer{{Name: host.Name, URLs: host.PeerURLs}}, host.Name); err != nil {
		return err
	}
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	if e.RaftShortcuts {
		alone := snapshot.Member{ID: e.Run.Restored.MemberID, PeerURLs: host.PeerURLs}
		go e.Host(host.Name).TriggerElection(starting, e.Run.ClusterID, alone) //nolint:errcheck // an election comes anyway
	}
	if err := e.AwaitQuorum(ctx, host.Name); err != nil {
		return err
	}
	if err := e.AwaitEtcd(ctx, host.Name, host.Name+" to give its status", inRunsCluster(e)); err != nil {
		return err
	}
	return beginProof(ctx, e)
}

func startJoiner(ctx context.Context, e *engine.Env, joiner journal.Host) error {
	var members []snapshot.Member
	var own snapshot.Member
	err := e.AwaitCluster(ctx, "the scaling gate", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		if members, own, err = throughGate(ctx, e, etcd, joiner); err != nil || e.HasOperator() {
			return err
		}
		return gate.Admissible(members, joiner.PeerURLs)
	})
	if err != nil {
		return err
	}
	e.PublishGate(members)
	if joiner.SelfStarting {
		return awaitSelfStart(ctx, e, joiner)
	}
	var initial []manifests.Peer
	for _, m := range members {
		if m.ID == own.ID {
			m.Name = joiner.Name
		}
		initial = append(initial, manifests.Peer{Name: m.Name, URLs: m.PeerURLs})
	}
	err = e.OnHosts(ctx, []string{joiner.Name}, func(ctx context.Context, host *remote.Host, _ journal.Host) error {
		return host.BeginLog(ctx, e.Run.ID, e.Run.ClusterID, own.ID)
	})
	if err != nil {
		return err
	}
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	if e.RaftShortcuts {
		triggerSnapshotAtStart(starting, e, members, joiner.Name)
	}
	if err := launch(ctx, e, initial, joiner.Name); err != nil {
		return err
	}
	return awaitCaughtUp(ctx, e, joiner.Name)
}

// awaitSelfStart learns the joiner's client URL, which it announces once it runs.
func awaitSelfStart(ctx context.Context, e *engine.Env, joiner journal.Host) error {
	err := e.AwaitCluster(ctx, joiner.Name+" to start itself", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		if _, e.SelfStarted, err = throughGate(ctx, e, etcd, joiner); err == nil && e.SelfStarted.Name == "" {
			return errors.New("it has not announced itself")
		}
		return err
	})
	if err != nil {
		return err
	}
	return awaitCaughtUp(ctx, e, joiner.Name)
}

// launch points these members' configurations at an initial cluster, and starts them.
func launch(ctx context.Context, e *engine.Env, initial []manifests.Peer, names ...string) error {
	return e.OnHosts(ctx, names, func(ctx context.Context, host *remote.Host, _ journal.Host) error {
		if err := host.Configure(ctx, e.Run.ID, initial); err != nil {
			return err
		}
		return host.StartEtcd(ctx, e.Run.ID)
	})
}

// peers is the cluster as it should end up.
func peers(e *engine.Env) (peers []manifests.Peer) {
	for _, host := range e.Run.Hosts {
		if host.Role != journal.Retired {
			peers = append(peers, manifests.Peer{Name: host.Name, URLs: host.PeerURLs})
		}
	}
	return peers
}

// revive starts again the members that an earlier process had started.
// A reboot may have stopped them, or an undo that was called off.
func revive(ctx context.Context, e *engine.Env) error {
	started := slices.DeleteFunc(e.Reached(journal.AnyHost), func(name string) bool {
		h := e.Run.Host(name)
		restarted := h.Role == journal.Restarted && e.Run.Did(journal.Restart, "")
		fencedByUndo := h.Role == journal.Newcomer && e.Member(name).Host.Fenced
		ran := e.Run.Did(journal.StartMember, name) || restarted || fencedByUndo
		return h.Missing() || !ran
	})
	return e.OnHosts(ctx, started, func(ctx context.Context, host *remote.Host, h journal.Host) error {
		hadControlPlane := h.Role == journal.Newcomer || e.Run.Did(journal.ControlPlane, h.Name)
		if err := host.StartEtcd(ctx, e.Run.ID); err != nil || !hadControlPlane {
			return err
		}
		return host.StartControlPlane(ctx, e.Run.ID)
	})
}

// inRunsCluster makes sure that the server which answers belongs to the run's cluster.
func inRunsCluster(e *engine.Env) engine.EtcdCheck {
	return func(ctx context.Context, etcd *clients.Etcd) error {
		status, err := etcd.Status(ctx)
		if id := status.GetHeader().GetClusterId(); err == nil && id != e.Run.ClusterID {
			return task.Final(fmt.Errorf("the server there is of cluster %x, not %x", id, e.Run.ClusterID))
		}
		return err
	}
}
