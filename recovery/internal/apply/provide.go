package apply

import (
	"context"
	"fmt"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/provision"
	"github.com/requorum/requorum/recovery/internal/wait"
	"github.com/requorum/requorum/remote"
)

func (a *applier) provide(ctx context.Context, step journal.Step) error {
	return a.onHosts(ctx, []string{step.Member}, func(ctx context.Context, _ *remote.Host, h journal.Host) error {
		options := a.Provision
		options.Name, options.PeerURLs = h.Name, h.PeerURLs
		defer a.session.Redial(a.member(h.Name))
		return provision.Carry(ctx, a.session, a.member(h.Name), a.run.ID, options)
	})
}

func (a *applier) prepareJoin(ctx context.Context, step journal.Step) error {
	// A member that is listed and dead would hang "kubeadm join".
	if err := a.evictLeftOut(ctx); err != nil {
		return err
	}
	m := a.member(step.Member)
	if a.session.Host(m) == nil {
		return fmt.Errorf("%s cannot be reached", step.Member)
	}
	return a.await(ctx, wait.Condition{For: "kubeadm to make a token and upload the certificates", Slow: true, Until: func(ctx context.Context) (err error) {
		a.run.Host(step.Member).JoinCommand, err = provision.JoinCommand(ctx, a.session, m, a.run.ID)
		return err
	}}, string(manifests.APIServer), a.anchor())
}
