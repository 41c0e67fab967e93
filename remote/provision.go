package remote

import (
	"context"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/remote/internal/agent"
)

type (
	// Kit is what a host has that another, or its own replacement, could be built from.
	Kit = agent.Kit
	// Commission says what member a host is to run, and what to build it from.
	Commission = agent.Commission
	// Appraisal is what a commission would take on a host.
	Appraisal = agent.Appraisal
	// Invitation lets a host join a kubeadm cluster. It belongs in memory only.
	Invitation = agent.Invitation
	// JoinRequest says which node a host is to join as.
	JoinRequest = agent.JoinRequest
)

// Kit reads the host's etcd configuration and certificates. A whole one also has
// its private keys, its CA keys and its control plane's files.
func (h *Host) Kit(ctx context.Context, whole bool) (Kit, error) {
	return agent.ReadKit.Call(ctx, h.client, agent.KitRequest{Selector: h.selector, Whole: whole}, nil)
}

// Appraise works out what Provide would write, and what would stop it. It changes nothing.
func (h *Host) Appraise(ctx context.Context, c Commission) (Appraisal, error) {
	c.Selector = h.selector
	return agent.Appraise.Call(ctx, h.client, c, nil)
}

// Sign issues a certificate with a CA key that stays on the host. With no request, it only tells whether it could.
func (h *Host) Sign(ctx context.Context, order manifests.Order, request []byte) ([]byte, error) {
	return agent.Sign.Call(ctx, h.client, agent.SignRequest{Selector: h.selector, Order: order, Request: request}, nil)
}

// Provide fences etcd and gives the host what it lacks, until Release takes that back. New keys are made there,
// and sign gets only their requests. It needs the lock, and is safe to repeat or to interrupt.
func (h *Host) Provide(ctx context.Context, run string, c Commission, sign func(manifests.Order, []byte) ([]byte, error)) error {
	c.Selector = h.selector
	requests, err := agent.MakeKeys.Call(ctx, h.client, c, nil)
	if err != nil {
		return err
	}
	answer := agent.ProvideRequest{Run: run}
	for _, r := range requests {
		certificate, err := sign(r.Order, r.Request)
		if err != nil {
			return err
		}
		answer.Certificates = append(answer.Certificates, certificate)
	}
	return call(ctx, h, agent.Provide, answer)
}

// Invite has kubeadm, on a working control-plane host, make a token and upload the certificates. Both last two hours.
func (h *Host) Invite(ctx context.Context) (Invitation, error) {
	return agent.Invite.Call(ctx, h.client, h.selector, nil)
}

// PrepareJoin writes kubeadm's configuration where only root can read it, and returns the command that uses it. It needs the lock.
func (h *Host) PrepareJoin(ctx context.Context, req JoinRequest) ([]string, error) {
	return agent.PrepareJoin.Call(ctx, h.client, req, nil)
}
