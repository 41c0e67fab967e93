package quorum

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/requorum/requorum/recovery/internal/clients"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// ErrLost means that a member answered, and has no quorum.
var ErrLost = errors.New("no quorum")

// Anchor asks all candidates at once, and returns the earliest in the list that serves with a quorum.
func Anchor(ctx context.Context, candidates []*clients.Etcd) (*clients.Etcd, error) {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	answers := make([]chan error, len(candidates))
	for i, candidate := range candidates {
		answers[i] = make(chan error, 1)
		go func() { answers[i] <- tryAnchor(ctx, candidate) }()
	}
	var lost, other error
	for i, answer := range answers {
		err := <-answer
		if err == nil {
			return candidates[i], nil
		}
		if err = fmt.Errorf("%s: %w", candidates[i].Endpoint.URL, err); errors.Is(err, ErrLost) {
			lost = cmp.Or(lost, err)
		}
		other = cmp.Or(other, err)
	}
	return nil, cmp.Or(lost, other, errors.New("no endpoint is known"))
}

func tryAnchor(ctx context.Context, etcd *clients.Etcd) error {
	// A leader that has just lost its followers gives its status, and leaves a read hanging.
	alive := make(chan bool, 1)
	go func() {
		_, err := etcd.Status(ctx)
		alive <- err == nil
	}()
	_, err := etcd.Read(ctx)
	switch {
	case errors.Is(err, rpctypes.ErrNoLeader):
		return fmt.Errorf("%w: it has no leader", ErrLost)
	case err != nil && (expired(ctx) || errors.Is(err, rpctypes.ErrLeaderChanged)) && <-alive:
		return fmt.Errorf("%w: it runs, but completes no read", ErrLost)
	}
	return err
}

// expired does not rely on ctx.Err, as the server may notice the deadline before this process's timer does.
func expired(ctx context.Context) bool {
	deadline, _ := ctx.Deadline()
	return time.Until(deadline) < readPatience/10
}
