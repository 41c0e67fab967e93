package survey

import (
	"fmt"
	"net"
	"net/url"
	"slices"

	"github.com/requorum/requorum/manifests"
	"github.com/requorum/requorum/recovery/internal/clients"
	"github.com/requorum/requorum/recovery/internal/cluster"
	"github.com/requorum/requorum/remote"
	"github.com/requorum/requorum/snapshot"
)

// Etcd returns a client of that member. It goes through the member's own host or, failing that, another's.
func (s *Session) Etcd(m *cluster.Member) (*clients.Etcd, error) {
	l := s.link(m)
	l.connecting.Lock()
	defer l.connecting.Unlock()
	if l.etcd != nil {
		return l.etcd, nil
	}
	via, clientURL := s.viewpoint(m), l.clientURL
	if clientURL == "" {
		clientURL = s.clientURL(m)
	}
	if via == nil || clientURL == "" {
		return nil, fmt.Errorf("no way to reach the etcd of %s is known; give its client URL with --endpoints", m.Name)
	}
	var err error
	l.etcd, err = clients.NewEtcd(s.endpoint(via, clientURL), s.Host(via).Dial, s.credentials.Login)
	return l.etcd, err
}

// EtcdOf returns a client of an entry in the membership, which may have joined since the survey.
func (s *Session) EtcdOf(entry snapshot.Member) (*clients.Etcd, error) {
	if s.Direct && len(entry.ClientURLs) == 0 {
		return nil, fmt.Errorf("the member at %v has no client URL yet", entry.PeerURLs)
	}
	if s.Direct {
		return s.EtcdAt(OutwardURL(entry.ClientURLs))
	}
	if m := s.Cluster.For(entry); m != nil && (m.Etcd() != nil || s.link(m).clientURL != "") {
		return s.Etcd(m)
	}
	via := s.viewpoint(&cluster.Member{})
	if via == nil || len(entry.ClientURLs) == 0 {
		return nil, fmt.Errorf("no way to reach the member at %v is known", entry.PeerURLs)
	}
	return s.clientAt(s.endpoint(via, OutwardURL(entry.ClientURLs)), s.Host(via).Dial)
}

func (s *Session) clientAt(endpoint remote.Endpoint, dial clients.Dialer) (*clients.Etcd, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byURL[endpoint.URL] == nil {
		client, err := clients.NewEtcd(endpoint, dial, s.credentials.Login)
		if err != nil {
			return nil, err
		}
		s.byURL[endpoint.URL] = client
	}
	return s.byURL[endpoint.URL], nil
}

// OutwardURL picks the one of a member's URLs to use from another host, where a loopback URL would lead
// to that host's own server.
func OutwardURL(urls []string) string {
	return urls[max(0, slices.IndexFunc(urls, func(url string) bool { return !cluster.IsLoopback(url) }))]
}

// viewpoint is the host from which, and with whose certificates, a member's server is dialled.
func (s *Session) viewpoint(m *cluster.Member) *cluster.Member {
	if m.Etcd() != nil {
		return m
	}
	return s.Cluster.Find(func(other *cluster.Member) bool { return other.Etcd() != nil })
}

func (s *Session) endpoint(via *cluster.Member, clientURL string) remote.Endpoint {
	certificates := via.Host.Certificates
	endpoint := remote.Endpoint{URL: clientURL, Roots: s.credentials.Roots}
	if endpoint.Roots == nil {
		endpoint.Roots, endpoint.SelfSigned = certificates.ClientCAs, via.Etcd().Client.Auto
		if certificates.Server != nil {
			endpoint.Pinned = certificates.Server.Chain[0]
		}
	}
	chosen, _ := s.identity(via)
	endpoint.Client = chosen.pair
	return endpoint
}

// identity chooses the client certificate for a configured member's server.
// Any host's will do if that server trusts it.
func (s *Session) identity(m *cluster.Member) (identity, bool) {
	pairs := []remote.KeyPair{s.credentials.Client}
	if pairs[0].Cert == nil {
		pairs = slices.Clone(s.link(m).secrets.Etcd)
		for _, other := range s.Cluster.Reached() {
			pairs = append(pairs, s.link(other).secrets.Etcd...)
		}
	}
	var administrators []string
	for _, other := range s.Cluster.Reached() {
		administrators = append(administrators, other.Disk().RootUsers...)
	}
	if backup := s.Cluster.Backup; backup != nil {
		administrators = append(administrators, backup.Disk.RootUsers...)
	}
	if s.Cluster.Salvaged() {
		administrators = append(administrators, s.Cluster.Salvage.Disk.RootUsers...)
	}
	return chooseIdentity(pairs, m.Host.Certificates.ClientCAs, administrators, m.Host.Clock)
}

func (s *Session) clientURL(m *cluster.Member) string {
	if m.Etcd() != nil {
		return localClientURL(*m.Etcd())
	}
	for _, other := range s.Cluster.Reached() {
		for _, entry := range other.Disk().Members {
			// A loopback URL would lead to the server of the host that dials.
			if m.Is(entry) && len(entry.ClientURLs) > 0 &&
				cluster.IsLoopback(entry.ClientURLs[0]) == cluster.IsLoopback(entry.PeerURLs[0]) {
				return entry.ClientURLs[0]
			}
		}
	}
	return ""
}

// localClientURL is where a server can be dialled from its own host. An advertised URL
// will not do: it may be a load balancer's, and the answer must come from this member.
func localClientURL(etcd manifests.Etcd) string {
	var usable []string
	for _, listen := range etcd.ListenClientURLs {
		parsed, err := url.Parse(listen)
		if err != nil || !slices.Contains([]string{"http", "https"}, parsed.Scheme) {
			continue
		}
		if net.ParseIP(parsed.Hostname()).IsUnspecified() {
			parsed.Host = net.JoinHostPort("127.0.0.1", parsed.Port())
		}
		// Only TLS carries the certificate that etcd's auth may need.
		if parsed.Scheme == "https" {
			return parsed.String()
		}
		usable = append(usable, parsed.String())
	}
	return append(usable, "")[0]
}
