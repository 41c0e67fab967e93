package survey

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// peerHint is a member that some disk, configuration or journal mentions.
type peerHint struct {
	snapshot.Member
	selector remote.Selector
}

func (s *Session) hints() (hints []peerHint) {
	run := s.Cluster.Runs.InEffect()
	size := 0
	for _, m := range s.Cluster.Reached() {
		for _, entry := range m.Disk().Members {
			hints = append(hints, peerHint{Member: entry})
		}
		if run != nil && m.Disk().ClusterID == run.ClusterID {
			size = max(size, len(m.Disk().Members))
		}
		// An initial cluster goes stale, so it counts in full only where the disk has nothing better.
		if len(m.Disk().Members) == 0 && !s.link(m).onlyConfigured {
			hints = append(hints, initialCluster(m)...)
		}
	}
	hints = append(hints, s.hintsFromBackup()...)
	var hosts []journal.Host
	switch last := s.Cluster.Runs.LastNotAborted(); {
	case last != nil && last.State == journal.Undone && (s.need.PastHosts || size == 0):
		hosts = last.Hosts
	case run == nil:
	case run.State != journal.Finished || s.need.PastHosts || size == 0:
		hosts = run.Hosts
	case !run.SingleNode:
		hosts = run.Awaited(size)
	}
	// A journal knows the inventory's selectors, so its hints go first.
	for _, host := range slices.Backward(hosts) {
		hints = slices.Insert(hints, 0,
			peerHint{snapshot.Member{Name: host.Name, PeerURLs: host.PeerURLs}, remote.Selector(host.Selector)})
	}
	return hints
}

// hintsFromBackup gives none unless a named host is itself in the backup, which may well be of a
// cluster that still runs elsewhere.
func (s *Session) hintsFromBackup() (hints []peerHint) {
	knowsPeers := func(m *cluster.Member) bool { return len(m.Disk().Members) > 1 }
	if s.Cluster.Backup == nil || s.Cluster.Find(knowsPeers) != nil {
		return nil
	}
	ours := false
	for _, entry := range s.Cluster.Backup.Disk.Members {
		hints = append(hints, peerHint{Member: entry})
		isEntry := func(m *cluster.Member) bool { return m.Named && (m.HasPeerURL(entry.PeerURLs) || mayBe(m, entry)) }
		ours = ours || s.Cluster.Find(isEntry) != nil
	}
	if !ours {
		return nil
	}
	return hints
}

// mayBe reports whether a seed that could not say who it is has this entry's name or address.
func mayBe(seed *cluster.Member, entry snapshot.Member) bool {
	if len(seed.PeerURLs) > 0 || len(entry.PeerURLs) == 0 {
		return false
	}
	hostname := cluster.Hostname(entry.PeerURLs[0])
	return seed.Name == cmp.Or(entry.Name, hostname) || strings.EqualFold(HostOf(seed.Destination.Address), hostname)
}

// addDiscovered adds a member for each hint that is not one yet, and returns those that are still to be visited.
func (s *Session) addDiscovered(hints []peerHint) (batch []*cluster.Member) {
	for _, l := range hints {
		if len(s.Cluster.Members) > maxHosts {
			break
		}
		if len(l.PeerURLs) == 0 || s.Cluster.For(l.Member) != nil {
			continue
		}
		name := cmp.Or(l.Name, cluster.Hostname(l.PeerURLs[0]))
		if seed := s.Cluster.Find(func(m *cluster.Member) bool { return mayBe(m, l.Member) }); seed != nil {
			seed.Name, seed.PeerURLs = name, l.PeerURLs
			continue
		}
		m := &cluster.Member{
			Name: name, PeerURLs: l.PeerURLs, Destination: remote.Destination{Like: s.likeAddress(), Selector: l.selector},
		}
		s.Cluster.Members = append(s.Cluster.Members, m)
		batch = append(batch, m)
	}
	return batch
}

func (s *Session) likeAddress() string { return s.Cluster.Reached()[0].Destination.Address }

// visitHinted prefers the member's name to its address when the operator's SSH setup knows the name.
func (s *Session) visitHinted(ctx context.Context, m *cluster.Member) error {
	byName, byAddress := m.Destination, m.Destination
	byName.Address, byAddress.Address = m.Name, cluster.Hostname(m.PeerURLs[0])
	routes := []remote.Destination{byAddress}
	if byName != byAddress && s.Target.Connector.Knows(byName) {
		routes = []remote.Destination{byName, byAddress}
	}
	for _, route := range routes {
		m.Destination = route
		began := time.Now()
		err := s.visit(ctx, m)
		// Only a name that failed at once, as one that does not resolve, is worth a second try.
		if err != nil || m.Access != cluster.Unreachable || time.Since(began) > time.Second {
			return err
		}
	}
	return nil
}
