package survey

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/snapshot"
)

// Serving returns a client of a member that has quorum now, and the membership. It takes avoid only if no other will do.
func (s *Session) Serving(ctx context.Context, avoid *facts.Member) (*clients.Etcd, []snapshot.Member, error) {
	rank := func(m *facts.Member) int {
		return slices.Index([]bool{m != avoid && m.Server.Quorate, m != avoid, true}, true)
	}
	candidates := facts.Where(s.Cluster.Members, func(m *facts.Member) bool { return m.Etcd() != nil || m.Server.Quorate })
	slices.SortStableFunc(candidates, func(a, b *facts.Member) int { return rank(a) - rank(b) })
	last := errors.New("no etcd host was reached")
	for _, m := range candidates {
		client, err := s.Etcd(m)
		var members []snapshot.Member
		if err == nil {
			attempt, cancel := context.WithTimeout(ctx, askPatience)
			members, err = client.Members(attempt)
			cancel()
		}
		if err == nil {
			return client, members, nil
		}
		last = fmt.Errorf("%s: %w", m.Name, err)
	}
	return nil, nil, fmt.Errorf("no member serves with a quorum (%w); see \"requorum status\"", last)
}
