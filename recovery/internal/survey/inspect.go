package survey

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/recovery/internal/task"
	"github.com/requorum/requorum/remote"
)

// Inspect adds the costlier facts that only the checks before a change need.
func (s *Session) Inspect(ctx context.Context) error {
	configured := cluster.Where(s.Cluster.Members, (*cluster.Member).Configured)
	if len(configured) == 0 {
		return nil
	}
	err := s.Observe.Step("preflight", "check space, certificates, ports, versions and keys", func() error {
		return task.Each(configured, func(m *cluster.Member) (err error) {
			m.CredentialProblem = s.credentialProblem(ctx, m)
			if m.CannotReach, err = s.blockedPeers(ctx, m, configured); err != nil {
				return fmt.Errorf("%s: %w", m.Name, err)
			}
			// This reads every key, so it also finds damage that the survey's quicker look does not.
			if m.Disk().HasData && !m.Disk().Unusable && !m.Server.Quorate && s.Cluster.Backup == nil {
				ctx, cancel := context.WithTimeout(ctx, s.Target.Timeout)
				defer cancel()
				m.NeededKeys, err = s.Host(m).NeededKeys(ctx, m.Dirs())
				if ctx.Err() != nil {
					return fmt.Errorf("%s did not read its database in %s; look for a hung disk, or raise --timeout",
						m.Name, s.Target.Timeout)
				}
				if err != nil && s.Host(m).Connected() {
					m.Disk().Damage, m.Disk().Lossless, err = append(m.Disk().Damage, err.Error()), false, nil
				}
			}
			return err
		})
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// blockedPeers cannot listen on a stopped member's port, so it takes a refusal there as proof of a route.
func (s *Session) blockedPeers(ctx context.Context, from *cluster.Member, peers []*cluster.Member) ([]string, error) {
	blocked, err := task.Map(peers, func(to *cluster.Member) (string, error) {
		if to == from {
			return "", nil
		}
		for _, url := range to.PeerURLs {
			state, err := s.Host(from).Probe(ctx, cluster.Address(url))
			steady := to.Server.Answered && to.Disk().HasData
			stopped := state == remote.PortClosed && !steady
			if err != nil || state == remote.PortOpen || stopped {
				return "", err
			}
		}
		return to.Name, nil
	})
	return slices.DeleteFunc(blocked, func(name string) bool { return name == "" }), err
}

// CheckCredentials repeats that part of Inspect, for when a salvage has shown whose logins count.
func (s *Session) CheckCredentials(ctx context.Context) {
	for _, m := range cluster.Where(s.Cluster.Members, (*cluster.Member).Configured) {
		m.CredentialProblem = s.credentialProblem(ctx, m)
	}
}

func (s *Session) credentialProblem(ctx context.Context, m *cluster.Member) string {
	clientURL := localClientURL(*m.Etcd())
	if clientURL == "" {
		return fmt.Sprintf("%s listens for clients on no TCP address; add one to its listen-client-urls", m.Name)
	}
	tls := strings.HasPrefix(clientURL, "https:")
	chosen, found := s.identity(m)
	if tls && m.Etcd().Client.CA != "" && !found {
		return fmt.Sprintf("found no valid client certificate that the etcd on %s trusts; "+
			"renew them, or give one with --cert and --key", m.Name)
	}
	data, backup := m.Disk(), s.Cluster.Backup
	switch {
	case s.Cluster.Salvaged():
		data = &s.Cluster.Salvage.Disk
	case backup != nil:
		data = &backup.Disk
	}
	if !data.AuthEnabled {
		return ""
	}
	if login := s.credentials.Login; login != nil {
		if s.Cluster.Salvaged() {
			return s.Cluster.Salvage.LoginProblem
		}
		if backup != nil {
			return backup.LoginProblem
		}
		if err := s.Host(m).CheckLogin(ctx, m.Dirs(), login.User, login.Password); err != nil {
			return fmt.Sprintf("etcd's auth is on, and --user does not fit the data on %s: %v", m.Name, err)
		}
		return ""
	}
	if tls && m.Etcd().Client.RequireClientCert && slices.Contains(data.RootUsers, chosen.user) {
		return ""
	}
	return "etcd's auth is on, and adding members needs the root role; " +
		"give --user, or a --cert and --key whose common name has that role"
}
