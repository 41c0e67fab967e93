// Package survey finds a cluster's hosts and gathers the facts about them, in parallel and without changing anything.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/remote"
)

// Session is the one way to a cluster: what a survey has found, and the open connections.
type Session struct {
	// Cluster has no members in a Direct session.
	Cluster *cluster.Facts
	Target  Target
	Observe task.Observer
	// Direct says that there was no survey, and that servers are dialled from this machine.
	Direct bool

	need        Need
	credentials credentials
	mu          sync.Mutex
	links       map[*cluster.Member]*link
	// owners maps each host's identity to its member, so that no host is taken for two.
	owners map[string]*cluster.Member
	// byURL has the clients of servers whose hosts were not surveyed.
	byURL map[string]*clients.Etcd
	// stale are peer URLs that a configuration names, and that lead to no host of this cluster.
	stale []string
	// loans has the path, on the host that has borrowed it, of each file that a salvage has copied.
	loans map[loan]string
}

// link holds what facts must not: connections and secrets.
type link struct {
	host       *remote.Host
	secrets    remote.Secrets
	connecting sync.Mutex
	etcd       *clients.Etcd
	// clientURL overrides the one in the member's configuration.
	clientURL string
	// sameAs is set when the host turned out to be that member's.
	sameAs *cluster.Member
	// onlyConfigured says that no stored membership and no journal led to the host.
	onlyConfigured bool
}

func newSession(target Target, need Need) (*Session, error) {
	target.Timeout = cmp.Or(target.Timeout, DefaultTimeout)
	own, err := target.credentials()
	return &Session{
		Cluster: &cluster.Facts{Backup: need.Backup}, Target: target, Observe: target.Observe, need: need, credentials: own,
		links: map[*cluster.Member]*link{}, owners: map[string]*cluster.Member{}, byURL: map[string]*clients.Etcd{},
		loans: map[loan]string{},
	}, err
}

// Open surveys the cluster. The caller closes the session.
func Open(ctx context.Context, target Target, need Need) (*Session, error) {
	if need.ServersOnly && target.IsDirect() {
		return Dial(target)
	}
	seeds, err := target.seeds()
	if err != nil {
		return nil, err
	}
	s, err := newSession(target, need)
	if err != nil {
		return nil, err
	}
	s.Cluster.Members = seeds
	err = s.Observe.Step("survey", "read every host's disk and ask its server", func() error {
		if err := s.discover(ctx); err != nil {
			return err
		}
		if err := s.checkFlags(ctx); err != nil {
			return err
		}
		s.askServers(ctx)
		return cmp.Or(s.rereadLateDisks(ctx), s.checkAddresses(ctx), ctx.Err())
	})
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends every connection, which frees the locks.
func (s *Session) Close() {
	s.HangUp()
	_ = task.Each(slices.Collect(maps.Values(s.links)), func(l *link) error {
		if l.etcd != nil {
			l.etcd.Close()
		}
		if l.host != nil {
			l.host.Close()
		}
		return nil
	})
}

func (s *Session) link(m *cluster.Member) *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.links[m] == nil {
		s.links[m] = &link{}
	}
	return s.links[m]
}

// Host returns the connection to a member's host, or nil if it was not reached.
func (s *Session) Host(m *cluster.Member) *remote.Host {
	if m == nil || m.Access != cluster.Reached {
		return nil
	}
	return s.link(m).host
}

// Reread returns the cluster with the reached hosts' facts read again. It leaves s.Cluster as it is.
func (s *Session) Reread(ctx context.Context) (*cluster.Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, s.Target.Timeout)
	defer cancel()
	fresh := *s.Cluster
	fresh.Members = nil
	hosts := map[*cluster.Member]*remote.Host{}
	for _, m := range s.Cluster.Members {
		clone := *m
		fresh.Members = append(fresh.Members, &clone)
		hosts[&clone] = s.Host(m)
	}
	return &fresh, task.Each(fresh.Members, func(m *cluster.Member) error {
		if hosts[m] == nil {
			return nil
		}
		found, err := readHost(ctx, hosts[m])
		if err != nil {
			return fmt.Errorf("%s: %w", m.Name, err)
		}
		found.storeIn(m)
		if !m.Host.Running {
			m.Server = cluster.Server{}
		}
		return nil
	})
}

// Refresh surveys the same hosts again, in place.
func (s *Session) Refresh(ctx context.Context) error {
	fresh, err := s.Reread(ctx)
	if err != nil {
		return err
	}
	for i, m := range s.Cluster.Members {
		*m = *fresh.Members[i]
	}
	s.askServers(ctx)
	return ctx.Err()
}

// ForgetLogin drops etcd's auth token, which means nothing to a cluster with another log.
func (s *Session) ForgetLogin() { s.credentials.Login.Forget() }
