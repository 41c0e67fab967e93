package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/snapshot"
)

// EtcdCheck is tried on one member's server until it returns nil.
type EtcdCheck func(context.Context, *clients.Etcd) error

// Etcd returns a client of a host's member.
func (e *Env) Etcd(name string) (*clients.Etcd, error) {
	if e.Run.Host(name).SelfStarting {
		return e.Session.EtcdOf(e.SelfStarted)
	}
	m := e.Member(name)
	if m == nil {
		return nil, fmt.Errorf("%s was not found", name)
	}
	return e.Session.Etcd(m)
}

// Contact names the voter through which the run talks to the cluster.
func (e *Env) Contact() string {
	voters := e.Run.Names(e.Run.Votes)
	if e.Run.ChangesOneMember() {
		// Use a member that this run does not change. In a one-member cluster, use the one being replaced.
		leavers := e.Run.Names(func(h journal.Host) bool { return e.Run.Awaits(journal.Remove, h.Name) })
		voters = slices.Concat(e.Run.Names(journal.InRole(journal.Untouched)), voters, leavers)
	}
	for _, name := range voters {
		if e.Host(name) != nil {
			return name
		}
	}
	return append(voters, e.Run.Hosts[0].Name)[0]
}

// AwaitEtcd waits for a condition on one member's server.
func (e *Env) AwaitEtcd(ctx context.Context, name, what string, until EtcdCheck) error {
	client, err := e.Etcd(name)
	if err != nil {
		return err
	}
	condition := task.Condition{For: what, Until: func(ctx context.Context) error {
		err := until(ctx, client)
		if errors.Is(err, rpctypes.ErrNoSpace) {
			return task.Final(err) // only another remedy clears the alarm
		}
		return err
	}}
	return e.Await(ctx, condition, EtcdLog, name)
}

// AwaitCluster is AwaitEtcd on the contact member.
func (e *Env) AwaitCluster(ctx context.Context, what string, until EtcdCheck) error {
	return e.AwaitEtcd(ctx, e.Contact(), what, until)
}

// AwaitQuorum waits until a linearizable read goes through each of these members.
func (e *Env) AwaitQuorum(ctx context.Context, names ...string) error {
	return task.Each(names, func(name string) error {
		return e.AwaitEtcd(ctx, name, name+" to serve with a quorum", func(ctx context.Context, etcd *clients.Etcd) error {
			_, err := etcd.Read(ctx)
			return err
		})
	})
}

// MemberList reads the cluster's member list.
func (e *Env) MemberList(ctx context.Context) (members []snapshot.Member, _ error) {
	err := e.AwaitCluster(ctx, "the member list", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		members, err = etcd.Members(ctx)
		return err
	})
	return members, err
}

// AwaitHealth reads through every voter until good accepts the result. With a nil good, any result will do.
func (e *Env) AwaitHealth(ctx context.Context, good func(cluster.Health) error) (health cluster.Health, _ error) {
	err := e.AwaitCluster(ctx, "the voters to serve", func(ctx context.Context, etcd *clients.Etcd) (err error) {
		if health, err = clients.ReadHealth(ctx, etcd, e.Session.EtcdOf); err != nil || good == nil {
			return err
		}
		return good(health)
	})
	return health, err
}

// EntryOf finds a host in a member list. It matches by peer URL, since a member that has not started has no name.
func (e *Env) EntryOf(members []snapshot.Member, name string) (snapshot.Member, bool) {
	m := cmp.Or(e.Member(name), &cluster.Member{PeerURLs: e.Run.Host(name).PeerURLs})
	if i := slices.IndexFunc(members, m.Is); i >= 0 {
		return members[i], true
	}
	return snapshot.Member{}, false
}
