package gate

import (
	"context"
	"errors"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// ErrLost means that the turn expired, and another joiner may have the gate.
var ErrLost = errors.New("this run no longer holds the scaling gate")

// Turn is one joiner's hold on the gate.
type Turn struct {
	Holder
	etcd *clients.Etcd
	// Drop stops renewing the turn, which then expires.
	Drop context.CancelFunc
}

// Check returns ErrLost unless the turn still holds. A lease cannot stop a paused holder, so ask before each change.
func (t *Turn) Check(ctx context.Context) error {
	held, err := Current(ctx, t.etcd)
	if err == nil && (held == nil || held.Lease != t.Lease) {
		return ErrLost
	}
	return err
}

// RenewedBy reports whether the turn is renewed through this member. A holder that moves to another either takes
// the gate afresh or, to keep its lease, calls Through.
func (t *Turn) RenewedBy(etcd *clients.Etcd) bool { return t.etcd == etcd }

// Through returns the same turn, checked and also renewed through another member, for a holder that is about to stop the first.
func (t *Turn) Through(etcd *clients.Etcd) *Turn {
	renewing, drop := context.WithCancel(context.Background())
	next := *t
	next.etcd = etcd
	next.Drop = func() {
		drop()
		t.Drop()
	}
	go next.renew(renewing)
	return &next
}

func (t *Turn) renew(ctx context.Context) {
	tick := time.NewTicker(ttl / 5)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		// A renewal that fails is tried again at the next tick. Check notices if they all did.
		attempt, cancel := context.WithTimeout(ctx, ttl/5)
		if stream, err := t.etcd.Leases().LeaseKeepAlive(t.etcd.WithToken(attempt)); err == nil && stream.Send(&pb.LeaseKeepAliveRequest{ID: t.Lease}) == nil {
			_, _ = stream.Recv()
		}
		cancel()
	}
}
