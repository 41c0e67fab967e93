package rollout

import (
	"context"
	"errors"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/engine"
	"github.com/requorum/requorum/remote"
)

// ChangeMember is one member's part of a rollout, for a recovery, which holds every host's lock and so needs no gate.
func ChangeMember(ctx context.Context, e *engine.Env, name string, change manifests.ConfigChange) error {
	if e.Host(name) == nil {
		return errors.New(name + " cannot be reached")
	}
	m, edit := e.Member(name), remote.Edit{Revision: change}
	client, err := e.Etcd(name)
	if err != nil {
		return err
	}
	if server := m.APIServer(); server != nil && len(server.EtcdServers) == 1 {
		edit.Dependents = []string{server.Service.Path}
	}
	serves := func(ctx context.Context) error { return client.ReadAs(ctx, m.Disk().MemberID) }
	return program{
		name: "etcd on " + name, host: e.Host(name), edit: edit, waiter: e.Waiter(),
		serves: []func(context.Context) error{serves},
	}.apply(ctx, e.Run.ID)
}
