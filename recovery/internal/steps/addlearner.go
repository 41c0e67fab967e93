package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/recovery/internal/gate"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/snapshot"
)

// AddLearner opens a join, or goes on with the learner that an interrupted run or an operator has added.
var AddLearner = engine.Register(engine.Step{
	Action: journal.AddLearner,
	Text:   "take the scaling gate and add %s as a learner",
	Do:     addLearner,
	Failed: func(ctx context.Context, e *engine.Env, step journal.Step, failure error) error {
		if admitted, ok := errors.AsType[outOfTurn](failure); ok {
			e.Run.JoinFirst(string(admitted))
			return engine.ErrLater
		}
		return giveUpJoin(ctx, e, step, failure)
	},
})

// admitPause spaces out the attempts that etcd turns down. Each takes a dozen calls over the operator's link.
const admitPause = 150 * time.Millisecond

// outOfTurn names a later joiner of the run that something else has admitted already.
type outOfTurn string

func (o outOfTurn) Error() string { return string(o) + " has been admitted out of turn" }

func addLearner(ctx context.Context, e *engine.Env, step journal.Step) error {
	joiner := *e.Run.Host(step.Member)
	if err := errors.Join(e.Connected(joiner.Name), EvictLeftOut(ctx, e)); err != nil {
		return err
	}
	if err := e.Distro.BeforeJoin(ctx, e, joiner); err != nil {
		return err
	}
	// etcd admits nobody until every voter has been connected for five seconds.
	admit := func(ctx context.Context, etcd *clients.Etcd) error {
		// The gate stays free while a voter is down, so that another run can remove that voter.
		if e.GateLock() == nil {
			if _, err := fitToGrow(ctx, e, etcd, joiner.Name); err != nil {
				return err
			}
		}
		if err := e.HoldGate(ctx, etcd, joiner.Name, joiner.PeerURLs); err != nil {
			return err
		}
		members, err := fitToGrow(ctx, e, etcd, joiner.Name)
		if err != nil {
			return errors.Join(err, e.FreeGate(ctx, etcd))
		}
		if _, listed := e.EntryOf(members, joiner.Name); listed {
			return e.GateLock().NoteJoin(ctx)
		}
		if busy := gate.Admissible(members, joiner.PeerURLs); busy != nil {
			return cmp.Or(endOrphanedJoin(ctx, e, etcd, members), busy)
		}
		if err := e.GateLock().NoteJoin(ctx); err != nil {
			return err
		}
		if err := etcd.AddLearner(ctx, joiner.PeerURLs); err != nil {
			return task.RetryAfter(admitPause, err)
		}
		if e.RaftShortcuts {
			triggerSnapshot(ctx, e, etcd, joiner.Name)
		}
		return nil
	}
	return e.AwaitCluster(ctx, "the gate and etcd to admit "+joiner.Name, admit)
}

// fitToGrow returns the member list, if every voter serves or the joiner is in it already.
func fitToGrow(ctx context.Context, e *engine.Env, etcd *clients.Etcd, joiner string) ([]snapshot.Member, error) {
	health, err := clients.ReadHealth(ctx, etcd, e.Session.EtcdOf)
	if err != nil {
		return nil, err
	}
	members := health.Members()
	if _, listed := e.EntryOf(members, joiner); listed {
		return members, nil
	}
	for _, host := range e.Run.Hosts {
		waits := host.Role == journal.Joiner && e.Run.Awaits(journal.AddLearner, host.Name)
		if _, listed := e.EntryOf(members, host.Name); listed && waits {
			return nil, task.Final(outOfTurn(host.Name))
		}
	}
	return members, health.AllServe()
}

// endOrphanedJoin ends the join that a dead holder of the gate left open.
// Its learner is promoted if it has caught up, and otherwise removed.
func endOrphanedJoin(ctx context.Context, e *engine.Env, etcd *clients.Etcd, members []snapshot.Member) error {
	begun, err := gate.Begun(ctx, etcd)
	if err != nil || begun == nil {
		return err
	}
	i := slices.IndexFunc(members, func(m snapshot.Member) bool {
		return m.Learner && cluster.ShareAddress(m.PeerURLs, begun.PeerURLs)
	})
	if i < 0 {
		return nil
	}
	outcome := "removed"
	if caughtUp(ctx, e, etcd, members[i]) {
		outcome, err = "promoted", leader(ctx, e, etcd, members).Promote(ctx, members[i].ID)
	} else {
		err = etcd.Remove(ctx, members[i].ID)
	}
	if err == nil {
		e.Run.Warn(fmt.Sprintf("Run %s died while it added %s. That learner was %s; run that command again to finish it.",
			begun.Run, begun.Member, outcome))
	}
	return err
}

func caughtUp(ctx context.Context, e *engine.Env, contact *clients.Etcd, learner snapshot.Member) bool {
	ctx, cancel := context.WithTimeout(ctx, task.TryTimeout/2)
	defer cancel()
	client, err := e.Session.EtcdOf(learner)
	if err != nil || learner.Name == "" {
		return false
	}
	target, err := contact.Read(ctx)
	for err == nil {
		var applied int64
		if applied, err = client.ReadLocal(ctx); err == nil && applied >= target {
			return isMember(e, learner.ID)(ctx, client) == nil
		}
	}
	return false
}
