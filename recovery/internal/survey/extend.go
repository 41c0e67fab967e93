package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/remote"
)

// Visit adds a host to the survey and returns its member, which is the known one if the host was surveyed already.
// named says that the operator gave the address, so whatever etcd runs there is the one that was meant.
func (s *Session) Visit(ctx context.Context, address string, named bool) (*facts.Member, error) {
	m := &facts.Member{Name: cmp.Or(hostOf(address), "this machine"), Destination: remote.Destination{Address: address}, Named: true}
	if len(s.Cluster.Reached()) > 0 {
		m.Destination.Like = s.likeAddress()
	}
	if err := s.visit(ctx, m); err != nil {
		return nil, err
	}
	if owner := s.link(m).sameAs; owner != nil {
		owner.Named = owner.Named || named
		return owner, nil
	}
	m.Named = named
	// It may be a member that could not be reached at the address that the others know.
	if i := slices.IndexFunc(s.Cluster.Members, func(other *facts.Member) bool {
		return other.Access != facts.Reached && (other.HasPeerURL(m.PeerURLs) || len(m.PeerURLs) == 0 && other.Destination.Address == address)
	}); i >= 0 {
		known := s.Cluster.Members[i]
		if m.Access != facts.Reached {
			return known, nil
		}
		m.Aliases, s.Cluster.Members[i] = known.PeerURLs, m
	} else {
		s.Cluster.Members = append(s.Cluster.Members, m)
	}
	s.mergeJournals()
	m.Server = s.ask(ctx, m)
	return m, ctx.Err()
}

// Lock reserves one host of a session that was opened without locks, and reads it again.
func (s *Session) Lock(ctx context.Context, m *facts.Member, operator string) error {
	err := s.Host(m).Lock(ctx, operator)
	if errors.Is(err, remote.ErrLocked) {
		return fault.Refusal("on %s %w; wait for it to end, or stop it and run this command again", m.Name, err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	if err := s.Resurvey(ctx, m); err != nil {
		return err
	}
	s.mergeJournals()
	return nil
}

// Resurvey reads one reached host again, in place, after its configuration may have changed.
func (s *Session) Resurvey(ctx context.Context, m *facts.Member) error {
	l := s.link(m)
	l.connecting.Lock()
	if l.etcd != nil && m.Etcd() == nil {
		l.etcd.Close() // it was dialled from another host
		l.etcd, l.clientURL = nil, ""
	}
	l.connecting.Unlock()
	found, err := s.survey(ctx, l)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	m.Host = found
	return nil
}
