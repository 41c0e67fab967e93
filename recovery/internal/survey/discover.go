package survey

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/requorum/requorum/recovery/internal/facts"
	"github.com/requorum/requorum/recovery/internal/fault"
	"github.com/requorum/requorum/recovery/internal/journal"
	"github.com/requorum/requorum/recovery/internal/parallel"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// maxHosts is far above etcd's seven members, and stops a damaged membership from sending us everywhere.
const maxHosts = 64

// lead is a member that some disk, configuration or journal mentions.
type lead struct {
	snapshot.Member
	selector remote.Selector
}

// discover visits the seeds, then whatever they mention, until nothing is new.
func (s *Session) discover(ctx context.Context) error {
	if err := s.visitSeeds(ctx); err != nil {
		return err
	}
	var unreadable []string
	for {
		unreadable = s.mergeJournals()
		wave := s.follow(s.leads())
		if len(wave) == 0 {
			break
		}
		if len(s.Cluster.Members) > maxHosts {
			return fault.Usage("the hosts mention more than %d members; name the real ones in an inventory, and check the others' data", maxHosts)
		}
		if err := parallel.Each(wave, func(m *facts.Member) error { return s.visitLead(ctx, m) }); err != nil {
			return err
		}
		s.mergeDuplicates()
	}
	// Members are found in the order of their IDs, which would make every plan's order a surprise.
	named := len(facts.Where(s.Cluster.Members, func(m *facts.Member) bool { return m.Named }))
	slices.SortStableFunc(s.Cluster.Members[named:], func(a, b *facts.Member) int { return cmp.Compare(a.Name, b.Name) })
	s.Cluster.Obstacles = slices.Concat(unreadable, s.makeNamesUnique())
	return ctx.Err()
}

func (s *Session) visitSeeds(ctx context.Context) error {
	if len(s.options.Seeds) > maxHosts {
		return fault.Usage("%d hosts are named, and the limit is %d; one etcd host is enough", len(s.options.Seeds), maxHosts)
	}
	for _, seed := range s.options.Seeds {
		name := cmp.Or(seed.Member, hostOf(seed.Destination.Address), "this machine")
		s.Cluster.Members = append(s.Cluster.Members, &facts.Member{Name: name, Destination: seed.Destination, Named: true})
	}
	if err := parallel.Each(s.Cluster.Members, func(m *facts.Member) error { return s.visit(ctx, m) }); err != nil {
		return err
	}
	s.mergeDuplicates()
	known := func(m *facts.Member) bool {
		return m.Access != facts.Reached || len(m.PeerURLs) > 0 || len(m.Host.Journals) > 0
	}
	if s.Cluster.Backup != nil || s.Cluster.Find(known) != nil {
		return nil
	}
	first := s.Cluster.Members[0]
	if first.Host.ConfigError != "" {
		return fault.Usage("%s: %s", first.Name, first.Host.ConfigError)
	}
	return fault.Usage("found no etcd static pod or systemd unit on %s; name a host that has one with --host", strings.Join(facts.Names(s.Cluster.Members), ", "))
}

func (s *Session) leads() (leads []lead) {
	run := s.Cluster.Runs.Current()
	size := 0
	for _, m := range s.Cluster.Reached() {
		for _, entry := range m.Disk().Members {
			leads = append(leads, lead{Member: entry})
		}
		if run != nil && m.Disk().ClusterID == run.ClusterID {
			size = max(size, len(m.Disk().Members))
		}
		// An initial cluster goes stale, so it counts only where the disk has nothing better.
		if len(m.Disk().Members) == 0 && m.Etcd() != nil {
			for _, peer := range m.Etcd().InitialCluster {
				leads = append(leads, lead{Member: snapshot.Member{Name: peer.Name, PeerURLs: peer.URLs}})
			}
		}
	}
	leads = append(leads, s.leadsFromBackup()...)
	var hosts []journal.Host
	switch last := s.Cluster.Runs.Last(); {
	case last != nil && last.State == journal.Undone && (s.options.PastHosts || size == 0):
		hosts = last.Hosts
	case run == nil:
	case run.State != journal.Finished || s.options.PastHosts || size == 0:
		hosts = run.Hosts
	case !run.SingleNode:
		hosts = run.Awaited(size)
	}
	// A journal knows the inventory's selectors, so its leads go first.
	for _, host := range slices.Backward(hosts) {
		leads = slices.Insert(leads, 0, lead{snapshot.Member{Name: host.Name, PeerURLs: host.PeerURLs}, host.Selector})
	}
	return leads
}

