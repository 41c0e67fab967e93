package recovery

import (
	"cmp"
	"context"
	"net"
	"slices"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/guard"
	"github.com/requorum/requorum/recovery/internal/quorum"
)

// GuardServeOptions says where a guard serves, and who hears of it.
type GuardServeOptions struct {
	// Listen is DefaultGuardAddress if it is empty.
	Listen string
	// Listening, if set, is told the address once probes are taken.
	Listening func(net.Addr)
	// Changed, if set, is told of the cluster's health whenever a probe finds it changed.
	Changed func(string)
}

// GuardServe answers /readyz, /quorumz and /metrics until ctx ends, and then returns nil.
// The target's first endpoint is this guard's own member.
func GuardServe(ctx context.Context, target Target, options GuardServeOptions) error {
	if len(target.Endpoints) == 0 {
		return fault.Usage("give --endpoints, the client URL of this guard's own member")
	}
	dialer, err := target.redialer()
	defer dialer.close()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", cmp.Or(options.Listen, DefaultGuardAddress))
	if err != nil {
		return fault.Usage("%w; choose another address with --listen", err)
	}
	if options.Listening != nil {
		options.Listening(listener.Addr())
	}
	watch := guardWatch{dialer: dialer}
	server := guard.Server{Look: watch.look, Changed: options.Changed}
	return server.Serve(ctx, listener)
}

type guardWatch struct {
	dialer *redialer
	// known are the voters last seen. They can still be asked when this guard's own member is down.
	known []quorum.Voter
}

func (w *guardWatch) look(ctx context.Context) (sample guard.Sample) {
	w.dialer.reload()
	var candidates []*clients.Etcd
	for _, url := range w.dialer.target.Endpoints {
		etcd, err := w.dialer.at(url)
		if err != nil {
			return guard.Sample{Own: err, Unread: err}
		}
		candidates = append(candidates, etcd)
	}
	anchor, err := quorum.Anchor(ctx, candidates[:1])
	if sample.Own = err; err != nil {
		for _, voter := range w.known {
			if etcd, err := w.dialer.of(voter.Member); err == nil {
				candidates = append(candidates, etcd)
			}
		}
		if anchor, err = quorum.Anchor(ctx, candidates[1:]); len(candidates) == 1 {
			err = sample.Own
		}
	}
	if sample.Unread = err; err == nil {
		sample.Health, sample.Unread = quorum.Read(ctx, anchor, w.dialer.of)
	}
	same := slices.EqualFunc(w.known, sample.Health.Voters, func(a, b quorum.Voter) bool { return a.ID == b.ID })
	if !same && w.known != nil || cmp.Or(sample.Own, sample.Unread, sample.Health.Whole()) != nil {
		w.dialer.hangUp()
	}
	if sample.Unread == nil {
		w.known = sample.Health.Voters
	}
	return sample
}