// leadsFromBackup gives none unless a named host is itself in the backup, which may well be of a cluster that still runs elsewhere.
func (s *Session) leadsFromBackup() (leads []lead) {
	if s.Cluster.Backup == nil || s.Cluster.Find(func(m *facts.Member) bool { return len(m.Disk().Members) > 1 }) != nil {
		return nil
	}
	ours := false
	for _, entry := range s.Cluster.Backup.Disk.Members {
		leads = append(leads, lead{Member: entry})
		ours = ours || s.Cluster.Find(func(m *facts.Member) bool { return m.Named && (m.HasPeerURL(entry.PeerURLs) || mayBe(m, entry)) }) != nil
	}
	if !ours {
		return nil
	}
	return leads
}

// mayBe reports whether a seed that could not say who it is has this entry's name or address.
func mayBe(seed *facts.Member, entry snapshot.Member) bool {
	if len(seed.PeerURLs) > 0 || len(entry.PeerURLs) == 0 {
		return false
	}
	hostname := facts.Hostname(entry.PeerURLs[0])
	return seed.Name == cmp.Or(entry.Name, hostname) || strings.EqualFold(hostOf(seed.Destination.Address), hostname)
}

// follow adds a member for each lead that is not one yet, and returns those that are still to be visited.
func (s *Session) follow(leads []lead) (wave []*facts.Member) {
	for _, l := range leads {
		if len(l.PeerURLs) == 0 || s.Cluster.For(l.Member) != nil {
			continue
		}
		name := cmp.Or(l.Name, facts.Hostname(l.PeerURLs[0]))
		if seed := s.Cluster.Find(func(m *facts.Member) bool { return mayBe(m, l.Member) }); seed != nil {
			seed.Name, seed.PeerURLs = name, l.PeerURLs
			continue
		}
		m := &facts.Member{Name: name, PeerURLs: l.PeerURLs, Destination: remote.Destination{Like: s.likeAddress(), Selector: l.selector}}
		s.Cluster.Members = append(s.Cluster.Members, m)
		wave = append(wave, m)
	}
	return wave
}

func (s *Session) likeAddress() string { return s.Cluster.Reached()[0].Destination.Address }

// visitLead prefers the member's name to its address when the operator's SSH setup knows the name.
func (s *Session) visitLead(ctx context.Context, m *facts.Member) error {
	byName, byAddress := m.Destination, m.Destination
	byName.Address, byAddress.Address = m.Name, facts.Hostname(m.PeerURLs[0])
	routes := []remote.Destination{byAddress}
	if byName != byAddress && s.options.Connector.Knows(byName) {
		routes = []remote.Destination{byName, byAddress}
	}
	for _, route := range routes {
		m.Destination = route
		began := time.Now()
		err := s.visit(ctx, m)
		// Only a name that failed at once, as one that does not resolve, is worth a second try.
		if err != nil || m.Access != facts.Unreachable || time.Since(began) > time.Second {
			return err
		}
	}
	return nil
}

// mergeDuplicates folds each member that turned out to be another's host into that one.
func (s *Session) mergeDuplicates() {
	s.Cluster.Members = slices.DeleteFunc(s.Cluster.Members, func(m *facts.Member) bool {
		owner := s.link(m).sameAs
		switch {
		case owner == nil:
			return false
		case len(m.PeerURLs) == 0: // named twice
		case len(owner.PeerURLs) == 0:
			owner.Name, owner.PeerURLs = m.Name, m.PeerURLs
		case owner.Name == m.Name || sharePort(owner.PeerURLs, m.PeerURLs) && !facts.IsLoopback(m.PeerURLs[0]):
			owner.Aliases = append(owner.Aliases, m.PeerURLs...)
		default:
			s.link(m).sameAs = nil
			m.Access, m.AccessError = facts.Refused, fmt.Sprintf("%s is the host of %s, and requorum handles one member per host", m.Destination.Address, owner.Name)
			return false
		}
		return true
	})
}

func sharePort(a, b []string) bool {
	portOf := func(url string) string {
		_, port, _ := net.SplitHostPort(facts.Address(url))
		return port
	}
	return slices.ContainsFunc(a, func(x string) bool {
		return slices.ContainsFunc(b, func(y string) bool { return portOf(x) == portOf(y) })
	})
}

func (s *Session) makeNamesUnique() (obstacles []string) {
	// Hosts that answered keep their names, as those are what their configuration says.
	members := slices.Concat(s.Cluster.Reached(), facts.Where(s.Cluster.Members, func(m *facts.Member) bool { return m.Access != facts.Reached }))
	taken := map[string]bool{}
	for _, m := range members {
		if taken[m.Name] && m.Etcd() != nil {
			obstacles = append(obstacles, fmt.Sprintf("two hosts give their etcd the name %q; give each its own", m.Name))
		}
		for n, base := 2, m.Name; taken[m.Name]; n++ {
			m.Name = fmt.Sprintf("%s~%d", base, n)
		}
		taken[m.Name] = true
	}
	return obstacles
}

// hostOf returns the host in [user@]host[:port].
func hostOf(address string) string {
	address = address[strings.LastIndex(address, "@")+1:]
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return strings.Trim(address, "[]")
}
